"""Detection of several columns per sample, from their names or from a second header row."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tune_tae.core.errors import format_names
from tune_tae.io.headings import is_feature_annotation
from tune_tae.io.layout.context import LayoutContext
from tune_tae.io.layout.measures import (
    Blocks,
    are_distinct_measures,
    find_measures,
    list_data_measures,
    select_measure,
)
from tune_tae.io.layout.value_profiles import extract_profiles, subsample_index
from tune_tae.io.raw_table import RawTable
from tune_tae.io.sample_ids import normalize_r_name

_Groups = dict[str, dict[str, int]]
"""For each measure, the table row of each sample id."""

_SEPARATOR = re.compile(r"[\s._|:()-]+")
_R_DUPLICATE_SUFFIX = re.compile(r"\.\d+")
_MAX_MEASURE_COUNT = 30
_MAX_PROFILE_COUNT = 50
_MAX_HEADER_ROW_COUNT = 3
_MIN_SHARED_FRACTION = 0.8


@dataclass(frozen=True)
class MeasureSelection:
    """The rows of the selected measure by sample id, and the column that names the measures."""

    rows: dict[str, int]
    label_column: int | None = None


def infer_measure(
    table: RawTable,
    candidates: np.ndarray,
    is_text_row: np.ndarray,
    is_text_column: np.ndarray,
    feature_index: np.ndarray,
    context: LayoutContext,
) -> MeasureSelection | None:
    """Select one measure if the candidate rows contain several per sample.

    Parameters
    ----------
    table : RawTable
        With samples in rows.
    candidates : ndarray of int
        The rows that may be samples.
    is_text_row, is_text_column : ndarray of bool
    feature_index : ndarray of int
        The columns whose values are compared.
    context : LayoutContext

    Returns
    -------
    MeasureSelection or None
        None if every sample has one row.
    """
    names = table.row_names
    numeric_rows = [int(row) for row in candidates if not is_text_row[row] and names[row]]
    groupings: list[tuple[_Groups, int | None]] = [
        (groups, int(column))
        for column in np.flatnonzero(is_text_column)[:_MAX_HEADER_ROW_COUNT]
        for groups in _align_measure_groups(_group_rows_by_label(table, candidates, int(column)), 1)
    ]
    groupings += [
        (groups, None)
        for groups in _align_measure_groups(_group_rows_by_affix(names, numeric_rows), 2)
    ]
    known_keys = set(map(normalize_r_name, context.known_samples.ids)) if groupings else set()

    def has_known_id(rows: Iterable[int]) -> bool:
        return any(normalize_r_name(names[row]) in known_keys for row in rows)

    for groups, label_column in groupings:
        grouped = {row for rows in groups.values() for row in rows.values()}
        others = [row for row in numeric_rows if row not in grouped]
        others = [row for row in others if not is_feature_annotation(names[row])]
        if len(others) > len(grouped) or (has_known_id(others) and not has_known_id(grouped)):
            continue
        blocks = _extract_measure_values(table, groups, feature_index)
        has_unique_names = len({names[row] for row in grouped} - {""}) == len(grouped)
        listed = [name for name, rows in groups.items() if has_known_id(rows.values())]
        if not has_unique_names or label_column is not None:
            listed = []
        is_requested = bool(
            context.hints.measure and find_measures(context.hints.measure, list(groups))
        )
        if has_unique_names and not is_requested:
            is_measures = listed == [""] or (len(listed) < 2 and are_distinct_measures(blocks))
            if not is_measures or not list_data_measures(blocks):
                continue
        if len(listed) == 1 and not context.hints.measure:
            selected = listed[0]
            omitted = sorted(grouped - set(groups[selected].values()))
            decision = f"Excluded other measures: {format_names((names[i] for i in omitted), 3)}"
            context.record_decision(decision, "the sheet lists one measure", "--measure")
        else:
            sample_count = max(map(len, groups.values()))
            selected = select_measure(blocks, context, may_infer=len(others) < sample_count)
        rows = groups[selected] | {names[row]: row for row in others if has_known_id([row])}
        if selected in listed:
            rows = {names[row]: row for row in rows.values()}
        return MeasureSelection(dict(sorted(rows.items(), key=lambda item: item[1])), label_column)
    return None


def _group_rows_by_label(table: RawTable, candidates: np.ndarray, column: int) -> _Groups:
    """Group the rows by a column of measure names. A sample id is repeated, or written once."""
    groups: _Groups = defaultdict(dict)
    labels, sample_id = table.get_column_text(column), ""
    for row in candidates:
        name, label = table.row_names[row], labels[row]
        is_renamed_by_r = name.startswith(sample_id) and _R_DUPLICATE_SUFFIX.fullmatch(
            name, len(sample_id)
        )
        sample_id = sample_id if not name or is_renamed_by_r else name
        if sample_id in groups[label]:
            return {}
        if label and sample_id:
            groups[label][sample_id] = int(row)
    return groups


def _group_rows_by_affix(names: Sequence[str], rows: Sequence[int]) -> _Groups:
    """Group the rows by every prefix and suffix that ends at a separator."""
    groups: _Groups = defaultdict(dict)
    for row in rows:
        name = names[row]
        groups[""][name] = row
        for separator in _SEPARATOR.finditer(name):
            left, right = name[: separator.start()], name[separator.end() :]
            if left and right:
                groups[right.removesuffix(")") if "(" in separator[0] else right][left] = row
                groups[left][right] = row
    return groups


def _align_measure_groups(groups: _Groups, min_sample_count: int) -> Iterator[_Groups]:
    """Yield sets of groups that share their sample ids, those that cover most rows first."""
    by_size = sorted(groups, key=lambda name: -len(groups[name]))[: 2 * _MAX_MEASURE_COUNT]
    largest = {name: groups[name] for name in by_size if len(groups[name]) >= min_sample_count}
    aligned: dict[frozenset[str], _Groups] = {}
    for seed in largest.values():
        members = {
            name: {key: row for key, row in rows.items() if key in seed}
            for name, rows in largest.items()
            if len(rows.keys() & seed.keys()) >= _MIN_SHARED_FRACTION * len(seed)
        }
        if 1 < len(members) <= _MAX_MEASURE_COUNT:
            in_table_order = sorted(members.items(), key=lambda item: min(item[1].values()))
            aligned.setdefault(frozenset(members), dict(in_table_order))
    yield from sorted(aligned.values(), key=lambda each: (-sum(map(len, each.values())), len(each)))


def _extract_measure_values(table: RawTable, groups: _Groups, feature_index: np.ndarray) -> Blocks:
    first = next(iter(groups.values()))
    shared_ids = [key for key in first if all(key in rows for rows in groups.values())]
    sample_ids = subsample_index(np.array(shared_ids, object), _MAX_PROFILE_COUNT)
    index = {
        name: np.array([rows[key] for key in sample_ids], int) for name, rows in groups.items()
    }
    return {
        name: extract_profiles(table.values, rows, feature_index) for name, rows in index.items()
    }
