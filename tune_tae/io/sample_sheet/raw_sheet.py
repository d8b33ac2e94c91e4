"""A sample sheet as columns of strings, before its id column is known."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from tune_tae.core.conversion import format_cell
from tune_tae.core.errors import UserError
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.io.formats.files import (
    PARQUET_SUFFIXES,
    Source,
    get_format_suffix,
    resolve_input_path,
)
from tune_tae.io.formats.frames import convert_index_to_columns, open_parquet
from tune_tae.io.formats.gct import read_cls
from tune_tae.io.formats.records import open_records, split_records
from tune_tae.io.headings import is_id_header
from tune_tae.io.limits import check_metadata_size
from tune_tae.io.missing_values import is_numeric_text

_MAX_ROWS_PER_SAMPLE = 100


@dataclass(frozen=True)
class RawSheet:
    """A parsed sample sheet.

    Attributes
    ----------
    name : str
        The name of the source, for messages.
    header : list of str
    columns : list of list of str
        One list of cells per heading.
    is_positional : bool
        Whether the sheet has no ids and follows the sample order of the matrix.
    delimiter : str
    notes : list of str
    """

    name: str
    header: list[str]
    columns: list[list[str]]
    is_positional: bool = False
    delimiter: str = "\t"
    notes: list[str] = field(default_factory=list)

    def find_id_candidates(self) -> list[int]:
        """Return the columns that could contain sample ids, those with an id heading first."""
        if self.is_positional or not self.columns:
            return []
        with_heading = [i for i, heading in enumerate(self.header) if is_id_header(heading)]
        varied = [i for i, cells in enumerate(self.columns) if _is_candidate_id_column(cells)]
        return list(dict.fromkeys([*with_heading, 0, *varied]))

    def collect_candidate_ids(self) -> set[str]:
        """Return the cells of all columns that could contain sample ids."""
        return {cell for column in self.find_id_candidates() for cell in self.columns[column]}


def _is_candidate_id_column(cells: list[str]) -> bool:
    distinct = set(cells)
    if 2 * len(distinct) > len(cells):
        return True
    # A sheet may have several rows per sample, but repeated numbers are measurements or codes.
    is_varied = len(distinct) >= max(3, len(cells) / _MAX_ROWS_PER_SAMPLE)
    return is_varied and 2 * sum(map(is_numeric_text, distinct)) < len(distinct)


def is_row_number_sequence(cells: Sequence[str]) -> bool:
    """Return whether the cells count the rows in order, from 0 or 1."""
    return any(all(cell == str(i) for i, cell in enumerate(cells, start)) for start in (0, 1))


def load_raw_sample_sheet(source: Source, hints: LayoutHints | None = None) -> RawSheet:
    """Parse a sample sheet.

    Parameters
    ----------
    source : str, Path or DataFrame
        Delimited text, a workbook, a Parquet file, a CLS file or a GEO series matrix.
    hints : LayoutHints, optional

    Returns
    -------
    RawSheet
    """
    hints = hints or LayoutHints()
    if isinstance(source, pd.DataFrame):
        return convert_sample_sheet_frame("The sample sheet", source)
    path = resolve_input_path(source)
    if get_format_suffix(path) in PARQUET_SUFFIXES:
        with open_parquet(path) as file:
            row_count = file.metadata.num_rows
            check_metadata_size(path.name, row_count, row_count * file.metadata.num_columns)
            return convert_sample_sheet_frame(path.name, file.read().to_pandas())
    if get_format_suffix(path) == ".cls":
        return RawSheet(path.name, ["class"], [read_cls(path, hints.cls_order)], is_positional=True)
    with open_records(path, hints.sheet_worksheet, is_matrix=False) as records:
        if records.geo_samples is not None:
            return convert_sample_sheet_frame(
                path.name, records.geo_samples.rename_axis("geo_accession")
            )
        rows = [row for row in split_records(path.name, records.body) if any(row)]
    width = len(records.header)
    check_metadata_size(path.name, len(rows), len(rows) * width)
    for row in rows:
        if any(row[width:]):
            raise UserError(
                f"{path.name}: row {row[0][:40]!r} has {len(row)} cells, expected {width} as in "
                "the header; quote cells that contain the delimiter, or add the missing column "
                "name."
            )
    columns = [[row[i] if i < len(row) else "" for row in rows] for i in range(width)]
    return RawSheet(
        path.name, records.header, columns, delimiter=records.delimiter, notes=records.notes
    )


def convert_sample_sheet_frame(name: str, frame: pd.DataFrame) -> RawSheet:
    """Convert a DataFrame; its index becomes the first columns unless it is an unnamed range."""
    items = list(frame.items())
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
        items = [*convert_index_to_columns(frame).items(), *items]
    columns = [[format_cell(cell) for cell in column.array] for _, column in items]
    return RawSheet(name, [format_cell(heading) for heading, _ in items], columns)


def map_headers_to_columns(
    header: Sequence[str], columns: Sequence[list[str]]
) -> dict[str, list[str]]:
    """Key columns by heading. Unnamed ones are dropped; different ones of one name are numbered."""
    variants: dict[str, list[list[str]]] = {}
    for heading, cells in zip(header, columns, strict=True):
        if heading and cells not in variants.setdefault(heading, []):
            variants[heading].append(cells)
    return {
        heading if len(each) == 1 else f"{heading} {number}": cells
        for heading, each in variants.items()
        for number, cells in enumerate(each, 1)
    }
