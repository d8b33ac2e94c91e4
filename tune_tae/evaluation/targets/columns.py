"""Sample sheet columns as text and as numbers."""

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError, format_names

_THOUSANDS_PATTERN = r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?"


def get_text_cells(column: pd.Series) -> pd.Series:
    """Return the cells of `column` that are not missing, as text, indexed by row number."""
    return column.reset_index(drop=True).dropna().astype(str).astype(object)


def get_numeric_mask(cells: pd.Series) -> pd.Series:
    """Return which text cells are finite numbers, with commas and a percent sign allowed."""
    digits = cells.str.replace(",", "").str.rstrip("% ")
    return np.isfinite(pd.to_numeric(digits, errors="coerce").astype(float))


def parse_numbers(column: pd.Series, option: str) -> np.ndarray:
    """Parse a column of numbers as spreadsheets write them.

    Parameters
    ----------
    column : Series of shape (n_samples,)
    option : str
        The command-line option to name in an error message.

    Returns
    -------
    ndarray of shape (n_samples,)
        NaN where a cell is missing.

    Raises
    ------
    UserError
        If a cell is no finite number, or the meaning of a comma or a percent sign is ambiguous.
    """
    original = get_text_cells(column)
    cells, prefix = original, f"{option}: the column {str(column.name)!r}"
    if cells.str.endswith("%").all():
        cells = cells.str.rstrip("% ")
    with_comma = cells[cells.str.contains(",")]
    if len(with_comma):
        is_grouped = with_comma.str.fullmatch(_THOUSANDS_PATTERN).all()
        has_point = cells.str.contains(".", regex=False).any()
        if is_grouped != has_point and get_numeric_mask(with_comma).all():
            raise UserError(
                f"{prefix} contains {format_names(with_comma.unique(), 3)}, where the comma could "
                "be a decimal or a thousands separator; use a decimal point and no thousands "
                "separator"
            )
        cells = cells.str.replace(",", "" if is_grouped else ".")
    parsed = pd.to_numeric(cells, errors="coerce").astype(float)
    if len(invalid := original[~np.isfinite(parsed)]):
        raise UserError(
            f"{prefix} contains {format_names(invalid.unique(), 4)}, expected numbers; correct or "
            "clear these cells"
        )
    return parsed.reindex(range(len(column))).to_numpy()
