"""The cells of a matrix file, before it is known which are samples and which are features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tune_tae.core.conversion import format_cell
from tune_tae.io.headings import is_label_header, normalize_header

_TEXT_CELL_SCHEMA = pa.schema(
    {
        "row": pa.int32(),
        "column": pa.int32(),
        "text": pa.dictionary(pa.int32(), pa.string()),
        "is_text": pa.bool_(),
    }
)


def create_text_cells(
    rows: np.ndarray, columns: np.ndarray, cells: pa.Array, is_text: np.ndarray
) -> pa.Table:
    """Return one chunk of `RawTable.text_cells` from four arrays of equal length."""
    text = pc.utf8_trim_whitespace(cells).dictionary_encode()
    return pa.table(
        [rows.astype(np.int32), columns.astype(np.int32), text, is_text], _TEXT_CELL_SCHEMA.names
    )


def concatenate_text_cells(chunks: Sequence[pa.Table] = ()) -> pd.DataFrame:
    """Join the chunks of `create_text_cells`."""
    return pa.concat_tables(chunks or [_TEXT_CELL_SCHEMA.empty_table()]).to_pandas()


def detect_label_headers(names: Iterable[str], requested_columns: Iterable[str]) -> np.ndarray:
    """Return for each name whether its numbers may be ids or labels, to be kept as written."""
    requested = {normalize_header(name) for name in requested_columns}
    is_label = [
        is_label_header(name) or (bool(requested) and normalize_header(name) in requested)
        for name in names
    ]
    return np.array(is_label, bool)


@dataclass(frozen=True, eq=False)
class RawTable:
    """A parsed table whose layout is unknown.

    Attributes
    ----------
    name : str
        The name of the source, for messages.
    column_names : list of str
    values : ndarray of shape (n_rows, n_columns)
        float32, with NaN wherever a cell contains no number.
    text_cells : DataFrame
        The cells that are kept as written: ``row``, ``column``, ``text`` (categorical) and
        ``is_text`` (neither a number nor missing). These are all non-numeric cells, and the
        numbers that may be ids or labels, such as a site ``05``.
    row_names : list of str
        Empty unless the format itself names the rows.
    obs : DataFrame or None
        Sample annotations that the file contains apart from the table, indexed by sample id.
    declared_annotations : frozenset of str
        The rows and columns that the format declares not to be data.
    notes : list of str
    """

    name: str
    column_names: list[str]
    values: np.ndarray
    text_cells: pd.DataFrame = field(default_factory=concatenate_text_cells)
    row_names: list[str] = field(default_factory=list)
    obs: pd.DataFrame | None = None
    declared_annotations: frozenset[str] = frozenset()
    notes: list[str] = field(default_factory=list)

    def factorize_column(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's code, and the column's distinct strings in order of appearance."""
        cells = self.text_cells[self.text_cells["column"].to_numpy() == column]
        strings = cells["text"].cat.categories.to_numpy(object)
        codes = np.full(len(self.values), -1)
        codes[cells["row"]] = cells["text"].cat.codes
        is_number = (codes < 0) & ~np.isnan(self.values[:, column])
        numbers, number_codes = np.unique(self.values[is_number, column], return_inverse=True)
        codes[is_number] = len(strings) + number_codes
        strings = np.concatenate([strings, np.array([*map(format_cell, numbers), ""], object)])
        codes, used_codes = pd.factorize(codes)
        merged_codes, distinct_strings = pd.factorize(strings[used_codes])
        return merged_codes[codes], distinct_strings

    def get_column_text(self, column: int) -> list[str]:
        """Return the cells of one column as strings."""
        codes, strings = self.factorize_column(column)
        return strings[codes].tolist()

    def transpose(self) -> "RawTable":
        """Return the table with rows and columns exchanged, sharing its values."""
        return replace(
            self,
            row_names=self.column_names,
            column_names=self.row_names,
            values=self.values.T,
            text_cells=self.text_cells.rename(columns={"row": "column", "column": "row"}),
        )

    def detect_text_columns(self) -> np.ndarray:
        """Return for each column whether it contains more text than numbers."""
        text_counts = self.text_cells["column"][self.text_cells["is_text"]].value_counts()
        is_text = np.zeros(len(self.column_names), bool)
        for column, count in text_counts.items():
            # Scanning a whole column is slow, and its first rows usually decide.
            parts = self.values[: 4 * count, column], self.values[:, column]
            is_text[column] = all(count > np.count_nonzero(~np.isnan(part)) for part in parts)
        return is_text

    def detect_text_rows(self, is_data_column: np.ndarray) -> np.ndarray:
        """Return for each row whether the data columns contain text and no number."""
        cells = self.text_cells
        counts = cells["row"][cells["is_text"] & is_data_column[cells["column"]]].value_counts()
        is_text = np.zeros(len(self.values), bool)
        for row in counts.index[counts > 1]:
            is_text[row] = np.isnan(self.values[row, is_data_column]).all()
        return is_text
