"""Context managers for process-wide numerical settings."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import ThreadpoolController


@contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    """Limit torch and the BLAS; sums are bitwise reproducible only at a fixed `thread_count`."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        with ThreadpoolController().limit(limits=thread_count):
            yield
    finally:
        torch.set_num_threads(previous_count)


@contextmanager
def flush_denormals() -> Iterator[None]:
    """Treat denormals as zero: decayed weights underflow, and many CPUs are slow on them."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
