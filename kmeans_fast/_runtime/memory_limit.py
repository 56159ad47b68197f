"""The memory limit that the system imposes on this process."""

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


def get_process_memory_limit() -> int:
    """Return the minimum of physical memory, the cgroup limit and `ulimit`, in bytes."""
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return (kilobytes.value or 4 << 20) << 10  # some virtual machines report 0
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limit for limit in (_get_machine_limit(), *limits) if limit > 0)


@cache
def _get_machine_limit() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *read_cgroup_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))])


def read_cgroup_limits(membership: Path, root: Path) -> list[int]:
    """Return the memory limits of this cgroup and its ancestors, under cgroup v1 or v2."""
    limits = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller in ("", "memory"):
            file = "memory.limit_in_bytes" if controller else "memory.max"
            group = Path(name.lstrip("/"))
            for directory in (group, *group.parents):
                with suppress(OSError, ValueError):  # not mounted, or "max"
                    limits.append(int((root / controller / directory / file).read_text()))
    return limits
