"""Conversions from typed cells and AnnData matrices to the types of a `Dataset`."""

import datetime
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError, format_names

_DENSIFY_CHUNK_COUNT = 16


def format_cell(cell: object) -> str:
    """Return a typed cell as a text file would hold it; a missing value gives an empty string.

    >>> [format_cell(cell) for cell in (3.0, None, " a ", datetime.datetime(2020, 3, 1))]
    ['3', '', 'a', '2020-03-01']
    """
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else str(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)


def resolve_layer_key(
    layer: str | None, layer_names: Iterable[str], *, has_x: bool, has_raw: bool
) -> str:
    """Return the path of the requested matrix within an AnnData object.

    Parameters
    ----------
    layer : str or None
        A layer name, ``"raw"``, or None for ``X``.
    layer_names : iterable of str
        The keys of ``layers``.
    has_x, has_raw : bool
        Whether ``X`` and ``raw.X`` exist.

    Returns
    -------
    str
        ``"X"``, ``"raw/X"`` or ``"layers/NAME"``.

    Raises
    ------
    UserError
        If the matrix does not exist.
    """
    keys = {"X": "X"} if has_x else {}
    if has_raw:
        keys["raw"] = "raw/X"
    keys |= {name: f"layers/{name}" for name in layer_names}
    if (layer or "X") not in keys:
        raise UserError(
            f"The AnnData has no matrix {layer or 'X'!r}; set --layer to one of: "
            f"{format_names(keys, 20)}."
        )
    return keys[layer or "X"]


def get_layer(adata: Any, layer: str | None) -> tuple[Any, pd.Index]:
    """Return the matrix of an AnnData object that `layer` selects, and its feature names."""
    has_x, has_raw = adata.X is not None, adata.raw is not None
    key = resolve_layer_key(layer, adata.layers, has_x=has_x, has_raw=has_raw)
    if key == "raw/X":
        return adata.raw.X, adata.raw.var_names
    return adata.X if key == "X" else adata.layers[layer], adata.var_names


def densify_matrix(matrix: Any) -> np.ndarray:
    """Copy a dense, sparse or file-backed matrix to a float32 array of the same shape."""
    values = np.empty(matrix.shape, np.float32)
    # A slice across the compressed axis of a sparse matrix would read the whole matrix.
    is_csc = getattr(matrix, "format", None) == "csc"
    length = matrix.shape[is_csc]
    step = max(length // _DENSIFY_CHUNK_COUNT, 1)
    for start in range(0, length, step):
        lines = slice(start, min(start + step, length))
        index = (slice(None), lines) if is_csc else (lines, slice(None))
        chunk = matrix[index]
        with np.errstate(over="ignore"):  # Overflow gives infinities, which callers refuse.
            values[index] = chunk.toarray() if hasattr(chunk, "toarray") else chunk
    return values
