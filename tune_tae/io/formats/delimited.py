"""A text file or worksheet as a `RawTable`.

Column-oriented parsers take minutes and gigabytes for a table with half a million columns. Here a
block of rows is parsed as one Arrow array, at a cost that does not depend on its shape.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tune_tae.core.errors import UserError, format_names
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.io import limits
from tune_tae.io.formats.cells import DECIMAL_MARK_OPTIONS, infer_decimal_mark, parse_cells
from tune_tae.io.formats.files import WORKBOOK_SUFFIXES, open_binary_stream
from tune_tae.io.formats.gct import find_gct_annotations
from tune_tae.io.formats.records import Records, open_records
from tune_tae.io.messages import format_count
from tune_tae.io.raw_table import (
    RawTable,
    concatenate_text_cells,
    create_text_cells,
    detect_label_headers,
)

BLOCK_CHARACTERS = 2_000_000
_MAX_TEXT_CELLS = 2_000_000
# Large enough that read-ahead in a highly compressed file does not bias the row count estimate.
_VALUES_BEFORE_ESTIMATE = 50_000_000
_ParsedBlock = tuple[np.ndarray, pa.Table]


def read_delimited(
    path: Path,
    columns: Sequence[str],
    hints: LayoutHints,
    column_filter: Callable[[str], bool] | None = None,
) -> RawTable:
    """Parse a delimited text file or a worksheet.

    Parameters
    ----------
    path : Path
    columns : sequence of str
        Columns whose numbers are also kept as written.
    hints : LayoutHints
    column_filter : callable, optional
        Given a heading, returns whether to read that column. The first column is always read.

    Returns
    -------
    RawTable
    """
    verbatim_names = [*columns, *hints.list_named_columns()]
    with open_records(path, hints.worksheet, is_matrix=True) as records:
        blocks = _iterate_blocks(records)
        first_block = next(blocks, None)
        if first_block is None:
            remedy = "check that the file is complete"
            if records.geo_samples is not None:
                remedy = "pass a supplementary file as --data and this file as --samples"
            raise UserError(f"{path.name} has no data rows after its header; {remedy}.")
        parser = _BlockParser(records, verbatim_names, hints, column_filter)
        table = _concatenate_blocks(
            path, records, parser, _parse_blocks(parser, first_block, blocks)
        )
    return replace(table, declared_annotations=find_gct_annotations(records.preamble, table))


def _iterate_blocks(records: Records) -> Iterator[list[str]]:
    """Yield lists of records that are exactly as wide as the header."""
    width, block, block_size, skipped_lines = len(records.header), [], 0, []
    named_width = max((i + 1 for i, name in enumerate(records.header) if name), default=1)
    for record in records.body:
        if record.count("\t") + 1 != width or record.startswith("!series_matrix_table_end"):
            cells = record.split("\t")
            if not "".join(cells[1:]).strip() or record.startswith("#"):
                skipped_lines += [cells[0][:40]] * (not record.startswith("!"))
                unit = "lines without values"
                limits.check_limit(records.name, len(skipped_lines), limits.MAX_SKIPPED_LINES, unit)
                continue
            if len(cells) < named_width or "".join(cells[width:]).strip():
                raise UserError(
                    f"{records.name}: row {cells[0][:40]!r} has {len(cells):,} cells, expected "
                    f"{width:,} as in the header; correct the row, or download the file again if "
                    "it is truncated."
                )
            record = "\t".join((cells + [""] * width)[:width])
        block.append(record)
        block_size += len(record)
        if block_size >= BLOCK_CHARACTERS:
            yield block
            block, block_size = [], 0
    if skipped_lines:
        records.notes.append(
            f"Skipped {format_count(len(skipped_lines), 'line')} without values: "
            f"{format_names(skipped_lines)}."
        )
    if block:
        yield block


class _BlockParser:
    """Only the first call of `parse_block` changes the state, so later calls can be concurrent."""

    def __init__(
        self,
        records: Records,
        verbatim_names: Sequence[str],
        hints: LayoutHints,
        column_filter: Callable[[str], bool] | None,
    ) -> None:
        self._records, self._verbatim_names = records, verbatim_names
        self._is_selected_column = None
        self.column_names = records.header
        if column_filter is not None:
            self._is_selected_column = np.array([True, *map(column_filter, records.header[1:])])
            self.column_names = [
                records.header[i] for i in np.flatnonzero(self._is_selected_column)
            ]
        self._is_verbatim_column = detect_label_headers(self.column_names, verbatim_names)
        self._is_verbatim_column[0] = True
        self._mark = DECIMAL_MARK_OPTIONS[hints.decimal_mark]
        self.may_be_long = False

    def parse_block(self, block: list[str], first_row: int) -> _ParsedBlock:
        shape = (len(block), len(self.column_names))
        cells = pc.split_pattern(pa.array(block, pa.string()), "\t").flatten()
        if self._is_selected_column is not None:
            cells = cells.filter(np.tile(self._is_selected_column, shape[0]))
        row_names = cells[:: shape[1]].dictionary_encode()
        is_label = detect_label_headers(row_names.dictionary.to_pylist(), self._verbatim_names)
        is_verbatim = is_label[row_names.indices.to_numpy(), None] | self._is_verbatim_column
        if self._mark is None:
            data_cells = cells.filter(~is_verbatim.ravel())
            self._mark = infer_decimal_mark(data_cells, self._records.delimiter, self._records.name)
        values, is_text = parse_cells(cells, self._mark, is_verbatim.ravel())
        is_text = is_text.reshape(shape)
        if (is_text & ~is_verbatim).any():
            # In a block of one or two rows, a row of labels would make every column a text column.
            data_rows = is_text[is_text.mean(axis=1) < 0.9]
            is_text_column = 2 * data_rows.sum(axis=0) > len(data_rows)
            is_verbatim |= is_text | is_text_column
            if first_row == 0:
                self._is_verbatim_column |= is_text_column
        if first_row == 0:
            is_narrow = shape[1] <= limits.MAX_LONG_TABLE_COLUMNS
            self.may_be_long = is_narrow and 2 <= self._is_verbatim_column.sum() < shape[1]
        index = np.flatnonzero(is_verbatim)
        rows, columns = np.divmod(index, shape[1])
        text_cells = create_text_cells(
            rows + first_row, columns, cells.take(index), is_text[rows, columns]
        )
        return values.reshape(shape), text_cells


def _parse_blocks(
    parser: _BlockParser, first_block: list[str], other_blocks: Iterator[list[str]]
) -> Iterator[_ParsedBlock]:
    """Parse blocks in order while later ones are decompressed. Two threads keep up with gzip."""
    yield parser.parse_block(first_block, 0)
    row_count = len(first_block)
    with ThreadPoolExecutor(2) as pool:
        pending: deque[Future[_ParsedBlock]] = deque()
        for block in other_blocks:
            pending.append(pool.submit(parser.parse_block, block, row_count))
            row_count += len(block)
            if len(pending) > 2:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _concatenate_blocks(
    path: Path, records: Records, parser: _BlockParser, blocks: Iterator[_ParsedBlock]
) -> RawTable:
    # A bytearray grows in place, whereas concatenating the blocks would double the peak memory.
    buffer, text_chunks, row_count, text_count = bytearray(), [], 0, 0
    width = len(parser.column_names)
    for values, text_cells in blocks:
        buffer += values.data
        text_chunks.append(text_cells)
        row_count += len(values)
        limits.check_table_size(records.name, row_count, width, parser.may_be_long)
        if row_count * width >= _VALUES_BEFORE_ESTIMATE > (row_count - len(values)) * width:
            _check_line_count(path, row_count / records.get_progress(), width, parser.may_be_long)
        text_count += pc.sum(text_cells["is_text"], min_count=0).as_py()
        if not parser.may_be_long and text_count > max(_MAX_TEXT_CELLS, 0.8 * row_count * width):
            raise UserError(
                f"{records.name} contains mostly non-numeric values, such as "
                f"{text_cells['text'][-1].as_py()[:40]!r}; expected a numeric matrix as --data."
            )
    return RawTable(
        records.name,
        parser.column_names,
        np.frombuffer(buffer, np.float32).reshape(row_count, -1),
        concatenate_text_cells(text_chunks),
        obs=records.geo_samples,
        notes=records.notes,
    )


def _check_line_count(path: Path, estimate: float, column_count: int, may_be_long: bool) -> None:
    """Count the lines of a file whose estimated row count is near the limit, before parsing it."""
    limit = limits.compute_max_row_count(column_count, may_be_long)
    if estimate < limit / 2 or path.suffix.lower() in WORKBOOK_SUFFIXES:
        return
    with open_binary_stream(path) as (reader, _):
        line_count = 0
        while line_count <= limit and (chunk := reader.read(1 << 20)):
            line_count += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
    limits.check_table_size(path.name, line_count, column_count, may_be_long)
