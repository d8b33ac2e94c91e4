"""The available CPUs, and how the preparation and the evaluation of a run use them."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

# Concurrent tasks copy at most this many matrix values between them.
_MAX_CONCURRENT_CELLS = 128_000_000
# A new thread starts with the default, so nested tasks run in sequence.
_task_count = ContextVar("task_count", default=1)


def count_available_cpus() -> int:
    """Return the CPU count within the affinity mask, the cgroup quota and the SLURM request."""
    import joblib  # Deferred: it imports NumPy, which would delay the start of Ray.

    slurm_count = os.environ.get("SLURM_CPUS_PER_TASK", "")
    cpu_count = joblib.cpu_count()
    return min(cpu_count, int(slurm_count)) if slurm_count.isdigit() else cpu_count


@contextmanager
def configure_threads(cell_count: int, cpu_limit: int | None) -> Iterator[None]:
    """Run the tasks of `map_in_threads` concurrently if the matrix is small, else its products.

    On a small matrix, the thread pools of NumPy's and SciPy's BLAS mostly spin, against each other
    and against the starting workers.

    Parameters
    ----------
    cell_count : int
        The number of values in the data matrix.
    cpu_limit : int or None
        The value of ``--cpus``.
    """
    max_task_count = _MAX_CONCURRENT_CELLS // cell_count
    if max_task_count < 2:
        yield
        return
    task_count = min(count_available_cpus(), cpu_limit or max_task_count, max_task_count)
    token = _task_count.set(task_count)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        _task_count.reset(token)


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to `items`, in sequence unless `configure_threads` allows concurrency.

    An exception or a signal waits for the running tasks: OpenBLAS can hang if the process exits
    while a thread is using it.
    """
    items = list(items)
    if (thread_count := min(_task_count.get(), len(items))) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(function, items))
