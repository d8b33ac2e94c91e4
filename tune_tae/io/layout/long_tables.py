"""Detection of long tables, which have one row per sample and feature."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError, format_names
from tune_tae.io.headings import find_matching_columns, is_id_header, resolve_column_option
from tune_tae.io.layout.application import pivot_table
from tune_tae.io.layout.context import LayoutContext
from tune_tae.io.layout.description import Pivot
from tune_tae.io.layout.measures import select_measure
from tune_tae.io.layout.orientation import (
    DECISIVE_MATCH_MARGIN,
    classify_header,
    classify_names,
    compare_axis_lengths,
    compute_match_margin,
)
from tune_tae.io.layout.value_profiles import extract_profiles, subsample_index
from tune_tae.io.limits import MAX_LONG_TABLE_COLUMNS
from tune_tae.io.raw_table import RawTable

_MAX_KEY_COUNT = 10
_MAX_MEASURE_COUNT = 10
# With more numeric columns, only feature names in a column show that a table is long.
_MAX_UNCONFIRMED_VALUE_COLUMNS = 3
# Below 1, as gene symbols are often repeated.
_MIN_UNIQUE_FRACTION = 0.9


class _Columns:
    """The columns of a table, each factorized on first use."""

    def __init__(self, table: RawTable) -> None:
        self.table, self.row_count = table, len(table.values)
        self._factorized: dict[int, tuple[np.ndarray, list[str]]] = {}

    def get_category_codes(self, column: int) -> np.ndarray:
        if column not in self._factorized:
            codes, names = self.table.factorize_column(column)
            self._factorized[column] = codes.astype(np.int32), names.tolist()
        return self._factorized[column][0]

    def get_categories(self, column: int) -> list[str]:
        self.get_category_codes(column)
        return self._factorized[column][1]

    def count_combinations(self, *columns: int) -> int:
        keys = np.zeros(self.row_count, np.int64)
        for column in columns:
            keys = keys * len(self.get_categories(column)) + self.get_category_codes(column)
        return len(pd.unique(keys))

    def is_unique_key(self, *columns: int) -> bool:
        return self.count_combinations(*columns) >= _MIN_UNIQUE_FRACTION * self.row_count

    def is_constant_per_key(self, column: int, key_column: int, is_text: bool) -> bool:
        cells = self.get_category_codes(column) if is_text else self.table.values[:, column]
        keys = self.get_category_codes(key_column)
        representatives = np.empty(len(self.get_categories(key_column)), cells.dtype)
        representatives[keys] = cells
        return np.array_equal(representatives[keys], cells, equal_nan=True)


def infer_pivot(table: RawTable, is_text: np.ndarray, context: LayoutContext) -> Pivot | None:
    """Return the column roles of a long table, or None for a matrix.

    A table is long if no column identifies its rows, but a pair of columns with repeated cells
    does, possibly with a third that names the measure.

    Parameters
    ----------
    table : RawTable
    is_text : ndarray of shape (n_columns,)
    context : LayoutContext
    """
    hints, headings, columns = context.hints, table.column_names, _Columns(table)
    is_matrix = hints.id_column or table.obs is not None or table.declared_annotations
    if (hints.long_columns or "").lower() == "none" or (
        not hints.long_columns and (is_matrix or len(headings) > MAX_LONG_TABLE_COLUMNS)
    ):
        return None
    keys = [i for i, heading in enumerate(headings) if is_text[i] or is_id_header(heading)]
    if hints.long_columns:
        pair = _resolve_long_format_columns(hints.long_columns, headings)
    elif key_pair := _find_key_pair(columns, keys[:_MAX_KEY_COUNT], is_text):
        pair = key_pair
    else:
        return None
    measure_column = None
    if not columns.is_unique_key(*pair):
        few_valued = (i for i in keys if len(columns.get_categories(i)) <= _MAX_MEASURE_COUNT)
        measure_column = next((i for i in few_valued if columns.is_unique_key(*pair, i)), None)
        if measure_column is None and not hints.long_columns:
            return None
    others = [i for i, heading in enumerate(headings) if heading and i not in pair]
    constant = {
        key: [i for i in others if columns.is_constant_per_key(i, key, is_text[i])] for key in pair
    }
    non_values = {*keys, *constant[pair[0]], *constant[pair[1]]}
    value_columns = [i for i in others if i not in non_values]
    if not hints.long_columns:
        has_features = any(_contains_feature_names(columns, key, context) for key in pair)
        is_wide = len(value_columns) > _MAX_UNCONFIRMED_VALUE_COLUMNS and not has_features
        if not value_columns or is_wide:
            return None
        pair = _order_key_columns(columns, pair, context)
    elif not value_columns:
        raise UserError(
            f"{table.name} has no value column other than --long-columns {hints.long_columns!r}; "
            "expected sample, feature and numeric value columns."
        )
    context.record_decision(
        f"Read {table.name} as a long table, with samples in {headings[pair[0]]!r} and features "
        f"in {headings[pair[1]]!r}",
        "as requested" if hints.long_columns else "the two columns identify its rows",
        "--long-columns",
    )
    pivots = _list_pivots(columns, pair, value_columns, measure_column)
    pivot = next(iter(pivots.values()))
    if len(pivots) > 1 or hints.measure:
        blocks = {name: _extract_measure_values(table, each) for name, each in pivots.items()}
        pivot = pivots[select_measure(blocks, context)]
    fill_value = _infer_fill_value(columns, pivot, context)
    annotations = constant[pair[0]]
    if find_matching_columns(headings[pair[0]], context.requested_columns):
        annotations.append(pair[0])
    return replace(pivot, annotation_columns=tuple(annotations), fill_value=fill_value)


def _resolve_long_format_columns(option: str, headings: list[str]) -> tuple[int, int]:
    pair = [
        resolve_column_option("--long-columns", name.strip(), headings)
        for name in option.split(",")
    ]
    if len(pair) != 2 or pair[0] == pair[1]:
        raise UserError(f"--long-columns must be SAMPLE,FEATURE or none, got {option!r}.")
    return pair[0], pair[1]


def _find_key_pair(
    columns: _Columns, keys: list[int], is_text: np.ndarray
) -> tuple[int, int] | None:
    headings, repeated = columns.table.column_names, []
    for key in keys if len(keys) > 1 else []:
        if 2 * len(columns.get_categories(key)) <= columns.row_count:
            repeated += [key] * (len(columns.get_categories(key)) > 1)
        elif is_text[key] or classify_header(headings[key]):
            return None  # This column identifies the rows.

    def get_key_pair_priority(pair: tuple[int, int]) -> tuple[bool, bool, int]:
        count = columns.count_combinations(*pair)
        has_id_headings = {classify_header(headings[key]) for key in pair} == {1, -1}
        return count >= _MIN_UNIQUE_FRACTION * columns.row_count, has_id_headings, count

    return max(combinations(repeated, 2), key=get_key_pair_priority, default=None)


def _contains_feature_names(columns: _Columns, key: int, context: LayoutContext) -> bool:
    names, heading = columns.get_categories(key), columns.table.column_names[key]
    is_known = context.compute_feature_match_fraction(names) > DECISIVE_MATCH_MARGIN
    return is_known or classify_header(heading) < 0 or classify_names(names) < 0


def _order_key_columns(
    columns: _Columns, pair: tuple[int, int], context: LayoutContext
) -> tuple[int, int]:
    """Return the pair as (sample column, feature column)."""
    first, second = map(columns.get_categories, pair)
    headings = [columns.table.column_names[key] for key in pair]
    margin = compute_match_margin(first, second, context)
    votes = [
        margin * (abs(margin) > DECISIVE_MATCH_MARGIN),
        classify_header(headings[0]) - classify_header(headings[1]),
        classify_names(first) - classify_names(second),
        compare_axis_lengths(first, second),
    ]
    if vote := next(filter(None, votes), 0):
        return pair if vote > 0 else (pair[1], pair[0])
    raise UserError(
        f"Cannot infer which of {format_names(headings)} is the sample column of the long table "
        f"{context.table_name}; set --long-columns to SAMPLE,FEATURE, or to none for a matrix."
    )


def _list_pivots(
    columns: _Columns, pair: tuple[int, int], value_columns: list[int], measure_column: int | None
) -> dict[str, Pivot]:
    headings = columns.table.column_names
    if measure_column is None:
        return {headings[i]: Pivot(*pair, i) for i in value_columns}
    return {
        f"{name} {headings[i]}" if len(value_columns) > 1 else name: Pivot(
            *pair, i, (measure_column, name)
        )
        for name in columns.get_categories(measure_column)
        for i in value_columns
    }


def _extract_measure_values(table: RawTable, pivot: Pivot) -> np.ndarray:
    values = pivot_table(table, pivot).values
    rows, columns = map(np.arange, values.shape)
    return extract_profiles(values, subsample_index(rows, 50), columns)


def _infer_fill_value(columns: _Columns, pivot: Pivot, context: LayoutContext) -> float:
    pair = pivot.sample_column, pivot.feature_column
    cell_count = len(columns.get_categories(pair[0])) * len(columns.get_categories(pair[1]))
    if not (absent_count := cell_count - columns.count_combinations(*pair)):
        return np.nan
    is_zero, reason = context.hints.absent_pairs == "zero", "as requested"
    if context.hints.absent_pairs == "auto":
        values = columns.table.values[:, pivot.value_column]
        if pivot.row_filter:
            column, name = pivot.row_filter
            values = values[
                columns.get_category_codes(column) == columns.get_categories(column).index(name)
            ]
        is_zero = np.fmin.reduce(values) == 1 and np.array_equal(
            values, np.floor(values), equal_nan=True
        )
        reason = f"the values are {'' if is_zero else 'not '}counts with the zeros omitted"
    decision = f"Read {absent_count:,} absent pairs as {'zero' if is_zero else 'missing'}"
    context.record_decision(decision, reason, "--absent-pairs")
    return 0.0 if is_zero else np.nan
