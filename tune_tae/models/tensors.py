"""Conversion from NumPy, and the precision of matrix products."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np
import torch
from torch import Tensor


def convert_to_tensor(array: np.ndarray, device: str = "cpu") -> Tensor:
    """Return `array` as a float32 tensor, which on the CPU may share its memory."""
    with warnings.catch_warnings():
        # Ray shares arrays read-only, and no caller writes to the result.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.as_tensor(array, dtype=torch.float32, device=device)


@contextmanager
def set_matmul_precision(precision: Literal["bf16", "ieee"]) -> Iterator[None]:
    """Set the CPU's precision of float32 products; ``bf16`` lets oneDNN round their inputs.

    oneDNN rounds on CPUs with matrix units, such as Intel's AMX. On AMD's with AVX-512 it stays
    in float32 and is still twice as fast as MKL. Older CPUs ignore the setting.
    """
    backend = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    previous_precision, backend.fp32_precision = backend.fp32_precision, precision
    try:
        yield
    finally:
        backend.fp32_precision = previous_precision
