"""The memory that new worker processes may use."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUP_V1_NAMES = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
_CGROUP_V2_NAMES = ("memory.max", "memory.current", "inactive_file")


def get_available_memory(root: Path = Path("/")) -> float:
    """Return the least of the free bytes of the host, the cgroups and the SLURM job.

    Parameters
    ----------
    root : Path
        Directory that contains ``proc`` and ``sys``.
    """
    host_bytes = psutil.virtual_memory().available
    return max(0, min([host_bytes, *_read_cgroup_memory(root), *_read_slurm_memory()]))


def _read_cgroup_memory(root: Path) -> Iterator[int]:
    """Yield the free bytes of this process's cgroup and of each ancestor that has a limit."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, cgroup = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        limit_name, usage_name, cache_name = _CGROUP_V1_NAMES if controllers else _CGROUP_V2_NAMES
        relative_path = Path(cgroup.lstrip("/"))
        for ancestor in (relative_path, *relative_path.parents):
            directory = root / "sys/fs/cgroup" / controllers / ancestor
            try:
                limit = int((directory / limit_name).read_text())
                usage = int((directory / usage_name).read_text())
                lines = (directory / "memory.stat").read_text().splitlines()
            except (OSError, ValueError):  # Not mounted, or the limit is "max".
                continue
            # The usage includes the page cache, whose inactive part the kernel reclaims.
            yield limit - usage + int(dict(map(str.split, lines)).get(cache_name, 0))


def _read_slurm_memory() -> Iterator[int]:
    """Yield the unused bytes of --mem or --mem-per-cpu, which not every site enforces by cgroup."""
    per_node, per_cpu, cpu_count = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdigit() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if mebibytes := per_node or per_cpu * cpu_count:
        yield mebibytes * 2**20 - psutil.Process().memory_info().rss
