"""Writing of output tables, with cells escaped so that no spreadsheet evaluates them."""

import gzip
import re
from pathlib import Path

import pandas as pd

from tune_tae.core.storage import write_file_atomically

# A lone sign (a receptor status) and a plain number are not formulas.
_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[+-](?![\d.]*$)")


def escape_formula(cell: object) -> object:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate as a formula.

    >>> escape_formula("=SUM(1)"), escape_formula("-1.5"), escape_formula("ER+")
    ("'=SUM(1)", '-1.5', 'ER+')
    """
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def format_delimited_table(table: pd.DataFrame, separator: str) -> str:
    """Return `table` as delimited text without its index, with formulas escaped."""
    escaped = table.copy(deep=False)
    for index, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = table.iloc[:, index]
            escaped.isetitem(
                index, pd.Series(map(escape_formula, cells), cells.index, dtype=object)
            )
    escaped.columns = [escape_formula(name) for name in table.columns]
    return escaped.to_csv(sep=separator, index=False, lineterminator="\n")


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a table atomically, without its index.

    Parameters
    ----------
    path : Path
        The suffix selects Parquet, CSV or otherwise TSV; a final ``.gz`` compresses text.
    table : DataFrame
    """
    name = path.name.lower()
    if name.endswith(".parquet"):
        content = table.to_parquet(index=False)
    else:
        separator = "," if name.endswith((".csv", ".csv.gz")) else "\t"
        content = format_delimited_table(table, separator).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file_atomically(
        path.resolve(), gzip.compress(content) if name.endswith(".gz") else content
    )
