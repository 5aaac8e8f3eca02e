"""How many cores and how much memory this process may use. A container often allows less than the machine has."""

import functools
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores that the process may run on, or its CPU quota if that is less."""
    n_allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(n_allowed, _cpu_quota() or n_allowed)


@functools.cache
def _cpu_quota() -> int | None:
    """The lowest quota of the cgroups around this process in whole cores, or None if they have none."""
    quotas = []
    for folder, version in _cgroups("cpu"):
        names = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
            quotas.append(math.ceil(quota / period))
    return min((quota for quota in quotas if quota > 0), default=None)  # version 1 writes -1 for no quota


@functools.cache
def machine_memory() -> int:
    """Bytes of physical memory, or the lowest limit of the cgroups around this process if that is less."""
    import psutil

    lowest: int = psutil.virtual_memory().total
    for folder, version in _cgroups("memory"):
        file = folder / ("memory.max" if version == 2 else "memory.limit_in_bytes")
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            lowest = min(lowest, int(file.read_text()))
    return lowest


def _cgroups(controller: str) -> Iterator[tuple[Path, int]]:
    """The folders of this process's cgroup and of each one above it, with their version of cgroups.

    joblib, psutil and Dask look at none of them or only at the top, and so miss the limits of a nested one.
    """
    try:
        memberships = OWN_CGROUPS.read_text().splitlines()
    except OSError:  # not Linux
        return
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        if controllers == "":
            root, version = CGROUP_ROOT, 2
        elif controller in controllers.split(","):
            root, version = CGROUP_ROOT / controller, 1
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for level in (group, *group.parents):
            yield root / level, version
