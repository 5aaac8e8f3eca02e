"""Share steps of a few microseconds between threads of the pool, which wait by spinning."""

from sdrml_ext.simd cimport flush_subnormals, restore_subnormals


cdef extern from * nogil:
    """
    #if defined(_WIN32)
    #define NOMINMAX
    #include <windows.h>
    #define atomic_get(p) InterlockedOr((p), 0)
    #define atomic_set(p, value) InterlockedExchange((p), (value))
    #define atomic_swap_if(p, seen, value) (InterlockedCompareExchange((p), (value), (seen)) == (seen))
    #define atomic_decrement(p) InterlockedDecrement(p)
    #define give_way() SwitchToThread()
    #else
    #include <sched.h>
    #define atomic_get(p) __atomic_load_n((p), __ATOMIC_ACQUIRE)
    #define atomic_set(p, value) __atomic_store_n((p), (value), __ATOMIC_RELEASE)
    #define atomic_swap_if(p, seen, value) __sync_bool_compare_and_swap((p), (seen), (value))
    #define atomic_decrement(p) __atomic_sub_fetch((p), 1, __ATOMIC_ACQ_REL)
    #define give_way() sched_yield()
    #endif
    """
    long atomic_get(long* p)
    void atomic_set(long* p, long value)
    bint atomic_swap_if(long* p, long seen, long value)
    void atomic_decrement(long* p)
    void give_way()

cdef enum:
    SPINS = 4096  # between offers of the core to other threads


cdef class Team:
    """The leader calls `run`; helpers call `serve`. The leader does any part that no helper has
    claimed, so a helper that is late, or never starts, costs only its share of the speed."""

    cdef void do(self, int part) noexcept nogil:
        cdef unsigned mode = flush_subnormals()
        self.task(self.context, part)
        restore_subnormals(mode)

    cdef bint work(self) noexcept nogil:
        cdef long part = atomic_get(&self.unclaimed)
        if part == 0 or not atomic_swap_if(&self.unclaimed, part, part - 1):
            return False
        self.do(<int>part)
        atomic_decrement(&self.unfinished)
        return True

    cdef void run(self, Task task, void* context, int n_parts) noexcept nogil:
        """Call task(context, part) for each part, and return when all are done."""
        cdef unsigned spins = 0
        self.task, self.context = task, context
        atomic_set(&self.unfinished, n_parts - 1)
        atomic_set(&self.unclaimed, n_parts - 1)
        self.do(0)
        while atomic_get(&self.unfinished):
            spins += not self.work()
            if spins % SPINS == SPINS - 1:
                give_way()

    def serve(self):
        """Help until dismissed."""
        cdef unsigned spins = 0
        with nogil:
            while not atomic_get(&self.dismissed):
                spins += not self.work()
                if spins % SPINS == SPINS - 1:
                    give_way()

    def dismiss(self):
        atomic_set(&self.dismissed, 1)
