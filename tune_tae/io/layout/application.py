"""Extraction of a `Dataset` from a table according to a `Layout`. Nothing here is inferred."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tune_tae.core.chunks import iterate_chunks
from tune_tae.core.dataset import Dataset
from tune_tae.core.errors import UserError
from tune_tae.io.layout.description import Layout, Pivot
from tune_tae.io.limits import check_matrix_size
from tune_tae.io.memory import select_submatrix
from tune_tae.io.messages import format_count
from tune_tae.io.raw_table import RawTable
from tune_tae.io.sample_sheet.normalization import create_obs
from tune_tae.io.sample_sheet.raw_sheet import convert_sample_sheet_frame, map_headers_to_columns


def apply_layout(table: RawTable, layout: Layout) -> Dataset:
    """Extract the values and the sample annotations of a table.

    Parameters
    ----------
    table : RawTable
        It is not modified.
    layout : Layout
        From `infer_layout`, or built or edited by the caller.

    Returns
    -------
    Dataset
        ``X`` has shape (n_samples, n_features) and may share memory with the table. ``obs`` has
        the table's own annotations as written.

    Raises
    ------
    UserError
        If a data cell contains text or an infinite value.
    """
    if layout.pivot:
        table = pivot_table(table, layout.pivot)
    table = assign_row_names(table, layout.id_column)
    if layout.orientation == "samples-in-columns":
        table = table.transpose()
    _check_text_cells(table, layout)
    values, feature_names = _extract_values(table, layout)
    _check_finite_values(table.name, values, layout.sample_ids, feature_names)
    notes = [*table.notes, *(str(each) for each in layout.evidence if each.is_notable)]
    return Dataset(values, feature_names, _extract_obs(table, layout), notes, layout.format_lines())


def assign_row_names(table: RawTable, id_column: int | None) -> RawTable:
    """Return the table with `row_names` from the id column, the format, or the row numbers."""
    if id_column is not None:
        return replace(table, row_names=table.get_column_text(id_column))
    numbers = map(str, range(1, len(table.values) + 1))
    return replace(table, row_names=table.row_names or list(numbers))


def pivot_table(table: RawTable, pivot: Pivot) -> RawTable:
    """Convert a long table to one with samples in rows. A repeated pair keeps its largest value."""
    sample_codes, sample_ids = table.factorize_column(pivot.sample_column)
    feature_codes, feature_names = table.factorize_column(pivot.feature_column)
    check_matrix_size(table.name, len(sample_ids), len(feature_names))
    is_selected = np.ones(len(table.values), bool)
    if pivot.row_filter:
        codes, names = table.factorize_column(pivot.row_filter[0])
        is_selected = (names == pivot.row_filter[1])[codes]
    values = np.full((len(sample_ids), len(feature_names)), pivot.fill_value, np.float32)
    flat_index = (sample_codes * len(feature_names) + feature_codes)[is_selected]
    values.ravel()[flat_index] = np.nan
    with np.errstate(invalid="ignore"):
        np.fmax.at(values.ravel(), flat_index, table.values[is_selected, pivot.value_column])
    cells = table.text_cells
    cells = cells[(cells["column"] == pivot.value_column) & is_selected[cells["row"]]]
    sample_rows = np.empty(len(sample_ids), int)
    sample_rows[sample_codes] = np.arange(len(sample_codes))
    annotations = {}
    for column in pivot.annotation_columns:
        codes, names = table.factorize_column(column)
        annotations[table.column_names[column]] = names[codes[sample_rows]]
    return RawTable(
        table.name,
        feature_names.tolist(),
        values,
        cells.assign(row=sample_codes[cells["row"]], column=feature_codes[cells["row"]]),
        row_names=sample_ids.tolist(),
        obs=pd.DataFrame(annotations, index=sample_ids),
        notes=table.notes,
    )


def _check_text_cells(table: RawTable, layout: Layout) -> None:
    cells = table.text_cells
    cells = cells[cells["is_text"] & ~cells["text"].isin(layout.missing_values)]
    cells = cells[
        cells["row"].isin(layout.sample_index) & cells["column"].isin(layout.feature_index)
    ]
    if len(cells):
        row, column, text = cells.iloc[0][["row", "column", "text"]]
        remark = f" ({len(cells):,} non-numeric cells in total)" if len(cells) > 1 else ""
        raise UserError(
            f"{table.name}: sample {table.row_names[row] or row + 1!r} has {text[:40]!r} for "
            f"feature {table.column_names[column]!r}, which is not a number{remark}; correct the "
            "value, add it to --missing-values, or set --decimal-mark."
        )


def _extract_values(table: RawTable, layout: Layout) -> tuple[np.ndarray, pd.Index]:
    """Merge features of one name by their maximum, which suits counts, logs and betas alike."""
    names = pd.Index(layout.feature_names, dtype=object)
    is_repeat, rows, columns = names.duplicated(), layout.sample_index, layout.feature_index
    values = select_submatrix(table.values, rows, columns[~is_repeat])
    missing_numbers = _parse_numbers(layout.missing_values)
    if (len(missing_numbers) or is_repeat.any()) and np.may_share_memory(values, table.values):
        values = values.copy("K")
    for chunk in iterate_chunks(*values.shape) if len(missing_numbers) else ():
        values[chunk][np.isin(values[chunk], missing_numbers)] = np.nan
    unique_names = names[~is_repeat]
    targets = unique_names.get_indexer(names[is_repeat]) if is_repeat.any() else []
    for column, target in zip(columns[is_repeat], targets, strict=True):
        repeat = table.values[rows, column]
        repeat[np.isin(repeat, missing_numbers)] = np.nan
        values[:, target] = np.fmax(values[:, target], repeat)
    return values, unique_names


def _parse_numbers(cells: Sequence[str]) -> np.ndarray:
    numbers = []
    for cell in cells:
        with contextlib.suppress(ValueError):
            numbers.append(float(cell))
    return np.array(numbers, np.float32)


def _check_finite_values(
    name: str, values: np.ndarray, sample_ids: Sequence[str], feature_names: pd.Index
) -> None:
    if np.isinf([np.fmax.reduce(values, axis=None), np.fmin.reduce(values, axis=None)]).any():
        rows = [row for row in range(len(values)) if np.isinf(values[row]).any()]
        column = np.isinf(values[rows[0]]).argmax()
        value = values[rows[0], column]
        raise UserError(
            f"{name}: sample {sample_ids[rows[0]]!r} has an infinite value ({value}) for feature "
            f"{feature_names[column]!r} ({format_count(len(rows), 'affected sample')} in total), "
            "expected finite values; pass the matrix without a log transform, or set "
            f"--missing-values={value}."
        )


def _extract_obs(table: RawTable, layout: Layout) -> pd.DataFrame:
    columns = {}
    for column in layout.annotation_index:
        codes, strings = table.factorize_column(int(column))
        columns[table.column_names[column]] = strings[codes[layout.sample_index]].tolist()
    if table.obs is not None:
        ids = [table.row_names[row] for row in layout.sample_index]
        obs = table.obs[~table.obs.index.duplicated()]
        if len(ids) != len(obs) or not (obs.index == ids).all():
            obs = obs.astype(object).reindex(ids)
        sheet = convert_sample_sheet_frame(table.name, obs.reset_index(drop=True))
        for heading, cells in map_headers_to_columns(sheet.header, sheet.columns).items():
            if cells != ids or heading.casefold() != "sample":  # A copy of the index.
                columns[heading] = cells
    columns.pop("", None)
    return create_obs(columns, layout.sample_ids)
