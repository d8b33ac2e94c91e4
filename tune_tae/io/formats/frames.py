"""A DataFrame or Parquet file as a `RawTable`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tune_tae.core.conversion import format_cell
from tune_tae.core.errors import UserError, format_names
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.io.formats.cells import DECIMAL_MARK_OPTIONS, parse_cells
from tune_tae.io.formats.files import translate_read_errors
from tune_tae.io.limits import MAX_LONG_TABLE_COLUMNS, check_table_size
from tune_tae.io.raw_table import (
    RawTable,
    concatenate_text_cells,
    create_text_cells,
    detect_label_headers,
)

# The cost of each read from a Parquet file grows with the file's width, so their number is fixed.
_PARQUET_READ_COUNT = 24
# The default limits reject the footer of a very wide file.
_THRIFT_LIMITS = {"thrift_string_size_limit": 2**31 - 1, "thrift_container_size_limit": 2**31 - 1}


def convert_dataframe(frame: pd.DataFrame, columns: Sequence[str], hints: LayoutHints) -> RawTable:
    """Copy a DataFrame, with its index first. The numbers of `columns` are kept as written."""
    name, index = "The DataFrame", convert_index_to_columns(frame)
    names = [format_cell(heading) for heading in [*index.columns, *frame.columns]]
    id_count = sum(dtype.kind != "f" for dtype in [*index.dtypes, *frame.dtypes])
    check_table_size(name, len(frame), len(names), may_be_long=id_count >= 2)
    return _assemble_table(name, names, len(frame), [index, frame], columns, hints)


def convert_index_to_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the index levels as columns, with the headings that a text file would have."""
    names = [name or "" for name in frame.index.names]
    return frame.index.to_frame(index=False, name=range(len(names))).set_axis(names, axis=1)


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    """Open a Parquet file of any width, converting read errors to `UserError`."""
    with (
        translate_read_errors(path, pa.ArrowException),
        pq.ParquetFile(path, pre_buffer=False, **_THRIFT_LIMITS) as file,
    ):
        yield file


def read_parquet(path: Path, columns: Sequence[str], hints: LayoutHints) -> RawTable:
    """Read a Parquet file, with its index first. The numbers of `columns` are kept as written."""
    with open_parquet(path) as file:
        row_count, column_count = file.metadata.num_rows, file.metadata.num_columns
        may_be_long = column_count <= MAX_LONG_TABLE_COLUMNS and (
            sum(not pa.types.is_floating(each) for each in file.schema_arrow.types) >= 2
        )
        check_table_size(path.name, row_count, column_count, may_be_long)
        fields = file.schema_arrow.names
        if len(fields) != column_count:
            nested_names = [f.name for f in file.schema_arrow if pa.types.is_nested(f.type)]
            raise UserError(
                f"{path.name} has the nested columns {format_names(nested_names)}, expected scalar "
                "columns; flatten or remove them."
            )
        index_fields = _read_index_fields(file)
        # pandas stores the index last.
        order = sorted(range(column_count), key=lambda column: fields[column] not in index_fields)
        names = ["" if fields[i].startswith("__index_level_") else fields[i].strip() for i in order]
        step = max(column_count // _PARQUET_READ_COUNT, 1)
        parts = (
            file.reader.read_all(order[start : start + step], use_threads=False)
            .replace_schema_metadata()
            .to_pandas()
            for start in range(0, column_count, step)
        )
        return _assemble_table(path.name, names, row_count, parts, columns, hints)


def _read_index_fields(file: pq.ParquetFile) -> list[object]:
    """Decode only this key of the pandas metadata; the rest describes every column."""
    metadata = (file.metadata.metadata or {}).get(b"pandas", b"").decode()
    _, key, remainder = metadata.partition('"index_columns":')
    return json.JSONDecoder().raw_decode(remainder.lstrip())[0] if key else []


def _assemble_table(
    name: str,
    names: list[str],
    row_count: int,
    parts: Iterable[pd.DataFrame],
    requested_columns: Sequence[str],
    hints: LayoutHints,
) -> RawTable:
    """Fill a table from frames that contain its columns from left to right."""
    if not row_count or not names:
        raise UserError(f"{name} has no data rows or no columns; expected a non-empty matrix.")
    values = np.empty((row_count, len(names)), np.float32, order="F")
    is_verbatim = detect_label_headers(names, [*requested_columns, *hints.list_named_columns()])
    is_verbatim[0] = True
    text_chunks, start = [], 0
    for part in parts:
        columns = np.arange(start, start + part.shape[1])
        start += part.shape[1]
        has_numeric_type = np.array([dtype.kind in "fiu" for dtype in part.dtypes], bool)
        is_numeric = has_numeric_type & ~is_verbatim[columns]
        block = part if is_numeric.all() else part.iloc[:, is_numeric]
        with np.errstate(over="ignore"):  # Overflow produces infinities, which are rejected later.
            values[:, columns[is_numeric]] = block.to_numpy(np.float32, na_value=np.nan)
        for i in np.flatnonzero(~is_numeric):
            codes, strings = _factorize_cells(part.iloc[:, i])
            mark = None if has_numeric_type[i] else DECIMAL_MARK_OPTIONS[hints.decimal_mark]
            numbers, is_text = (each[codes] for each in parse_cells(strings, mark or "."))
            values[:, columns[i]] = numbers
            rows = np.flatnonzero(is_text | is_verbatim[columns[i]] | (is_text.mean() > 0.5))
            cells, column_index = strings.take(codes[rows]), np.full_like(rows, columns[i])
            text_chunks.append(create_text_cells(rows, column_index, cells, is_text[rows]))
    return RawTable(name, names, values, concatenate_text_cells(text_chunks))


def _factorize_cells(column: pd.Series) -> tuple[np.ndarray, pa.Array]:
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        column = column.map(format_cell)  # Mixed cells may be unhashable.
    codes, distinct_cells = column.array.factorize(use_na_sentinel=False)
    return codes, pa.array(map(format_cell, distinct_cells), pa.string())
