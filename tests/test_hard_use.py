"""Shared objects, child processes and Ctrl-C."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kinds import ESTIMATORS, KINDS, table
from twins import as_pairs, random_codes

import sdrml
from sdrml._core.locks import ReadWriteLock
from sdrml._core.threads import uninterrupted


def while_running(writer, reader, n_reads):
    """Three threads read while another writes without a pause."""
    stop = threading.Event()

    def write():
        while not stop.is_set():
            writer()

    with ThreadPoolExecutor(4) as pool:
        writing = pool.submit(write)
        try:
            return list(pool.map(lambda _: reader(), range(n_reads)))
        finally:
            stop.set()
            writing.result()


def test_a_query_sees_all_of_a_store_or_none(rng):
    memory, other, codes = sdrml.SDRMap(512, 8), sdrml.SDRMap(512, 8), random_codes(rng, 600, 512, 24)
    other.store(range(600), codes)
    whole = other.query(codes)

    def write():
        memory.store(range(600), codes)
        memory.remove(range(600), codes)
        memory.merge(other)
        other.merge(memory)
        memory.clear()

    assert all(found == whole or not len(found.ids) for found in while_running(write, lambda: memory.query(codes), 60))


@pytest.mark.parametrize("method", ["read", "write"])
def test_a_writer_in_a_loop_lets_others_take_turns(method):
    lock, writes = ReadWriteLock(), []

    def writes_waited_for():
        time.sleep(0.002)
        before = len(writes)
        return getattr(lock, method)(len, writes) - before

    def waits():
        return [writes_waited_for() for _ in range(20)]

    assert sum(while_running(lambda: lock.write(lambda: writes.append(time.sleep(0.002))), waits, 1)[0]) < 60


@pytest.mark.parametrize("kind", [name for name in KINDS if name != "Pipeline"])
def test_a_pickle_holds_the_object_as_it_was_when_pickling_began(kind):
    memory, learn, answer = KINDS[kind].example(), KINDS[kind].learn, KINDS[kind].answer
    expected, (make, arguments, state) = answer(memory), memory.__reduce__()
    learn(memory, *table(1), more=True)  # as another thread may, before pickle has read the state
    (restored := make(*arguments)).__setstate__(pickle.loads(pickle.dumps(state)))
    np.testing.assert_array_equal(answer(restored), expected)


def test_a_search_never_pairs_a_key_with_another_vector(rng):
    X, memory = rng.standard_normal((12_000, 256), "f"), sdrml.VectorMemory(3000)

    def write():
        keys = rng.integers(0, len(X), 500)
        memory.add(keys, X[keys])
        memory.remove(keys[:50])

    for found in while_running(write, lambda: memory.search(X[:300], 1, 0.9), 150):
        np.testing.assert_array_equal(found.keys, np.flatnonzero(found.counts))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_prediction_comes_from_one_whole_fit(kind):
    model, learn, answer = KINDS[kind].make(), KINDS[kind].learn, KINDS[kind].answer
    whole = [answer(learn(model, *table(seed))) for seed in (0, 1)]
    found = while_running(lambda: [learn(model, *table(seed)) for seed in (0, 1)], lambda: answer(model), 20)
    assert all(any(np.array_equal(each, expected) for expected in whole) for each in found)


def threaded_work(memory):
    rng = np.random.default_rng(0)
    X = rng.random((2000, 300))
    codes = sdrml.FlyHash(512, 24).fit(X).encode(X)
    memory.store(range(2000), codes)
    return as_pairs(memory.query(codes)), sdrml.MLPClassifier(epochs=1, batch_size=64).fit(X, X[:, 0] > 0.5).history_


def run_child(memory, pipe):
    pipe.send(threaded_work(memory))


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_works_on_its_own_copy(method):
    expected, memory = threaded_work(sdrml.SDRMap(512, 16)), sdrml.SDRMap(512, 16)
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    child = context.Process(target=run_child, args=(memory, theirs))
    memory._lock.read(child.start)  # the child must not inherit a held lock
    assert ours.poll(120) and ours.recv() == expected
    child.join()
    assert memory.fill == 0


def in_a_fork(task):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    (child := context.Process(target=lambda: theirs.send(task()))).start()
    assert ours.poll(60)
    child.join()
    return ours.recv()


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_fork_waits_for_a_write_on_another_thread(rng):
    X, memory = rng.standard_normal((6000, 256), "f"), sdrml.VectorMemory(3000)
    memory.add(range(3000), X[:3000])

    def write():
        memory.add(range(3000, 6000), X[3000:])
        memory.add(range(3000), X[:3000])

    def whole():
        keys = memory.keys()
        return keys[0] % 3000 == 0 and memory.search(X[keys]).keys.tolist() == keys

    def forks():
        return all(in_a_fork(whole) for _ in range(8))

    assert while_running(write, lambda: while_running(lambda: memory.search(X[:500]), forks, 1), 1) == [[True]]


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_child_refuses_an_object_whose_write_outlasted_the_wait(monkeypatch):
    monkeypatch.setattr("sdrml._core.locks.FORK_PATIENCE", 0.01)
    busy, idle, meeting = sdrml.SDRMap(8, 1), sdrml.SDRMap(8, 1), threading.Barrier(2)

    def use_both():
        with pytest.raises(RuntimeError, match="half changed"):
            busy.query([1, 2])
        return idle.fill

    (writer := threading.Thread(target=busy._lock.write, args=(lambda: (meeting.wait(), meeting.wait()),))).start()
    meeting.wait()
    try:
        assert in_a_fork(use_both) == 0
    finally:
        meeting.wait()
        writer.join()
    assert busy.fill == 0


def test_ctrl_c_is_held_back_until_a_change_is_whole(request):
    handler, steps = signal.signal(signal.SIGINT, signal.default_int_handler), []
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        with uninterrupted():
            signal.raise_signal(signal.SIGINT)
            steps.append("inner")
        steps.append("outer")
    assert steps == ["inner", "outer"] and signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("model", [sdrml.MLPClassifier(epochs=5000), sdrml.Perceptron(50_000)])
def test_ctrl_c_ends_a_long_fit_and_keeps_the_last_one(model, digits, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    before = model.partial_fit(*digits).predict(digits[0])
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(*digits)
    np.testing.assert_array_equal(model.predict(digits[0]), before)
