"""Memory management for matrices of several gigabytes."""

import ctypes
import sys

import numpy as np
import pyarrow as pa

from tune_tae.core.chunks import iterate_chunks

_CHUNK_CELL_COUNT = 250_000


def take_submatrix(
    values: np.ndarray, row_index: np.ndarray, column_index: np.ndarray
) -> np.ndarray:
    """Copy rows and columns in chunks that follow the memory order of the source.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
    row_index, column_index : ndarray of int

    Returns
    -------
    ndarray of shape (len(row_index), len(column_index))
        ``values[row_index][:, column_index]``, as float32 in row-major order.
    """
    result = np.empty((len(row_index), len(column_index)), np.float32)
    source, target = values, result
    if values.strides[0] < values.strides[1]:
        source, target, row_index, column_index = values.T, result.T, column_index, row_index
    for chunk in iterate_chunks(len(row_index), source.shape[1], cells=_CHUNK_CELL_COUNT):
        target[chunk] = source[row_index[chunk]].take(column_index, axis=1)
    return result


def select_submatrix(
    values: np.ndarray, row_index: np.ndarray, column_index: np.ndarray
) -> np.ndarray:
    """Like `take_submatrix`, but keep the memory order and return a view where possible."""
    if values.strides[0] < values.strides[1]:
        return select_submatrix(values.T, column_index, row_index).T
    is_row_range = len(row_index) and (np.diff(row_index) == 1).all()
    if is_row_range and np.array_equal(column_index, np.arange(values.shape[1])):
        return values[row_index[0] : row_index[-1] + 1]
    return take_submatrix(values, row_index, column_index)


def release_unused_memory() -> None:
    """Return freed memory to the operating system, before trial processes need it."""
    pa.default_memory_pool().release_unused()
    # glibc retains the memory of a wide Parquet file's footer: 3 kB per column.
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
