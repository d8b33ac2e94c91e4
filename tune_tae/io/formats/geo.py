"""The metadata lines and the end marker of a GEO series matrix."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice

import pandas as pd

from tune_tae.core.errors import UserError

_METADATA_LINE = re.compile(r'"?(!(?:Series|Sample)_\w+)"?([\t,;])')
_TABLE_BEGIN, _TABLE_END = "!series_matrix_table_begin", "!series_matrix_table_end"
_ACCESSION_TAG, _CHARACTERISTICS_TAG = "!Sample_geo_accession", "!Sample_characteristics"
_MATRIX_COLUMNS = {"!Sample_title": "title", "!Sample_source_name_ch1": "source"}
# Submitters often use the column names of their count matrix as the description.
_SHEET_COLUMNS = _MATRIX_COLUMNS | {"!Sample_description": "description"}
_MAX_LEADING_LINES = 5


def split_series_matrix(
    name: str, lines: Iterator[str], *, is_matrix: bool
) -> tuple[pd.DataFrame | None, Iterator[str]]:
    """Separate the metadata of a GEO series matrix from its table.

    Parameters
    ----------
    name : str
        The file name, for messages.
    lines : iterator of str
        The lines of any text file.
    is_matrix : bool
        Whether the table is needed, so that a file without one is truncated.

    Returns
    -------
    samples : DataFrame or None
        The annotations by accession, or None for a file without GEO sample metadata.
    lines : iterator of str
        The remaining lines. It raises `UserError` if the table has no end marker.
    """
    leading_lines = []
    for line in islice(lines, _MAX_LEADING_LINES):
        leading_lines.append(line)
        if match := _METADATA_LINE.match(line):
            break
    else:
        return None, chain(leading_lines, lines)
    rows, next_line = _read_metadata(chain([line], lines), match[2])
    if next_line is None:
        if is_matrix or not rows or len(rows[-1]) < len(rows[0]):
            raise _create_truncation_error(name)
    elif next_line.lstrip('"').startswith(_TABLE_BEGIN):
        lines = _iterate_table_lines(name, lines)
    else:
        lines = chain([next_line], lines)
    return _tabulate_samples(rows, _MATRIX_COLUMNS if is_matrix else _SHEET_COLUMNS), lines


def _read_metadata(lines: Iterator[str], delimiter: str) -> tuple[list[list[str]], str | None]:
    """Return the cells of the sample lines, and the first line after the metadata.

    GEO does not escape quotes or line breaks within a cell.
    """
    entries: list[list[str]] = []
    next_line, quote_count, delimiter_count, sample_count = None, 0, 0, 0
    for line in lines:
        start = line[:30].lstrip('"')
        if start.startswith((_TABLE_BEGIN, "ID_REF")):
            next_line = line
            break
        is_complete = delimiter_count >= sample_count and not quote_count % 2
        if start.startswith("!"):
            entries.append([])
            quote_count = delimiter_count = 0
        elif is_complete and delimiter in line and line.strip(f"{delimiter}\n"):
            next_line = line
            break
        entries[-1].append(line.rstrip("\n"))
        quote_count += line.count('"')
        delimiter_count += line.count(delimiter)
        if start.startswith(_ACCESSION_TAG):
            sample_count = delimiter_count
    sample_lines = (" ".join(parts) for parts in entries if "!Sample_" in parts[0][:9])
    rows = (
        line.split("\t") if delimiter == "\t" else next(csv.reader([line], delimiter=delimiter))
        for line in sample_lines
    )
    return [[_remove_quotes(cell) for cell in row] for row in rows], next_line


def _remove_quotes(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _iterate_table_lines(name: str, lines: Iterator[str]) -> Iterator[str]:
    # Reading one line ahead reports the truncation before the incomplete last row.
    previous_line = ""
    for line in lines:
        yield previous_line
        if line[:30].lstrip('"').startswith(_TABLE_END):
            return
        previous_line = line
    raise _create_truncation_error(name)


def _create_truncation_error(name: str) -> UserError:
    return UserError(
        f"{name} is truncated: the end marker {_TABLE_END} is missing; download the file again, or "
        "append the marker if the table is complete."
    )


def _tabulate_samples(rows: list[list[str]], headings: dict[str, str]) -> pd.DataFrame | None:
    accessions = next((list(filter(None, row[1:])) for row in rows if row[0] == _ACCESSION_TAG), [])
    if not accessions:
        return None
    # The values of each key, by sample. If a key is missing, the later cells are shifted up.
    values: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    characteristics = (row for row in rows if row[0].startswith(_CHARACTERISTICS_TAG))
    for number, (tag, *cells) in enumerate(characteristics, 1):
        channel = "" if tag.endswith("ch1") else " ch2"
        for accession, cell in zip(accessions, cells, strict=False):
            key, colon, value = cell.partition(":")
            if colon:
                values[key.strip() + channel][accession].append(value.strip())
            elif cell:
                values[f"characteristic {number}"][accession].append(cell)
    characteristic_keys = set(values)
    for tag, heading in headings.items():
        for _, *cells in (row for row in rows if row[0] == tag):
            for accession, cell in zip(accessions, cells, strict=False):
                if heading not in characteristic_keys:
                    values[heading][accession].append(cell)
    columns = {
        key if number == 1 else f"{key} {number}": column
        for key, values_by_sample in values.items()
        for number, column in enumerate(_split_repeated_keys(values_by_sample), 1)
    }
    return pd.DataFrame(columns, index=list(dict.fromkeys(accessions)), dtype=object)


def _split_repeated_keys(values_by_sample: dict[str, list[str]]) -> list[dict[str, str]]:
    """Return one column for each occurrence of a key within a sample."""
    count = max(map(len, values_by_sample.values()))
    complete = [values for values in values_by_sample.values() if len(values) == count]
    known_values = [set(column) for column in zip(*complete, strict=True)]
    columns: list[dict[str, str]] = [{} for _ in range(count)]
    for accession, values in values_by_sample.items():
        start = 0
        for i, value in enumerate(values):
            # Where occurrences are missing, a value joins the first column that already has it.
            feasible = range(start, count - len(values) + i + 1)
            column = next((j for j in feasible if value in known_values[j]), start)
            columns[column][accession] = value
            start = column + 1
    return columns
