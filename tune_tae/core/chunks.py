"""Chunked iteration over a large matrix, which keeps temporary arrays small."""

from collections.abc import Iterator

_DEFAULT_CELL_COUNT = 2_000_000


def iterate_chunks(
    length: int, other_length: int, *, cells: int = _DEFAULT_CELL_COUNT
) -> Iterator[slice]:
    """Yield slices over one axis of a matrix.

    Parameters
    ----------
    length : int
        Length of the axis to slice.
    other_length : int
        Length of the other axis.
    cells : int
        Approximate number of matrix cells in each chunk.
    """
    step = max(1, cells // max(other_length, 1))
    return (slice(start, start + step) for start in range(0, length, step))
