"""A titled table with formatted cells, shared by the terminal, Markdown and the page."""

from dataclasses import dataclass

import pandas as pd

_COLUMN_TITLES = {
    "latent_dim": "dim",
    "learning_rate": "learn. rate",
    "supervised_dims": "superv. dims",
    "pca_skip": "skip",
    "balanced_accuracy": "bal. acc.",
    "plain_accuracy": "plain acc.",
    "last_plain_accuracy": "at last epoch",
    "neighbor_recall": "nbr. recall",
    "distance_correlation": "dist. corr.",
    "reconstruction_r2": "recon. R²",
    "r2": "R²",
    "c_index": "C-index",
    "auc": "AUC",
    "f1": "F1",
}
_SIGNIFICANT_DIGIT_COLUMNS = {
    *("multiplier", "learning_rate", "weight_decay", "kappa", "epsilon", "topo_weight"),
    *("p", "q", "compactness_p", "separation_p", "sinkhorn_error"),
}


@dataclass(frozen=True)
class Table:
    """A formatted table. The field names are stored keys of a report section.

    Attributes
    ----------
    title : str
    header : list of str of length column_count
    rows : list of list of str, of shape (row_count, column_count)
    numeric : list of bool of length column_count
        Whether each column is right-aligned.
    footnote : str
        One note a line.
    """

    title: str
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    footnote: str = ""


def create_table(title: str, data: pd.DataFrame, footnote: str = "") -> Table:
    """Format the column names and cells of ``data``, without its index."""
    columns = [[format_value(str(name), cell) for cell in cells] for name, cells in data.items()]
    return Table(
        title,
        header=[_format_column_title(str(name)) for name in data.columns],
        rows=[list(row) for row in zip(*columns, strict=True)],
        numeric=[dtype.kind in "iuf" for dtype in data.dtypes],
        footnote=footnote,
    )


def format_value(column: str, value: object) -> str:
    """Format one cell of the column named ``column``.

    >>> format_value("multiplier", 45708.8), format_value("learning_rate", 1.234e-4)
    ('45,709', '0.000123')
    >>> format_value("auc", 0.5), format_value("auc", float("nan"))
    ('0.500', '')
    """
    if pd.isna(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if abs(value) >= 1000:
        return f"{value:,.0f}" if abs(value) < 1e9 else f"{value:.2e}"
    is_small_loss = column.endswith("_loss") and abs(value) < 0.1
    return format(value, ".3g" if column in _SIGNIFICANT_DIGIT_COLUMNS or is_small_loss else "z.3f")


def _format_column_title(column: str) -> str:
    """Abbreviate a metric; the target name in ``TARGET/metric`` stays as written."""
    target, _, name = column.rpartition("/")
    return f"{target} {_COLUMN_TITLES.get(name, name.replace('_', ' '))}".strip()
