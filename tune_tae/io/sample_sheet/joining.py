"""Joining the rows of a sample sheet to the samples of a matrix."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from tune_tae.core.conversion import format_cell
from tune_tae.core.dataset import Dataset
from tune_tae.core.errors import UserError, format_names
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.core.subject_headings import is_subject_header
from tune_tae.io.barcodes import (
    PATIENT_BARCODE_LENGTH,
    derive_barcode_columns,
    get_tissue_type,
    parse_barcode,
)
from tune_tae.io.formats.files import Source
from tune_tae.io.headings import create_token_set, find_matching_columns, split_header
from tune_tae.io.messages import format_count
from tune_tae.io.missing_values import find_missing_labels
from tune_tae.io.sample_sheet.matching import SheetMatch, match_sample_sheet_rows
from tune_tae.io.sample_sheet.normalization import (
    compute_label_key,
    create_obs,
    normalize_sample_sheet,
    resolve_headers,
)
from tune_tae.io.sample_sheet.raw_sheet import (
    RawSheet,
    load_raw_sample_sheet,
    map_headers_to_columns,
)

_Columns = dict[str, list[str]]

# Properties of the person or of the study design, which also apply to a normal sample.
_PERSON_LEVEL_WORDS = create_token_set(
    "sex gender age birth race ethnicity ancestry smoking smoker bmi weight height batch plate "
    "center centre tss cohort project study dataset split fold part partition"
)
_PERSON_LEVEL_HEADING = re.compile(r"(?i)(tissue.?source.?)?site")
_PARTITION_NAME = re.compile(r"(?i)|train(ing)?|val(id(ation)?)?|test(ing)?")


def join_sample_sheet(
    dataset: Dataset, sheet: RawSheet | None, hints: LayoutHints, requested_columns: Sequence[str]
) -> Dataset:
    """Add the columns of a sample sheet, and those that TCGA barcodes encode, to ``obs``.

    Parameters
    ----------
    dataset : Dataset
        Its own columns are kept unless the sheet has values under the same heading.
    sheet : RawSheet or None
    hints : LayoutHints
    requested_columns : sequence of str
        Columns in which the rows of one sample must agree.

    Returns
    -------
    Dataset
        With the sheet's spelling of the sample ids, and with cells that are not yet normalized.
    """
    matrix_ids, notes = list(dataset.sample_ids), list(dataset.notes)
    summary = list(dataset.layout_summary)
    columns = {str(key): [cell or "" for cell in cells] for key, cells in dataset.obs.items()}
    sheet_ids = [""] * len(matrix_ids)
    if sheet is not None:
        match = match_sample_sheet_rows(sheet, matrix_ids, hints.sheet_id_column)
        sheet_ids, matched_count = match.ids, sum(map(bool, match.ids))
        if not matched_count or (2 * matched_count < len(matrix_ids) and not hints.sheet_id_column):
            raise _create_mismatch_error(match, matrix_ids)
        notes += [*sheet.notes, *_describe_unmatched_samples(match, matrix_ids)]
        sheet_columns = _extract_columns(match, matrix_ids, hints, requested_columns, notes)
        columns = _add_columns(sheet_columns, columns)
        if match.id_column is not None:
            heading = match.sheet.header[match.id_column]
            summary.append(
                f"Matched {matched_count:,} of {len(matrix_ids):,} samples to column "
                f"{heading or match.id_column + 1!r} of {sheet.name} (--sheet-id-column)."
            )
            if heading and find_matching_columns(heading, requested_columns):
                columns = _add_columns(columns, {heading: sheet_ids})
    pairs = zip(matrix_ids, sheet_ids, strict=True)
    derived = derive_barcode_columns([max(pair, key=_get_barcode_length) for pair in pairs])
    columns = _add_columns(columns, derived)
    if added := [heading for heading, cells in derived.items() if columns.get(heading) is cells]:
        notes.append(f"Read {', '.join(added)} from the TCGA barcodes.")
    obs = create_obs(columns, _resolve_sample_ids(matrix_ids, sheet_ids, notes))
    return replace(dataset, obs=obs, notes=notes, layout_summary=summary)


def read_sample_sheet(
    source: Source,
    sample_ids: pd.Index,
    *,
    hints: LayoutHints | None = None,
    columns: Sequence[str] = (),
    notes: list[str] | None = None,
) -> pd.DataFrame:
    """Read a sample sheet for samples that are already known.

    Parameters
    ----------
    source : str, Path or DataFrame
    sample_ids : Index of shape (n_samples,)
    hints : LayoutHints, optional
    columns : sequence of str
        The columns that the caller uses, if they exist. An ambiguity in them is rejected.
    notes : list of str, optional
        Receives a sentence for everything that was merged or left missing.

    Returns
    -------
    DataFrame of shape (n_samples, n_columns)
        Indexed by `sample_ids`. Cells are strings, or None where the sheet has no value.
    """
    hints, notes = hints or LayoutHints(), [] if notes is None else notes
    sheet, ids = load_raw_sample_sheet(source, hints), [format_cell(name) for name in sample_ids]
    match = match_sample_sheet_rows(sheet, ids, hints.sheet_id_column)
    if not any(match.ids):
        raise _create_mismatch_error(match, ids)
    obs = create_obs(_extract_columns(match, ids, hints, columns, notes), ids).set_axis(sample_ids)
    return normalize_sample_sheet(obs, hints, columns, sheet.delimiter, notes)


def _extract_columns(
    match: SheetMatch,
    sample_ids: Sequence[str],
    hints: LayoutHints,
    requested_columns: Sequence[str],
    notes: list[str],
) -> _Columns:
    """Return one cell per sample for every column but the ids."""
    sheet = match.sheet
    header = ["" if i == match.id_column else name for i, name in enumerate(sheet.header)]
    sheet_columns = map_headers_to_columns(header, sheet.columns)
    required = resolve_headers(requested_columns, list(sheet_columns))
    columns, conflicting = {}, []
    for heading, cells in sheet_columns.items():
        collapsed, conflict = _collapse_rows(cells, match.rows, hints.duplicates == "first")
        if conflict is not None and (heading in required or _contains_partition_names(cells)):
            values = dict.fromkeys(cells[row] for row in match.rows[conflict])
            raise UserError(
                f"Sample {sample_ids[conflict]!r} has several rows in {sheet.name} with "
                f"conflicting values in column {heading!r}: {format_names(values)}; correct the "
                "rows, or set --duplicates first."
            )
        conflicting += [heading] * (conflict is not None)
        if conflict is None or any(collapsed):
            columns[heading] = collapsed
    if repeated_count := sum(len(rows) > 1 for rows in match.rows):
        remark = f"; they differ in {format_names(conflicting)}, left missing there"
        notes.append(
            f"Merged the rows of {format_count(repeated_count, 'sample')} with several rows in "
            f"{sheet.name}{remark if conflicting else ''}."
        )
    if hints.patient_labels == "tumors":
        return _mask_normal_samples(columns, sample_ids, match.ids, notes)
    return columns


def _collapse_rows(
    cells: list[str], rows_by_sample: list[list[int]], use_first: bool
) -> tuple[list[str], int | None]:
    """Return each sample's cell (empty if its rows conflict), and the first such sample."""
    collapsed = [cells[rows[0]] if rows else "" for rows in rows_by_sample]
    repeated = [i for i, rows in enumerate(rows_by_sample) if len(rows) > 1]
    missing = find_missing_labels(set(cells)) if repeated else set()
    conflicts = []
    for i in repeated:
        values = [cells[row] for row in rows_by_sample[i] if cells[row] not in missing]
        if not use_first and len(set(map(compute_label_key, values))) > 1:
            conflicts.append(i)
            collapsed[i] = ""
        elif values:
            collapsed[i] = values[0]
    return collapsed, next(iter(conflicts), None)


