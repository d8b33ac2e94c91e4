"""Normalization of sample sheet cells: missing marks, number formats and label spellings."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import pandas as pd
import pyarrow as pa

from tune_tae.core.errors import UserError, format_names
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.io.formats.cells import (
    DECIMAL_MARK_OPTIONS,
    detect_decimal_mark,
    infer_decimal_mark,
    normalize_numbers,
)
from tune_tae.io.headings import find_matching_columns, is_id_header
from tune_tae.io.labels import casefold_label, strip_label
from tune_tae.io.messages import format_count
from tune_tae.io.missing_values import find_missing_labels, is_numeric_text

# Excel displays, and saves to text, integers of 12 or more digits in this form.
_ROUNDED_INTEGER = re.compile(r"(?i)\d([.,]\d{1,5})?E\+(1[1-9]|2\d)")
_FORMATTED_NUMBER = re.compile(r"[+−-]?[\d.,．'’ \u00a0\u202f]*\d([eE][+-]?\d+)?")
# Pairs of alleles, such as Aa, A/a or RrYy, after an optional gene name. II is a stage.
_GENOTYPE = re.compile(r"(?i)(?:.*[ _])?((?!ii$)(?:([a-z]{1,2})/?\2)+)")
_ALLELE_PAIR = re.compile(r"(?i)([a-z]{1,2}?)/?(\1)")
_CASE_INSENSITIVE_CODES = [{"m", "f", "u"}, {"y", "n"}, {"t", "n"}, {"t", "f"}, {"xx", "xy"}]
_MAX_TYPO_FRACTION = 0.2
_MAX_CLASS_COUNT = 10


def create_obs(columns: Mapping[str, Sequence[str]], sample_ids: Sequence[str]) -> pd.DataFrame:
    """Return the columns as a frame indexed by sample id, with None for empty strings."""
    cells = {heading: [cell or None for cell in column] for heading, column in columns.items()}
    return pd.DataFrame(cells, index=pd.Index(sample_ids, name="sample"), dtype=object)


def resolve_headers(names: Iterable[str], headings: Sequence[str]) -> set[str]:
    """Return the headings that any of `names` refers to."""
    return {heading for name in names for heading in find_matching_columns(name, headings)}


def compute_label_key(label: str) -> str:
    """Return a key that is equal for spellings of one label, and differs between genotypes."""
    return label if _GENOTYPE.fullmatch(label) else casefold_label(label)


def normalize_sample_sheet(
    obs: pd.DataFrame,
    hints: LayoutHints,
    requested_columns: Sequence[str],
    delimiter: str,
    notes: list[str],
) -> pd.DataFrame:
    """Replace missing marks by None, and normalize numbers and labels.

    Parameters
    ----------
    obs : DataFrame of shape (n_samples, n_columns)
        Cells are strings or None.
    hints : LayoutHints
    requested_columns : sequence of str
        Columns in which an ambiguity is rejected. Other columns then stay as written.
    delimiter : str
        The delimiter of the sheet's file, which is evidence of its decimal mark.
    notes : list of str
        Receives a sentence for each change that could be unintended.

    Returns
    -------
    DataFrame of shape (n_samples, n_columns)
    """
    headings = list(obs.columns)
    requested = resolve_headers(requested_columns, headings)
    verbatim = resolve_headers(hints.verbatim_columns, headings)
    label_counts = {}
    for heading in headings:
        counts = Counter(obs[heading].dropna())
        if heading not in verbatim:
            is_requested = heading in requested
            label_counts[heading] = _remove_missing_labels(
                heading, counts, hints, is_requested, notes
            )
    numeric_columns = {
        heading: list(counts)
        for heading, counts in label_counts.items()
        if all(map(_FORMATTED_NUMBER.fullmatch, counts)) and not is_id_header(heading)
    }
    sheet_numbers = [cell for cells in numeric_columns.values() for cell in cells[:100]]
    sheet_mark = detect_decimal_mark(pa.array(sheet_numbers, pa.string()))

    def map_normalized_numbers(heading: str) -> dict[str, str]:
        cells = pa.array(numeric_columns.get(heading, []), pa.string())
        mark = DECIMAL_MARK_OPTIONS[hints.decimal_mark] or detect_decimal_mark(cells) or sheet_mark
        try:
            mark = mark or infer_decimal_mark(cells, delimiter, f"Column {heading!r}")
        except UserError:
            if heading in requested:
                raise
            return {}
        numbers, is_number = normalize_numbers(cells, mark)
        return (
            dict(zip(cells.to_pylist(), numbers.to_pylist(), strict=True))
            if is_number.all()
            else {}
        )

    columns = {heading: obs[heading].tolist() for heading in headings}
    for heading, counts in label_counts.items():
        _check_rounded_ids(heading, counts, heading in requested, notes)
        numbers = map_normalized_numbers(heading)
        counts = Counter(numbers.get(cell, cell) for cell in counts.elements())
        spellings = _map_label_variants(heading, counts, hints.label_case, heading in requested)
        if merged := sorted(cell for cell, usual in spellings.items() if cell != usual):
            notes.append(
                f"In {heading!r}, merged {format_count(len(merged), 'other spelling')} of a label "
                f"into the most common one: {format_names(merged)}."
            )
        columns[heading] = [spellings.get(numbers.get(cell, cell)) for cell in columns[heading]]
    return pd.DataFrame(columns, index=obs.index, dtype=object)


def _remove_missing_labels(
    heading: str, counts: Counter[str], hints: LayoutHints, is_requested: bool, notes: list[str]
) -> Counter[str]:
    missing = find_missing_labels(counts) | (counts.keys() & hints.missing_labels)
    labels = Counter({cell: count for cell, count in counts.items() if cell not in missing})
    # A dash that is about as frequent as a class may be one, such as no treatment.
    is_categorical = 0 < len(labels) <= _MAX_CLASS_COUNT and not all(map(is_numeric_text, labels))
    has_dash = "-" in missing and "-" not in hints.missing_labels
    if has_dash and is_categorical and 2 * counts["-"] > labels.total() / len(labels):
        if is_requested:
            raise UserError(
                f"Column {heading!r} has the ambiguous value '-' (class label or missing value) in "
                f"{counts['-']:,} cells; set --missing-labels=- or --verbatim-columns {heading!r}."
            )
        labels["-"] = counts["-"]
    if missing and is_requested:
        notes.append(
            f"In {heading!r}, read {format_names(sorted(missing))} as missing; "
            "--verbatim-columns keeps such cells."
        )
    return labels


def _check_rounded_ids(
    heading: str, counts: Counter[str], is_requested: bool, notes: list[str]
) -> None:
    rounded = {cell: count for cell, count in counts.items() if _ROUNDED_INTEGER.fullmatch(cell)}
    if not rounded or 2 * len(rounded) > sum(rounded.values()):  # Measurements rarely repeat.
        return
    if is_requested:
        raise UserError(
            f"Column {heading!r} contains {format_names(rounded, 3)}, which may be identifiers "
            "rounded to scientific notation by a spreadsheet; export the column as text, or pass "
            f"--verbatim-columns {heading!r} to accept the values."
        )
    notes.append(
        f"Column {heading!r} has {format_names(rounded, 3)}, which look like long ids that a "
        "spreadsheet rounded, so that different ids may have merged."
    )


def _map_label_variants(
    heading: str, counts: Counter[str], label_case: str, is_requested: bool
) -> dict[str, str]:
    """Map each cell to the most common spelling of its label. Columns of ids are not changed."""
    groups = defaultdict(list)
    for cell in sorted(counts, key=lambda cell: (counts[cell], cell), reverse=True):
        groups[casefold_label(cell)].append(cell)
    has_few_labels = len(groups) <= _MAX_CLASS_COUNT and len(counts) < counts.total()
    is_categorical = 2 * len(groups) <= counts.total() or has_few_labels
    if is_id_header(heading) or not is_categorical:
        return {cell: cell for cell in counts}
    spellings: dict[str, str] = {}
    for cells in groups.values():
        by_case = defaultdict(list)
        for cell in cells:
            by_case[strip_label(cell)].append(cell)
        is_significant: bool | None = label_case == "keep"
        if len(by_case) > 1 and label_case == "auto":
            is_significant = _is_case_significant(cells, counts, groups.keys())
        if is_significant is None and is_requested:
            raise UserError(
                f"Column {heading!r} has the ambiguous labels {format_names(sorted(cells))}, which "
                "differ only in letter case; set --label-case to merge or keep."
            )
        for variants in [cells] if is_significant is False else by_case.values():
            spellings |= dict.fromkeys(variants, variants[0])
    return spellings


def _is_case_significant(
    cells: list[str], counts: Counter[str], column_keys: Collection[str]
) -> bool | None:
    """Decide whether spellings that differ in case are different classes; None if ambiguous."""
    if any(set(column_keys) <= codes for codes in _CASE_INSENSITIVE_CODES) and len(column_keys) > 1:
        return False
    genotypes = [match[1] for cell in cells if (match := _GENOTYPE.fullmatch(cell))]
    if any(a != b for genotype in genotypes for a, b in _ALLELE_PAIR.findall(genotype)):
        return True  # A heterozygote.
    minority_fraction = 1 - counts[cells[0]] / sum(counts[cell] for cell in cells)
    if minority_fraction < _MAX_TYPO_FRACTION:
        return False
    is_symbol = bool(genotypes) or len(cells[0]) == 1
    if len(column_keys) == 1 and (is_symbol or len(cells[0]) <= 3):  # Merging leaves one class.
        return is_symbol or None
    return None if is_symbol else False
