"""The limits of a container, and the habits of other platforms."""

import numpy as np
import pytest
from kinds import KINDS

from sdrml._core import machine
from sdrml._core.threads import thread_count


@pytest.fixture(autouse=True)
def nothing_cached():
    caches = machine.machine_memory, machine._cpu_quota
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def pretend(membership, limits):
        for name, text in (limits | {"own": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
        monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)

    return pretend


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/jobs/mine", {"memory.max": "max", "jobs/memory.max": "5000000", "jobs/mine/memory.max": "9000000"}),
        ("4:memory:/jobs/mine\n1:cpu:/", {"memory/jobs/mine/memory.limit_in_bytes": "5000000"}),
        ("0::/a/path/of/the/host", {"memory.max": "5000000"}),
    ],
)
def test_the_lowest_memory_limit_around_the_process_counts(membership, limits, cgroups):
    cgroups(membership, limits)
    assert machine.machine_memory() == 5_000_000


@pytest.mark.parametrize(
    ("membership", "limits", "n_cores"),
    [
        ("0::/jobs/mine", {"jobs/cpu.max": "250000 100000", "jobs/mine/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "5000 100000"}, 1),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_threads_keep_to_the_cpu_quota(membership, limits, n_cores, cgroups, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    cgroups(membership, limits)
    assert (thread_count(None), thread_count(8)) == (n_cores, 8)


@pytest.mark.parametrize("name", KINDS)
def test_no_kernel_relies_on_a_default_integer_of_64_bits(name, monkeypatch):
    """On Windows, NumPy 1.26 makes int32 ranges."""
    expected, arange = KINDS[name].answer(KINDS[name].example()), np.arange

    def narrow_arange(*arguments, **options):
        values = arange(*arguments, **options)
        return values.astype(np.int32) if values.dtype == np.int64 and not options else values

    monkeypatch.setattr(np, "arange", narrow_arange)
    np.testing.assert_array_equal(KINDS[name].answer(KINDS[name].example()), expected)