def _contains_partition_names(cells: Sequence[str]) -> bool:
    return any(cells) and all(map(_PARTITION_NAME.fullmatch, set(cells)))


def _mask_normal_samples(
    columns: _Columns, sample_ids: Sequence[str], sheet_ids: Sequence[str], notes: list[str]
) -> _Columns:
    """Remove tumor properties from the normal samples that matched their patient's row."""
    tissues = [get_tissue_type(parse_barcode(name)) for name in sample_ids]
    is_masked = [
        tissue == "normal" and _get_barcode_length(sheet_id) == PATIENT_BARCODE_LENGTH
        for tissue, sheet_id in zip(tissues, sheet_ids, strict=True)
    ]
    if "tumor" not in tissues or not any(is_masked):
        return columns
    masked_columns = {
        heading: ["" if masked else cell for cell, masked in zip(cells, is_masked, strict=True)]
        for heading, cells in columns.items()
        if not is_subject_header(heading)
        and _PERSON_LEVEL_WORDS.isdisjoint(split_header(heading))
        and not _PERSON_LEVEL_HEADING.fullmatch(heading)
        and not _contains_partition_names(cells)
    }
    if masked_columns:
        notes.append(
            f"Left {format_names(masked_columns)} missing for "
            f"{format_count(sum(is_masked), 'normal sample')}, as a patient's row describes the "
            "tumor; --patient-labels all fills them in."
        )
    return columns | masked_columns


