"""Selection of a sheet's id column, and of the rows that describe each sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tune_tae.core.errors import UserError, format_names
from tune_tae.io.headings import (
    SAMPLE_ID_WORDS,
    is_id_header,
    is_sample_id_header,
    normalize_header,
    resolve_column_option,
)
from tune_tae.io.sample_ids import IdMatch, SampleIdSet, match_sample_ids
from tune_tae.io.sample_sheet.raw_sheet import RawSheet, is_row_number_sequence


@dataclass(frozen=True)
class SheetMatch:
    """The rows of a sheet that describe each sample.

    Attributes
    ----------
    sheet : RawSheet
        The sheet with samples in rows and with a header.
    id_column : int or None
        None for a sheet that follows the sample order of the matrix.
    rows : list of list of int
        The rows of each sample; empty if the sample is unmatched.
    ids : list of str
        The sheet's id of each sample. It is an empty string if the sample is unmatched, and
        the sample's own id if several different ids match it.
    """

    sheet: RawSheet
    id_column: int | None
    rows: list[list[int]]
    ids: list[str]

    def list_unmatched_ids(self) -> list[str]:
        """Return the sheet's ids that match no sample."""
        matched_rows = {row for rows in self.rows for row in rows}
        ids = [] if self.id_column is None else self.sheet.columns[self.id_column]
        return [name for row, name in enumerate(ids) if name and row not in matched_rows]


def match_sample_sheet_rows(
    sheet: RawSheet, sample_ids: Sequence[str], id_option: str | None
) -> SheetMatch:
    """Find the rows of each sample.

    Parameters
    ----------
    sheet : RawSheet
    sample_ids : sequence of str
    id_option : str or None
        The value of ``--sheet-id-column``. By default, the column that matches best is used.

    Returns
    -------
    SheetMatch

    Raises
    ------
    UserError
        If two columns match equally well and assign the rows differently.
    """
    if sheet.is_positional:
        if len(sheet.columns[0]) != len(sample_ids):
            raise UserError(
                f"{sheet.name} has {len(sheet.columns[0]):,} labels for {len(sample_ids):,} "
                "samples; expected one per sample, in the order of the matrix (--sample-columns "
                "selects the samples)."
            )
        return SheetMatch(sheet, None, [[i] for i in range(len(sample_ids))], list(sample_ids))
    sheet = _orient_sample_sheet(sheet, sample_ids)
    if not sheet.columns:
        raise UserError(f"{sheet.name} is empty; expected a row for each sample.")
    if id_option:
        id_column = resolve_column_option("--sheet-id-column", id_option, sheet.header)
        match = match_sample_ids(sample_ids, sheet.columns[id_column])
    else:
        id_column, match = _select_id_column(sheet, sample_ids)
    ids = []
    for sample_id, rows in zip(sample_ids, match.rows, strict=True):
        names = {sheet.columns[id_column][row] for row in rows} or {""}
        ids.append(names.pop() if len(names) == 1 else sample_id)
    return SheetMatch(sheet, id_column, match.rows, ids)


def _select_id_column(sheet: RawSheet, sample_ids: Sequence[str]) -> tuple[int, IdMatch]:
    candidates, id_set = sheet.find_id_candidates(), set(sample_ids)
    counters = {
        i
        for i in candidates
        if not is_sample_id_header(sheet.header[i]) and is_row_number_sequence(sheet.columns[i])
    }
    # No inexact match scores higher than a complete exact one, so none is computed.
    complete = [i for i in candidates if id_set <= set(sheet.columns[i])]
    if set(complete) - counters:
        candidates = complete
    matches = {i: match_sample_ids(sample_ids, sheet.columns[i]) for i in candidates}
    # Row numbers are used as ids only if no other column can serve.
    if any(_identifies_most_samples(matches[i]) for i in matches if i not in counters):
        is_excluded = {
            i: i in counters and normalize_header(sheet.header[i]) != "id" for i in matches
        }
        matches = {i: match for i, match in matches.items() if not is_excluded[i]}

    def get_match_priority(column: int) -> tuple[float, bool]:
        is_sample_heading = normalize_header(sheet.header[column]) in SAMPLE_ID_WORDS
        return round(matches[column].score, 6), is_sample_heading

    best = max(matches, key=get_match_priority)
    tied = [i for i in matches if get_match_priority(i) == get_match_priority(best)]
    if _identifies_most_samples(matches[best]) and any(
        matches[i].rows != matches[best].rows for i in tied
    ):
        headings = [sheet.header[i] or str(i + 1) for i in tied]
        raise UserError(
            f"The id column of {sheet.name} is ambiguous: the columns {format_names(headings)} "
            "match the sample ids equally, in different row orders; select one with "
            "--sheet-id-column."
        )
    return best, matches[best]


def _identifies_most_samples(match: IdMatch) -> bool:
    matched = [rows for rows in match.rows if rows]
    has_equal_row_counts = len({len(rows) for rows in matched}) == 1
    return len(matched) == len(match.rows) or (
        2 * len(matched) > len(match.rows) and has_equal_row_counts
    )


def _orient_sample_sheet(sheet: RawSheet, sample_ids: Sequence[str]) -> RawSheet:
    """Transpose a sheet whose header lists the samples, and add a header if it is missing."""
    header_fraction = SampleIdSet(sheet.header).compute_match_fraction(sample_ids)
    if not header_fraction:
        return sheet
    columns = [
        [heading, *cells] for heading, cells in zip(sheet.header, sheet.columns, strict=True)
    ]
    if header_fraction > SampleIdSet(sheet.collect_candidate_ids()).compute_match_fraction(
        sample_ids
    ):
        transposed = [list(row) for row in zip(*columns, strict=True)]
        return replace(sheet, header=columns[0], columns=[row[1:] for row in transposed])
    corner = sheet.header[0]
    if corner in sheet.columns[0] or is_id_header(corner):
        return sheet
    if not SampleIdSet([corner]).compute_match_fraction(sample_ids):
        return sheet
    headings = [f"column {i + 1}" for i in range(len(columns))]
    return replace(sheet, header=headings, columns=columns)
