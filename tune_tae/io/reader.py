"""Reading a matrix and its sample sheet into a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tune_tae.core.dataset import Dataset
from tune_tae.core.errors import UserError, format_names
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.io.anndata import convert_anndata, is_anndata, read_h5ad
from tune_tae.io.datasets.gse62944 import read_gse62944
from tune_tae.io.formats.delimited import read_delimited
from tune_tae.io.formats.files import (
    PARQUET_SUFFIXES,
    WORKBOOK_SUFFIXES,
    Source,
    get_format_suffix,
    resolve_input_path,
)
from tune_tae.io.formats.frames import convert_dataframe, read_parquet
from tune_tae.io.headings import find_column
from tune_tae.io.layout import apply_layout, infer_layout
from tune_tae.io.memory import release_unused_memory, select_submatrix
from tune_tae.io.messages import format_count
from tune_tae.io.raw_table import RawTable
from tune_tae.io.sample_sheet import (
    join_sample_sheet,
    load_raw_sample_sheet,
    normalize_sample_sheet,
)

if TYPE_CHECKING:
    from anndata import AnnData


def read_dataset(
    data: "Source | AnnData",
    samples: Source | None = None,
    *,
    hints: LayoutHints | None = None,
    columns: Sequence[str] = (),
    optional_columns: Sequence[str] = (),
    known_features: Sequence[str] | None = None,
    cancer_type: str = "BRCA",
) -> Dataset:
    """Read a matrix and align its sample sheet with it.

    Parameters
    ----------
    data : str, Path, DataFrame or AnnData
        The matrix, or ``"gse62944"`` to download that series.
    samples : str, Path or DataFrame, optional
        The sample sheet.
    hints : LayoutHints, optional
        Options that override inference.
    columns : sequence of str
        Columns that ``obs`` must have. Any that the matrix contains are moved out of it.
    optional_columns : sequence of str
        Columns that are treated like `columns` if they exist.
    known_features : sequence of str, optional
        The features of a model. They decide the orientation and the spelling of feature names.
    cancer_type : str
        The TCGA project to read from ``"gse62944"``.

    Returns
    -------
    Dataset

    Raises
    ------
    UserError
        If a file is invalid, too large, or ambiguous without a further hint.
    """
    hints, requested_columns = hints or LayoutHints(), [*columns, *optional_columns]
    sheet = None if samples is None else load_raw_sample_sheet(samples, hints)
    table = load_table(data, hints, columns=requested_columns, cancer_type=cancer_type)
    release_unused_memory()
    layout = infer_layout(
        table, hints, sheet=sheet, columns=requested_columns, known_features=known_features
    )
    dataset, table_name = apply_layout(table, layout), table.name
    del table
    dataset = join_sample_sheet(dataset, sheet, hints, requested_columns)
    dataset = _drop_empty_samples(dataset, table_name)
    delimiter = "\t" if sheet is None else sheet.delimiter
    obs = normalize_sample_sheet(dataset.obs, hints, requested_columns, delimiter, dataset.notes)
    for column in columns:
        find_column(obs, column)
    release_unused_memory()
    return replace(dataset, obs=obs)


def load_table(
    data: "Source | AnnData",
    hints: LayoutHints | None = None,
    *,
    columns: Sequence[str] = (),
    cancer_type: str = "BRCA",
) -> RawTable:
    """Parse a matrix source into cells, without deciding its layout.

    Parameters
    ----------
    data, hints, cancer_type
        As in `read_dataset`.
    columns : sequence of str
        Columns whose numbers are also kept as written.

    Returns
    -------
    RawTable
    """
    hints = hints or LayoutHints()
    if is_anndata(data):
        return convert_anndata(data, hints.layer)
    if isinstance(data, pd.DataFrame):
        _check_format_options(hints, "")
        return convert_dataframe(data, columns, hints)
    if isinstance(data, str) and data.lower() == "gse62944":
        _check_format_options(hints, "")
        return read_gse62944(cancer_type)
    path = resolve_input_path(data)
    suffix = get_format_suffix(path)
    _check_format_options(hints, suffix)
    if suffix in PARQUET_SUFFIXES:
        return read_parquet(path, columns, hints)
    if suffix == ".h5ad":
        return read_h5ad(path, hints.layer)
    return read_delimited(path, columns, hints)


def _check_format_options(hints: LayoutHints, suffix: str) -> None:
    if hints.layer and suffix != ".h5ad":
        raise UserError(
            f"--layer {hints.layer!r} requires an AnnData or .h5ad matrix; omit --layer."
        )
    if hints.worksheet and suffix not in WORKBOOK_SUFFIXES:
        raise UserError(
            f"--worksheet {hints.worksheet!r} requires a workbook as --data; omit --worksheet."
        )


def _drop_empty_samples(dataset: Dataset, table_name: str) -> Dataset:
    is_kept = (np.fmax.reduce(dataset.X, axis=1) > 0) | (np.fmin.reduce(dataset.X, axis=1) < 0)
    if is_kept.all():
        return dataset
    if not is_kept.any():
        raise UserError(
            f"{table_name} has only zeros and missing values; expected at least one nonzero value."
        )
    note = (
        f"Dropped {format_count(np.sum(~is_kept), 'empty sample')}, with only zeros or missing "
        f"values: {format_names(compress(dataset.sample_ids, ~is_kept))}."
    )
    values = select_submatrix(dataset.X, np.flatnonzero(is_kept), np.arange(dataset.X.shape[1]))
    return replace(dataset, X=values, obs=dataset.obs[is_kept], notes=[*dataset.notes, note])