def _add_columns(columns: _Columns, additions: Mapping[str, list[str]]) -> _Columns:
    """Append the additions, except where a column of that heading has any value."""
    result = dict(columns)
    for heading, cells in additions.items():
        existing = find_matching_columns(heading, columns)
        distinct = {cell for name in existing for cell in columns[name]}
        if distinct == find_missing_labels(distinct):
            for name in existing:
                result.pop(name, None)
            result[heading] = cells
    return result


def _get_barcode_length(name: str) -> int:
    return len(parse_barcode(name))


def _resolve_sample_ids(matrix_ids: list[str], sheet_ids: list[str], notes: list[str]) -> list[str]:
    """Use the sheet's spelling, unless its row describes a whole patient or several samples."""
    use_counts, final_ids, respelled, shared_count = Counter(sheet_ids), [], [], 0
    for name, sheet_id in zip(matrix_ids, sheet_ids, strict=True):
        length = _get_barcode_length(sheet_id)
        is_patient_row = length == PATIENT_BARCODE_LENGTH < _get_barcode_length(name)
        is_own_row = bool(sheet_id) and use_counts[sheet_id] == 1 and not is_patient_row
        final_ids.append(sheet_id if is_own_row else parse_barcode(name) or name)
        shared_count += bool(sheet_id) and not is_own_row
        if is_own_row and sheet_id != name:
            respelled.append(f"{name!r} as {sheet_id!r}")
    if respelled:
        notes.append(
            f"Matched {format_count(len(respelled), 'sample id')} that the sheet spells "
            f"differently, such as {respelled[0]}."
        )
    if shared_count:
        notes.append(f"Matched {format_count(shared_count, 'sample')} to a shorter barcode.")
    if repeated := [name for name, count in Counter(final_ids).items() if count > 1]:
        raise UserError(
            f"The matrix has duplicate sample ids after normalization: {format_names(repeated)}; "
            "exclude the duplicates with --annotation-columns."
        )
    return final_ids


def _list_unmatched_samples(match: SheetMatch, sample_ids: Sequence[str]) -> list[str]:
    return [name for name, rows in zip(sample_ids, match.rows, strict=True) if not rows]


def _describe_unmatched_samples(match: SheetMatch, sample_ids: Sequence[str]) -> list[str]:
    notes, sheet_name = [], match.sheet.name
    if absent := _list_unmatched_samples(match, sample_ids):
        notes.append(
            f"Kept {format_count(len(absent), 'sample')} that {sheet_name} lacks, without its "
            f"labels: {format_names(absent)}."
        )
    if extra_count := len(match.list_unmatched_ids()):
        notes.append(f"Ignored {format_count(extra_count, 'extra row')} of {sheet_name}.")
    return notes


def _create_mismatch_error(match: SheetMatch, sample_ids: Sequence[str]) -> UserError:
    absent = _list_unmatched_samples(match, sample_ids)
    examples = match.list_unmatched_ids() or filter(None, match.ids)
    return UserError(
        f"{match.sheet.name} is missing {len(absent):,} of the {len(sample_ids):,} sample ids: the "
        f"matrix has {format_names(absent, 3)} and the sample sheet has "
        f"{format_names(examples, 3)}; use the same ids in both files, set --sheet-id-column "
        "(which accepts a partial sample sheet), or select samples with --sample-columns."
    )
