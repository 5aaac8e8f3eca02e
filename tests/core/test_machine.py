"""The limits of a container, and the habits of other platforms."""

import numpy as np
import pytest
from kinds import KINDS

from sdrml._core import machine
from sdrml._core.threads import thread_count


@pytest.fixture(autouse=True)
def nothing_cached():
    caches = machine.machine_memory, machine._cores_within_quota
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/jobs/mine", {"memory.max": "max", "jobs/memory.max": "5000000", "jobs/mine/memory.max": "9000000"}),
        ("4:memory:/jobs/mine\n1:cpu:/", {"memory/jobs/mine/memory.limit_in_bytes": "5000000"}),
        ("0::/a/path/of/the/host", {"memory.max": "5000000"}),
    ],
)
def test_the_lowest_memory_limit_around_the_process_counts(membership, limits, tmp_path, monkeypatch):
    for name, text in (limits | {"own": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    assert machine.machine_memory() == 5_000_000


def test_threads_keep_to_the_cpu_quota(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    assert (thread_count(None), thread_count(8)) == (3, 8)


@pytest.mark.parametrize("name", KINDS)
def test_no_kernel_relies_on_a_default_integer_of_64_bits(name, monkeypatch):
    """On Windows, NumPy 1.26 makes int32 ranges."""
    expected, arange = KINDS[name].answer(KINDS[name].example()), np.arange

    def narrow_arange(*arguments, **options):
        values = arange(*arguments, **options)
        return values.astype(np.int32) if values.dtype == np.int64 and not options else values

    monkeypatch.setattr(np, "arange", narrow_arange)
    np.testing.assert_array_equal(KINDS[name].answer(KINDS[name].example()), expected)
