"""Altair charts and encodings in the style that all figures share.

User text appears only in data cells, scale domains and titles. Field names are chosen by the
caller, because Vega-Lite interprets dots and brackets in them.
"""

from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd

from tune_tae.reporting.figure import DATASET_NAME, Figure, convert_to_records

COLORS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000"),
    *("#56B4E9", "#882255", "#999933", "#332288", "#DDCC77"),
)
"""From the color-blind safe palettes of Okabe and Ito and of Tol, with a single orange."""
SHAPES = ("circle", "diamond", "square", "triangle-up", "cross", "triangle-down", "triangle-left")
GRAY, DARK_GRAY = "#b0b6bc", "#59636e"
PLOT_HEIGHT = 250
_LEGEND_WIDTH, _CHARACTER_WIDTH, _SYMBOL_WIDTH = 340, 6.5, 28


def create_chart() -> alt.Chart:
    """Return an empty chart that reads the figure's dataset."""
    return alt.Chart(alt.NamedData(DATASET_NAME))


def add_encodings(chart: alt.Chart, **channels: Any) -> alt.Chart:
    """Return a copy of ``chart`` with further channels, given as Vega-Lite dictionaries.

    ``Chart.encode`` would convert and validate each dictionary, at 30 ms a call.
    """
    encoded = chart.copy(deep=False)
    is_first = chart.encoding is alt.Undefined
    encoded.encoding = alt.FacetedEncoding() if is_first else chart.encoding.copy(deep=False)
    for name, channel in channels.items():
        encoded.encoding[name] = channel
    return encoded


def create_figure(
    title: str, chart: Any, data: pd.DataFrame, caption: str = "", height: int = PLOT_HEIGHT
) -> Figure:
    """Combine a chart with its data.

    Parameters
    ----------
    title, caption : str
        Text above and below the figure.
    chart : altair.Chart or altair.LayerChart
        Built from `create_chart`, with explicit field types.
    data : DataFrame
        The values that are drawn. They are also exported as the figure's TSV file.
    height : int
        Height of the plot area in pixels.
    """
    # The tests validate each kind of figure against the schema.
    spec = chart.to_dict(validate=False)
    spec.pop("config", None)
    return Figure(title, spec | {"height": height}, convert_to_records(data), caption)


def format_field_title(field: str, title: str | None = None) -> str:
    """Return ``title``, or the field name with spaces if ``title`` is None."""
    return field.replace("_", " ") if title is None else title


def get_category_levels(values: pd.Series) -> list[Any]:
    """Return the distinct values: in category order if categorical, else in order of appearance."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.remove_unused_categories().cat.categories.tolist()
    return values.dropna().drop_duplicates().tolist()


def encode_number(field: str, title: str | None = None, **scale: Any) -> dict[str, Any]:
    """Return a quantitative position encoding; ``scale`` holds Vega-Lite scale properties."""
    return {
        "field": field,
        "type": "quantitative",
        "title": format_field_title(field, title),
        "scale": {"zero": False} | scale,
    }


def encode_category(values: pd.Series, title: str | None = None) -> dict[str, Any]:
    """Return a nominal position encoding of the column ``values``, in the order of its levels."""
    return {
        "field": values.name,
        "type": "nominal",
        "title": format_field_title(str(values.name), title) or None,
        "scale": {"domain": get_category_levels(values)},
    }


def encode_color(
    values: pd.Series,
    title: str | None = None,
    *,
    gray_levels: Sequence[Any] = (),
    with_shape: bool = False,
    legend_width: int = _LEGEND_WIDTH,
) -> dict[str, Any]:
    """Return the ``color`` channel, and optionally the ``shape`` channel, of a column.

    Parameters
    ----------
    values : Series of shape (row_count,)
        The column. A float column gets a continuous scale, any other a color per level.
    title : str, optional
        Legend title; an empty string hides it.
    gray_levels : sequence
        Levels that are drawn in gray and listed last.
    with_shape : bool
        Whether the levels also differ in marker shape.
    legend_width : int
        Pixels available to the legend, which determine its column count.
    """
    channel = {"field": values.name, "title": format_field_title(str(values.name), title) or None}
    if values.dtype.kind == "f":
        scale = {"scheme": "viridis", "zero": False}
        return {"color": channel | {"type": "quantitative", "scale": scale}}
    levels = get_category_levels(values)
    colored = [level for level in levels if level not in gray_levels]
    gray = [level for level in gray_levels if level in levels]
    label_width = max((len(str(level)) for level in levels), default=1) * _CHARACTER_WIDTH
    column_count = max(1, int(legend_width // (label_width + _SYMBOL_WIDTH)))
    channel |= {"type": "nominal", "legend": {"columns": column_count, "symbolOpacity": 1}}

    def map_levels_to_styles(styles: Sequence[str], gray_styles: Sequence[str]) -> dict[str, Any]:
        cycled = [styles[index % len(styles)] for index in range(len(colored))]
        cycled += [gray_styles[index % len(gray_styles)] for index in range(len(gray))]
        return channel | {"scale": {"domain": colored + gray, "range": cycled}}

    shape = {"shape": map_levels_to_styles(SHAPES, SHAPES)} if with_shape else {}
    return {"color": map_levels_to_styles(COLORS, [GRAY])} | shape


def encode_tooltip(data: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a tooltip that lists every column of ``data``."""
    return [
        {"field": name, "title": format_field_title(str(name))}
        | ({"type": "quantitative", "format": ".4~g"} if is_float else {"type": "nominal"})
        for name, is_float in data.dtypes.map(lambda dtype: dtype.kind == "f").items()
    ]


def create_reference_line(**positions: float) -> alt.Chart:
    """Return a dashed line at the data coordinates ``x``, ``y``, and optionally ``x2``, ``y2``."""
    rule = alt.Chart(alt.sequence(0, 1)).mark_rule(color=DARK_GRAY, strokeDash=[5, 4])
    return add_encodings(
        rule, **{name: alt.datum(float(value)) for name, value in positions.items()}
    )
