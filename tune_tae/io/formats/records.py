"""A text file or worksheet as a header and records.

A record is one string with tabs between its cells and no quoting, so that a row of half a million
numbers never becomes half a million Python objects.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pandas as pd

from tune_tae.core.errors import UserError
from tune_tae.io.formats.files import (
    WORKBOOK_SUFFIXES,
    is_content_line,
    open_text_lines,
    translate_read_errors,
)
from tune_tae.io.formats.geo import split_series_matrix
from tune_tae.io.formats.header import split_preamble_and_header
from tune_tae.io.formats.workbook import read_worksheet
from tune_tae.io.limits import MAX_METADATA_CHARACTERS, check_metadata_size, check_table_size

_NON_BLANK = re.compile(r"\S")
_QUOTED_CELL = re.compile(r'(?<![^\n\t,;| ])(?:"[^"]*")+')
_HEAD_LINE_COUNT = 50


@dataclass
class Records:
    """An open table.

    Attributes
    ----------
    name : str
    preamble : list of list of str
        The rows above the header.
    header : list of str
    body : iterator of str
        The records below the header.
    delimiter : str
        The delimiter in the file.
    get_progress : callable
        Returns the fraction of the file that has been read.
    geo_samples : DataFrame or None
        The sample annotations of a GEO series matrix.
    notes : list of str
    """

    name: str
    preamble: list[list[str]]
    header: list[str]
    body: Iterator[str]
    delimiter: str
    get_progress: Callable[[], float]
    geo_samples: pd.DataFrame | None
    notes: list[str]


@contextmanager
def open_records(path: Path, worksheet: str | None, *, is_matrix: bool) -> Iterator[Records]:
    """Open a text file or a worksheet, which is the matrix or else a table of metadata."""
    with _open_line_iterator(path, worksheet, is_matrix) as (lines, get_progress, notes):
        geo_samples, lines = split_series_matrix(path.name, lines, is_matrix=is_matrix)
        if geo_samples is not None and not is_matrix:
            yield Records(path.name, [], [], iter([]), "\t", get_progress, geo_samples, notes)
            return
        delimiter, rows = _convert_lines_to_records(path, lines, allow_spaces=True)
        rows = filter(_NON_BLANK.search, rows)
        head = _read_leading_lines(rows)
        if not head:
            raise UserError(
                f"{path.name} is empty, expected a header and data rows; export or download it "
                "again."
            )
        check_table_size(path.name, 1, max(row.count("\t") for row in head) + 1)
        preamble, header = split_preamble_and_header([_split_record(row) for row in head])
        body = chain(head[len(preamble) + 1 :], rows)
        yield Records(
            path.name, preamble, header, body, delimiter, get_progress, geo_samples, notes
        )


def read_headerless_rows(path: Path) -> list[list[str]]:
    """Read the cells of all rows but comments. Spaces do not separate cells."""
    with _open_line_iterator(path, None, is_matrix=False) as (lines, _, _):
        _, records = _convert_lines_to_records(path, lines, allow_spaces=False)
        return split_records(path.name, filter(is_content_line, records))


def split_records(name: str, records: Iterable[str]) -> list[list[str]]:
    """Split the records of a metadata file into cells, within the limits of such files."""
    rows, cell_count = [], 0
    for row_count, record in enumerate(records, 1):
        cell_count += record.count("\t") + 1
        check_metadata_size(name, row_count, cell_count)
        rows.append(_split_record(record))
    return rows


def _split_record(record: str) -> list[str]:
    return [cell.strip() for cell in record.split("\t")]


@contextmanager
def _open_line_iterator(
    path: Path, worksheet: str | None, is_matrix: bool
) -> Iterator[tuple[Iterator[str], Callable[[], float], list[str]]]:
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        rows, notes = read_worksheet(path, worksheet, is_matrix=is_matrix)
        yield map(_join_cells, rows), lambda: 1.0, notes
        return
    with (
        open_text_lines(path, None if is_matrix else MAX_METADATA_CHARACTERS) as (
            lines,
            get_progress,
        ),
        translate_read_errors(path, csv.Error),
    ):
        yield lines, get_progress, []


def _convert_lines_to_records(
    path: Path, lines: Iterator[str], *, allow_spaces: bool
) -> tuple[str, Iterator[str]]:
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return "\t", lines
    head = _read_leading_lines(lines)
    delimiter = _infer_delimiter(head, allow_spaces)
    return delimiter, _remove_quoting(chain(head, lines), delimiter)


def _read_leading_lines(lines: Iterable[str]) -> list[str]:
    """Read enough lines to infer the delimiter and header; fewer if they are very long."""
    head, line_count, character_count = [], 0, 0
    for line in lines:
        head.append(line)
        if is_content_line(line):
            line_count, character_count = line_count + 1, character_count + len(line)
            is_large = character_count > 500_000 and len(line) > 5_000_000 // line_count**2
            if line_count >= _HEAD_LINE_COUNT or is_large:
                break
    return head


def _infer_delimiter(head: list[str], allow_spaces: bool) -> str:
    """Find the delimiter that splits the most lines into the same number of cells."""
    # Quoted cells may contain delimiters and line breaks.
    text = _QUOTED_CELL.sub("x", "".join(line for line in head if not re.match('"?[#!]', line)))
    lines = [line.strip(" ") for line in text.split("\n") if is_content_line(line)]

    def count_consistent_lines(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in lines if delimiter in line)
        return max(counts.values()) if 2 * counts.total() >= len(lines) > 0 else 0

    if count_consistent_lines("\t"):
        return "\t"
    best = max(";,|", key=count_consistent_lines)
    if count_consistent_lines(best):
        return best
    return " " if allow_spaces and count_consistent_lines(" ") else "\t"


def _remove_quoting(lines: Iterator[str], delimiter: str) -> Iterator[str]:
    for line in lines:
        line = line.strip(" \n" if delimiter == " " else "\n")
        if '"' not in line:
            yield _replace_delimiter(line, delimiter)
            continue
        # The csv module is slow, so it gets only the cells up to the last quote.
        end = line.find(delimiter, line.rfind('"'))
        if end < 0 or line.count('"') % 2:
            end = len(line)
        quoted_lines = chain([line[:end] + "\n"], _iterate_continuation_lines(lines, line))
        cells = next(csv.reader(quoted_lines, delimiter=delimiter, skipinitialspace=True))
        yield _join_cells(cells) + _replace_delimiter(line[end:], delimiter)


def _iterate_continuation_lines(lines: Iterator[str], first_line: str) -> Iterator[str]:
    for line in lines:  # noqa: UP028 - `yield from` would close the file with this generator
        yield line
    raise csv.Error(f"unterminated quote in the row that starts with {first_line[:30]!r}")


def _replace_delimiter(text: str, delimiter: str) -> str:
    if delimiter == " ":
        return re.sub(r"[ \t]+", "\t", text)
    return text if delimiter == "\t" else text.replace("\t", " ").replace(delimiter, "\t")


def _join_cells(cells: Iterable[str]) -> str:
    return "\t".join(cell.replace("\t", " ").replace("\n", " ") for cell in cells)
