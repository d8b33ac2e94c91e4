"""Inference of the column that names the rows of a table."""

import numpy as np

from tune_tae.core.errors import UserError, format_names
from tune_tae.io.headings import (
    is_id_header,
    is_sample_id_header,
    normalize_header,
    resolve_column_option,
)
from tune_tae.io.layout.context import LayoutContext
from tune_tae.io.layout.orientation import classify_names
from tune_tae.io.missing_values import COMMON_MISSING_MARKS, is_numeric_text
from tune_tae.io.raw_table import RawTable

# Only this many columns at either end are considered, which bounds the cost for a table of text.
_EDGE_COLUMN_COUNT = 20


def infer_id_column(table: RawTable, is_text: np.ndarray, context: LayoutContext) -> int | None:
    """Return the column that names the rows, or None if they are to be numbered.

    Parameters
    ----------
    table : RawTable
    is_text : ndarray of shape (n_columns,)
        Whether each column contains mostly text.
    context : LayoutContext
    """
    headings, option = table.column_names, context.hints.id_column
    if option:
        is_none = option.lower() == "none" and option not in headings
        return None if is_none else resolve_column_option("--id-column", option, headings)
    _check_header_exists(table, is_text, context)
    label_keys = {
        normalize_header(name)
        for name in context.requested_columns
        if not is_sample_id_header(name)
    }
    # A table may start to the right of empty columns.
    first = next((i for i, heading in enumerate(headings) if heading or is_text[i]), 0)
    first = 0 if any(table.get_column_text(0)) else first
    scores = {
        i: _score_id_column(heading, table.get_column_text(i), i == first, is_text[i], context)
        for i, heading in enumerate(headings)
        if (i < _EDGE_COLUMN_COUNT or i >= len(headings) - _EDGE_COLUMN_COUNT)
        and (i == first or is_text[i] or is_id_header(heading))
        and not (heading and normalize_header(heading) in label_keys)
    }
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None or scores[best] == (0, 0):
        decision = f"The rows of {table.name} are numbered from 1"
        context.record_decision(decision, "no column holds their names", "--id-column")
        return None
    heading = headings[best]
    is_usual = not heading or is_id_header(heading) or (best == first and is_text[best])
    context.record_decision(
        f"Column {heading or best + 1!r} of {table.name} names its rows",
        "its cells are known ids" if scores[best][0] else "by its heading, position and cells",
        "--id-column",
        is_notable=not is_usual,
    )
    return best


def _score_id_column(
    heading: str, names: list[str], is_first: bool, is_text: bool, context: LayoutContext
) -> tuple[float, int]:
    """Score a column by the fraction of known ids in it, and then by its appearance."""
    distinct_fraction = len(set(names)) / len(names)
    known_fraction = round(context.compute_known_id_fraction(names) * distinct_fraction, 1)
    known_fraction = known_fraction if known_fraction > 0.3 else 0
    is_integer = all(name.isdecimal() for name in names)
    if is_first and not heading:
        # Integers there may be the row numbers of R or pandas.
        return known_fraction, 1 if is_integer else 3
    if is_id_header(heading) or (is_first and is_text):
        return known_fraction, 3 if distinct_fraction > 0.5 else 1
    if is_text:
        return known_fraction, 2 if distinct_fraction == 1 and len(names) > 2 else 0
    if is_integer and distinct_fraction == 1 and not context.compute_known_id_fraction([heading]):
        return known_fraction, 0 if classify_names([heading]) else 2
    return 0, 0


def _check_header_exists(table: RawTable, is_text: np.ndarray, context: LayoutContext) -> None:
    corner, *others = table.column_names
    if not normalize_header(corner) or is_id_header(corner):
        return
    headings = [
        heading
        for heading, text in zip(others, is_text[1:], strict=True)
        if not text and heading not in COMMON_MISSING_MARKS
    ]
    is_numeric = bool(headings) and all(map(is_numeric_text, headings))
    if is_numeric and context.compute_known_id_fraction(list(dict.fromkeys(headings))) < 0.9:
        raise UserError(
            f"{table.name} has a numeric first row ({format_names(table.column_names, 3)}), "
            f"expected a header; add a header, or pass --id-column {corner!r} to use this row as "
            "the header."
        )
