"""How much memory this process can still take."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

# By version of Linux's control groups: the folder, the files of the limit and of the use, and the prefix of
# the statistics that include a group's children.
_VERSIONS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def available_memory(root: Path = Path("/")) -> tuple[int, str]:
    """The tightest limit in bytes, and the words that end "more than ..." in a message."""
    limits = [(int(psutil.virtual_memory().available), "this machine has free")]
    limits += [(room, "this container or job has left") for room in _room_in_groups(root)]
    node, cpu, cpus = (
        int(os.environ.get(f"SLURM_{name}") or 0) for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if megabytes := node or cpu * cpus:
        limits.append((megabytes * 2**20, "this Slurm job has"))
    return min(limits)


def _room_in_groups(root: Path) -> Iterator[int]:
    """Docker, Kubernetes and Slurm limit this process's control group, or one above it."""
    own = root / "proc/self/cgroup"
    for line in own.read_text(encoding="utf-8").splitlines() if own.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller not in _VERSIONS:
            continue
        mount, limit_file, use_file, prefix = _VERSIONS[controller]
        group = PurePosixPath(name.lstrip("/"))
        for folder in (root / mount / part for part in (group, *group.parents)):
            # A group without a limit has no such file, or "max" in it.
            with suppress(OSError, ValueError):
                limit, use = (int((folder / file).read_bytes()) for file in (limit_file, use_file))
                stat = dict(map(str.split, (folder / "memory.stat").read_text(encoding="utf-8").splitlines()))
                # Cached files count as used, but give way.
                cached = sum(int(stat.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
                yield max(limit - use + cached, 0)
