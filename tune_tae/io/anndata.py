"""AnnData objects and h5ad files as a `RawTable`."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from tune_tae.core.conversion import densify_matrix, format_cell, get_layer, resolve_layer_key
from tune_tae.core.errors import UserError, format_names
from tune_tae.io.formats.files import import_optional_module, translate_read_errors
from tune_tae.io.limits import check_table_size
from tune_tae.io.raw_table import RawTable


def is_anndata(source: object) -> bool:
    """Return whether `source` is an AnnData object, without importing anndata."""
    return hasattr(type(source), "obs_names") and hasattr(type(source), "layers")


def convert_anndata(adata: Any, layer: str | None) -> RawTable:
    """Copy ``X`` or `layer` of an AnnData object, with its ``obs``."""
    matrix, feature_names = get_layer(adata, layer)
    name = "The AnnData"
    _check_matrix_shape(name, matrix.shape)
    notes = _describe_available_layers(layer, adata.layers)
    return _create_raw_table(name, matrix, adata.obs, feature_names, notes)


def read_h5ad(path: Path, layer: str | None) -> RawTable:
    """Read ``X`` or `layer` of an h5ad file, with ``obs`` and ``var`` and no other element."""
    anndata_io, h5py = (
        import_optional_module(name, "h5ad", path) for name in ("anndata.io", "h5py")
    )
    with (
        translate_read_errors(path, KeyError, TypeError, AttributeError, ValueError),
        h5py.File(path, "r") as file,
        warnings.catch_warnings(action="ignore"),  # About elements in older encodings.
    ):
        layer_names = list(file.get("layers", []))
        has_x = "X" in file and file["X"].attrs.get("encoding-type") != "null"
        key = resolve_layer_key(layer, layer_names, has_x=has_x, has_raw="raw/X" in file)
        matrix = file[key]
        if isinstance(matrix, h5py.Group):
            matrix = anndata_io.sparse_dataset(matrix)
        _check_matrix_shape(path.name, matrix.shape)
        obs = anndata_io.read_elem(file["obs"])
        var = anndata_io.read_elem(file["raw/var" if key == "raw/X" else "var"])
        notes = _describe_available_layers(layer, layer_names)
        return _create_raw_table(path.name, matrix, obs, var.index, notes)


def _check_matrix_shape(name: str, shape: tuple[int, int]) -> None:
    if 0 in shape:
        raise UserError(f"{name} has shape {shape}; expected at least one sample and one feature.")
    check_table_size(name, *shape)


def _describe_available_layers(layer: str | None, layer_names: Iterable[str]) -> list[str]:
    if layer or not (names := list(layer_names)):
        return []
    return [f"Read X; --layer selects one of the layers {format_names(names)}."]


def _create_raw_table(
    name: str, matrix: Any, obs: pd.DataFrame, feature_names: pd.Index, notes: list[str]
) -> RawTable:
    sample_ids = list(map(format_cell, obs.index))
    if (len(sample_ids), len(feature_names)) != tuple(matrix.shape):
        raise UserError(
            f"{name} is corrupt: obs has {len(sample_ids):,} rows and var has "
            f"{len(feature_names):,}, expected the matrix shape {matrix.shape}; export it again."
        )
    return RawTable(
        name,
        list(map(format_cell, feature_names)),
        densify_matrix(matrix),
        row_names=sample_ids,
        obs=obs.set_axis(sample_ids),
        notes=notes,
    )
