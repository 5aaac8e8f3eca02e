"""Reach the UTF-8 bytes of many texts where they lie, in Python's strings or in Arrow's buffers."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize

from sdrml_ext.simd cimport i64, require


cdef class Texts:
    """Room for `room` texts, which the two `add` methods fill."""

    def __cinit__(self, intp room):
        require(0 <= room < 1LL << 40, "room must be a number of texts")
        self.arena, self.owners, self.room = Arena(), [], room
        self.texts = <Text*>self.arena.take(room * sizeof(Text))

    def __len__(self):
        return self.n_texts

    def n_bytes(self, intp start, intp stop):
        """The length of the texts start..stop - 1 together."""
        require(0 <= start <= stop <= self.n_texts, "the texts must exist")
        cdef intp i, total = 0
        for i in range(start, stop):
            total += self.texts[i].size
        return total

    def first_longer_than(self, intp n_bytes):
        """The position of the first such text, or -1."""
        cdef intp i
        for i in range(self.n_texts):
            if self.texts[i].size > n_bytes:
                return i
        return -1

    def add_strings(self, tuple strings not None):
        """Add the strings, up to the first item that is none."""
        require(len(strings) <= self.room - self.n_texts, "there must be room for the texts")
        cdef Text* text
        cdef bytes encoded
        self.owners.append(strings)
        for string in strings:
            if not isinstance(string, str):
                return
            text = self.texts + self.n_texts
            if str.isascii(string):
                text.start = <const u8*>PyUnicode_AsUTF8AndSize(string, &text.size)
            else:  # that call would leave a second copy inside the caller's string
                encoded = str.encode(string, "utf-8", "surrogatepass")
                self.owners.append(encoded)
                text.start, text.size = encoded, len(encoded)
            self.n_texts += 1

    def add_buffer(self, const u8[::1] data not None, const i64[::1] offsets not None):
        """Add the texts data[offsets[i]:offsets[i + 1]]."""
        cdef intp i, n = offsets.shape[0] - 1
        require(0 <= n <= self.room - self.n_texts, "there must be room for the texts")
        self.owners.append(data)
        cdef const u8* first = &data[0] if data.shape[0] else <const u8*>b""
        for i in range(n):
            require(0 <= offsets[i] <= offsets[i + 1] <= data.shape[0], "each text must lie within the data")
            self.texts[self.n_texts + i] = Text(first + offsets[i], offsets[i + 1] - offsets[i])
        self.n_texts += n
