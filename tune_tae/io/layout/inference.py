"""Inference of the layout of a table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tune_tae.core.errors import UserError, format_names
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.io.headings import find_matching_columns
from tune_tae.io.layout.application import assign_row_names, pivot_table
from tune_tae.io.layout.context import LayoutContext, match_name_patterns
from tune_tae.io.layout.description import Layout
from tune_tae.io.layout.features import infer_annotation_columns, infer_feature_names
from tune_tae.io.layout.id_column import infer_id_column
from tune_tae.io.layout.long_tables import infer_pivot
from tune_tae.io.layout.measure_groups import MeasureSelection, infer_measure
from tune_tae.io.layout.orientation import infer_orientation
from tune_tae.io.layout.samples import infer_sample_rows
from tune_tae.io.limits import check_matrix_size
from tune_tae.io.raw_table import RawTable
from tune_tae.io.sample_ids import SampleIdSet
from tune_tae.io.sample_sheet.raw_sheet import RawSheet


def infer_layout(
    table: RawTable,
    hints: LayoutHints | None = None,
    *,
    sheet: RawSheet | None = None,
    columns: Sequence[str] = (),
    known_features: Sequence[str] | None = None,
) -> Layout:
    """Decide which cells of a table are samples, features and annotations.

    Parameters
    ----------
    table : RawTable
        It is not modified.
    hints : LayoutHints, optional
        Options that override inference.
    sheet : RawSheet, optional
        The sample sheet, whose ids show which rows or columns are samples.
    columns : sequence of str
        Sample annotations that the caller will use.
    known_features : sequence of str, optional
        The features of a model.

    Returns
    -------
    Layout

    Raises
    ------
    UserError
        If two layouts are plausible. The message names the option that decides.
    """
    hints = hints or LayoutHints()
    known_ids = set() if sheet is None else sheet.collect_candidate_ids()
    known_ids |= set() if table.obs is None else set(table.obs.index)
    features = [] if known_features is None else list(known_features)
    context = LayoutContext(table.name, hints, sheet, SampleIdSet(known_ids), features, columns)

    if hints.missing_values:
        cells = table.text_cells
        is_text = cells["is_text"] & ~cells["text"].isin(hints.missing_values)
        table = replace(table, text_cells=cells.assign(is_text=is_text))
    is_text_column = table.detect_text_columns()
    if pivot := infer_pivot(table, is_text_column, context):
        table = pivot_table(table, pivot)
        is_text_column = np.zeros(len(table.column_names), bool)
        context.hints = hints.model_copy(update={"measure": None, "orientation": "samples-in-rows"})
    id_column = None if table.row_names else infer_id_column(table, is_text_column, context)
    table = assign_row_names(table, id_column)
    corner = "" if id_column is None else table.column_names[id_column]
    is_id = np.arange(len(table.column_names)) == id_column
    # Beside an id column, a first column without a heading contains row numbers.
    is_id[0] |= id_column is not None and not table.column_names[0]
    if (is_text_column | is_id).all():
        raise UserError(
            f"{table.name} has no numeric column (columns: {format_names(table.column_names, 3)}); "
            "pass the matrix as --data and the sample sheet as --samples."
        )
    is_text_row = table.detect_text_rows(~is_text_column & ~is_id)
    is_declared = match_name_patterns(
        "--annotation-columns", hints.annotation_columns, [*table.row_names, *table.column_names]
    )
    row_count = len(table.row_names)
    row_axis = (np.ones(row_count, bool), is_text_row, is_declared[:row_count])
    column_axis = (~is_id, is_text_column & ~is_id, is_declared[row_count:])

    orientation = infer_orientation(table, corner, context)
    if orientation == "samples-in-columns":
        table, row_axis, column_axis = table.transpose(), column_axis, row_axis
    is_candidate, is_text, is_declared = column_axis
    selection = _select_samples(table, *row_axis, is_candidate, is_text, context)
    sample_index = np.array(list(selection.rows.values()))
    if selection.label_column is not None:
        is_candidate[selection.label_column] = False
    is_declared |= [name in table.declared_annotations for name in table.column_names]
    is_annotation = infer_annotation_columns(
        table, is_candidate, is_text, is_declared, sample_index, context
    )
    feature_index = np.flatnonzero(is_candidate & ~is_annotation)
    check_matrix_size(table.name, len(sample_index), len(feature_index))
    feature_index, feature_names = infer_feature_names(table, feature_index, context)
    # The ids are an annotation too if they are requested, as in --group patient.
    if orientation == "samples-in-rows" and corner and find_matching_columns(corner, columns):
        is_annotation[id_column] = True
    return Layout(
        orientation,
        id_column,
        sample_index,
        list(selection.rows),
        feature_index,
        feature_names,
        np.flatnonzero(is_annotation),
        pivot,
        tuple(hints.missing_values),
        tuple(context.evidence),
    )


def _select_samples(
    table: RawTable,
    is_candidate_row: np.ndarray,
    is_text_row: np.ndarray,
    is_declared_row: np.ndarray,
    is_candidate_column: np.ndarray,
    is_text_column: np.ndarray,
    context: LayoutContext,
) -> MeasureSelection:
    """Return the row of each sample id, in a table with samples in rows."""
    hints, names = context.hints, table.row_names
    is_candidate = is_candidate_row & ~is_declared_row
    if hints.sample_columns:
        is_candidate &= match_name_patterns("--sample-columns", hints.sample_columns, names)
    rows = np.flatnonzero(is_candidate)
    feature_index = np.flatnonzero(is_candidate_column & ~is_text_column)
    # The samples of a format with its own sample metadata are declared, as are selected ones.
    is_explicit = bool(hints.sample_columns) or table.obs is not None
    has_duplicates = len({names[row] for row in rows}) < len(rows)
    selection = None
    if hints.measure or has_duplicates or not is_explicit:
        selection = infer_measure(table, rows, is_text_row, is_text_column, feature_index, context)
    if selection:
        rows, names = np.array(list(selection.rows.values())), list(names)
        for sample_id, row in selection.rows.items():
            names[row] = sample_id
        table = replace(table, row_names=names)
    elif hints.measure:
        raise UserError(
            f"--measure {hints.measure!r} requires several measures per sample, but none were "
            f"detected in {table.name} (names: {format_names((names[row] for row in rows), 4)}); "
            "correct --measure, or pass --sample-columns instead."
        )
    if hints.sample_columns:
        rows = rows[[bool(names[row]) and not is_text_row[row] for row in rows]]
    else:
        rows = infer_sample_rows(table, rows, is_text_row, feature_index, context)
    if not len(rows):
        raise UserError(
            f"{table.name} has no samples (candidate names: {format_names(names, 3)}); check "
            "--orientation, or select the samples with --sample-columns."
        )
    if repeated := [name for name, n in Counter(names[row] for row in rows).items() if n > 1]:
        if hints.duplicates == "refuse":
            raise UserError(
                f"{table.name} has duplicate sample ids: {format_names(repeated)}; make them "
                "unique, select another column with --id-column, or set --duplicates first."
            )
        context.record_decision(f"Kept the first of the duplicates of {format_names(repeated)}")
    first_rows: dict[str, int] = {}
    for row in rows.tolist():
        first_rows.setdefault(names[row], row)
    return MeasureSelection(first_rows, selection.label_column if selection else None)
