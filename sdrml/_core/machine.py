"""How many cores and how much memory this process may use. A container often allows less than the machine has."""

import functools
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores that the process may run on, or its CPU quota if that is less."""
    n_allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return _cores_within_quota(n_allowed)


@functools.cache  # joblib reads files for its answer, so it is asked again only if the affinity changes
def _cores_within_quota(n_allowed: int) -> int:
    import joblib

    return min(n_allowed, int(joblib.cpu_count()))


@functools.cache
def machine_memory() -> int:
    """Bytes of physical memory, or the lowest limit of the cgroups around this process if that is less."""
    import psutil

    lowest: int = psutil.virtual_memory().total
    for file in _memory_limit_files():
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            lowest = min(lowest, int(file.read_text()))
    return lowest


def _memory_limit_files() -> Iterator[Path]:
    """The limits of this process's cgroup and of each one above it. joblib, psutil and Dask look at none or the top."""
    try:
        memberships = OWN_CGROUPS.read_text().splitlines()
    except OSError:  # not Linux
        return
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        if controllers == "":  # cgroups version 2
            root, name = CGROUP_ROOT, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = CGROUP_ROOT / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for level in (group, *group.parents):
            yield root / level / name
