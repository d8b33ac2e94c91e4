"""A figure as a Vega-Lite specification and its data, shared by the page and the exported files."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

DATASET_NAME = "figure_data"
FIGURE_WIDTH = 420
"""Total width in pixels. Exported at 89 mm, a 12-pixel font measures 7.2 points."""

_TEXT_COLOR = "#1c2530"
_LABEL_STYLE = {
    "labelFontSize": 12,
    "titleFontSize": 12,
    "titleFontWeight": "normal",
    "labelColor": _TEXT_COLOR,
    "titleColor": _TEXT_COLOR,
}
_THEME = {
    "font": "Arial, Helvetica, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "axis": _LABEL_STYLE | {"gridColor": "#e6e9ec", "labelLimit": 200, "titleLimit": 390},
    "axisQuantitative": {"tickCount": 5, "labelFlush": False},
    "legend": _LABEL_STYLE | {"orient": "bottom", "labelLimit": 260, "titleLimit": 300},
    "title": {"anchor": "start", "fontSize": 13, "color": _TEXT_COLOR, "subtitleFontSize": 11},
}


@dataclass(frozen=True)
class Figure:
    """One figure. The field names are stored keys of a report section.

    Attributes
    ----------
    title : str
        Heading on the page, and the source of the exported file name.
    spec : dict
        Vega-Lite marks and encodings that read the dataset ``DATASET_NAME``.
    records : list of dict
        Rows of that dataset.
    caption : str
        Explanation shown below the figure.
    selector_label : str
        Figures of one section that have a label share one position and a drop-down list.
    sheet_column : str
        Sheet column whose cells the figure shows. The report of a run leaves the figure out
        unless it includes that column.
    """

    title: str
    spec: dict[str, Any]
    records: list[dict[str, Any]]
    caption: str = ""
    selector_label: str = ""
    sheet_column: str = ""

    def build_vega_lite(self) -> dict[str, Any]:
        """Return the complete Vega-Lite specification, with the data, the size and the theme."""
        return self.spec | {
            "datasets": {DATASET_NAME: self.records},
            "width": FIGURE_WIDTH,
            "autosize": {"type": "fit-x", "contains": "padding"},
            "config": _THEME,
        }


def convert_to_records(data: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of ``data`` as JSON values: six significant digits, and None for NaN."""

    def convert_cell(cell: Any) -> Any:
        if isinstance(cell, float):
            return float(f"{cell:.6g}") if math.isfinite(cell) else None
        return None if cell is pd.NA else cell

    return [
        {str(name): convert_cell(cell) for name, cell in row.items()}
        for row in data.to_dict("records")
    ]
