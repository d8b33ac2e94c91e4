"""The basic plot types.

Every function takes a ``title`` and a tidy DataFrame ``data``, and returns a `Figure`. ``x``, ``y``
and ``color`` name columns of ``data``, which must be plain identifiers. ``x_title``, ``y_title``
and ``color_title`` replace those names on the axes and the legend, and may hold user text.
"""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from tune_tae.reporting.encodings import (
    COLORS,
    GRAY,
    PLOT_HEIGHT,
    add_encodings,
    create_chart,
    create_figure,
    create_reference_line,
    encode_category,
    encode_color,
    encode_number,
    encode_tooltip,
    format_field_title,
    get_category_levels,
)
from tune_tae.reporting.figure import Figure

MAX_POINT_COUNT = 5000
_BIN_COUNT, _ROW_HEIGHT = 30, 20
_NARROW_LEGEND_WIDTH = 250
_MAX_LABELED_COLUMNS = 12


def select_subsample(row_count: int, max_count: int = MAX_POINT_COUNT) -> np.ndarray:
    """Return the sorted indices of a seeded random subset of at most ``max_count`` rows."""
    return np.sort(np.random.default_rng(0).permutation(row_count)[:max_count])


def _widen_constant_domain(values: pd.Series) -> dict[str, Any]:
    """Return a scale domain around constant `values`, which otherwise get one rounded tick."""
    if values.nunique() != 1:
        return {}
    value = float(values.max())
    margin = 0.02 * abs(value) or 1
    return {"domain": [value - margin, value + margin]}


def plot_scatter(
    title: str,
    data: pd.DataFrame,
    x: str,
    y: str,
    color: str | None = None,
    *,
    background: str | Sequence[str] = (),
    diagonal: bool = False,
    x_title: str | None = None,
    y_title: str | None = None,
    color_title: str | None = None,
    caption: str = "",
    height: int = 300,
) -> Figure:
    """Plot up to ``MAX_POINT_COUNT`` points, whose tooltips list every column of ``data``.

    Parameters
    ----------
    background : str or sequence of str
        Levels of ``color`` that are drawn in gray, below the other points.
    diagonal : bool
        Whether to draw the line ``y = x``.
    """
    if len(data) > MAX_POINT_COUNT:
        caption = f"{caption} A random {MAX_POINT_COUNT:,} of {len(data):,} points are drawn."
        data = data.iloc[select_subsample(len(data))]
    gray_levels = [background] if isinstance(background, str) else background
    size = 40 if len(data) < 300 else 20 if len(data) < 2000 else 10
    points = create_chart().mark_point(filled=True, size=size, opacity=0.8, color=COLORS[0])
    chart: Any = add_encodings(
        points,
        x=encode_number(x, x_title, padding=8, nice=False, **_widen_constant_domain(data[x])),
        y=encode_number(y, y_title, padding=8, nice=False, **_widen_constant_domain(data[y])),
        tooltip=encode_tooltip(data),
    )
    if color:
        data = data.iloc[np.argsort(~data[color].isin(gray_levels).to_numpy(), kind="stable")]
        channels = encode_color(data[color], color_title, gray_levels=gray_levels, with_shape=True)
        colored = add_encodings(chart, **channels)
        if data[color].isna().any():
            caption = f"{caption} Gray points have no value."
            missing = chart.mark_point(filled=True, size=size, color=GRAY)
            colored = missing.transform_filter(alt.FieldValidPredicate(color, False)) + colored
        chart = colored
    if diagonal:
        low, high = data[[x, y]].min(axis=None), data[[x, y]].max(axis=None)
        chart = chart + create_reference_line(x=low, y=low, x2=high, y2=high)
    return create_figure(title, chart, data, caption.strip(), height)


def plot_lines(
    title: str,
    data: pd.DataFrame,
    x: str,
    y: str,
    color: str | None = None,
    *,
    interpolate: Any = "linear",
    point: bool = True,
    diagonal: bool = False,
    y_domain: tuple[float, float] | None = None,
    x_title: str | None = None,
    y_title: str | None = None,
    color_title: str | None = "",
    caption: str = "",
) -> Figure:
    """Plot one line for each level of ``color``, through its rows in their order.

    Parameters
    ----------
    interpolate : str
        Vega-Lite interpolation, such as ``"step-after"``.
    point : bool
        Whether to mark each row.
    diagonal : bool
        Whether to draw the line from (0, 0) to (1, 1).
    y_domain : tuple of float, optional
        Limits of the y axis.
    """
    y_scale = {"domain": list(y_domain)} if y_domain else _widen_constant_domain(data[y])
    x_channel = encode_number(x, x_title)
    if data[x].dtype.kind in "iu":
        x_channel["axis"] = {"format": ",d", "tickMinStep": 1}
    chart: Any = create_chart().mark_line(
        interpolate=interpolate, point=point, color=COLORS[0], order=False
    )
    chart = add_encodings(
        chart,
        x=x_channel,
        y=encode_number(y, y_title, **y_scale),
        tooltip=encode_tooltip(data),
        **(encode_color(data[color], color_title) if color else {}),
    )
    if diagonal:
        chart += create_reference_line(x=0, y=0, x2=1, y2=1)
    return create_figure(title, chart, data, caption)


def plot_bars(
    title: str,
    data: pd.DataFrame,
    x: str,
    y: str,
    color: str | None = None,
    *,
    x_format: str | None = None,
    x_title: str | None = None,
    y_title: str | None = "",
    color_title: str | None = "",
    caption: str = "",
) -> Figure:
    """Plot horizontal bars of length ``x`` for the categories ``y``, first row on top.

    Parameters
    ----------
    x_format : str, optional
        d3 format of the x axis labels, such as ``".0%"``.
    """
    axis = {"axis": {"format": x_format}} if x_format else {}
    chart = create_chart().mark_bar(color=COLORS[0])
    chart = add_encodings(
        chart,
        x=encode_number(x, x_title, zero=True) | axis,
        y=encode_category(data[y], y_title),
        tooltip=encode_tooltip(data),
        **(
            encode_color(data[color], color_title, legend_width=_NARROW_LEGEND_WIDTH)
            if color
            else {}
        ),
    )
    return create_figure(title, chart, data, caption, _ROW_HEIGHT * max(data[y].nunique(), 2))


def plot_binned_proportions(
    title: str,
    bins: pd.DataFrame,
    *,
    x_title: str,
    y_title: str = "share of the group",
    caption: str = "",
) -> Figure:
    """Plot overlaid histograms from ``bins``, with the columns group, start, end and share."""
    chart = create_chart().mark_rect(opacity=0.6)
    chart = add_encodings(
        chart,
        x=encode_number("start", x_title),
        x2={"field": "end"},
        y=encode_number("share", y_title, zero=True) | {"axis": {"format": ".0%"}},
        y2=alt.datum(0),
        tooltip=encode_tooltip(bins),
        **encode_color(bins["group"], ""),
    )
    return create_figure(title, chart, bins, caption)


def plot_histograms(
    title: str,
    data: pd.DataFrame,
    x: str,
    color: str,
    *,
    x_title: str | None = None,
    y_title: str = "share of the group",
    caption: str = "",
) -> Figure:
    """Plot the distribution of ``x`` in each level of ``color``, on common bins."""
    data = data.dropna(subset=x)
    edges, groups = np.histogram_bin_edges(data[x], _BIN_COUNT), []
    for level in get_category_levels(data[color]):
        counts, _ = np.histogram(data.loc[data[color] == level, x], edges)
        columns = {"start": edges[:-1], "end": edges[1:], "share": counts / counts.sum()}
        groups.append(pd.DataFrame({"group": f"{level} ({counts.sum():,})"} | columns))
    x_title = format_field_title(x, x_title)
    return plot_binned_proportions(
        title, pd.concat(groups), x_title=x_title, y_title=y_title, caption=caption
    )


def plot_heatmap(
    title: str,
    data: pd.DataFrame,
    x: str,
    y: str,
    color: str,
    text: str | None = None,
    *,
    color_domain: tuple[float, float] | None = None,
    x_title: str | None = None,
    y_title: str | None = None,
    color_title: str | None = None,
    caption: str = "",
) -> Figure:
    """Plot one cell for each row of ``data``, at the categories ``x`` and ``y``.

    Parameters
    ----------
    text : str, optional
        Column that is printed in the cells, if they are wide enough.
    color_domain : tuple of float, optional
        Limits of the color scale. By default from 0, or symmetric about 0 with negative values.
    """
    limit = float(data[color].abs().max())
    low, high = color_domain or (-limit if data[color].min() < 0 else 0, limit)
    scale = {"domain": [low, high], "range": ["#ffffff", COLORS[0]], "interpolate": "lab"}
    if low < 0:
        scale |= {"domain": [low, 0, high], "range": [COLORS[0], "#ffffff", COLORS[1]]}
    x_levels = get_category_levels(data[x])
    is_crowded = len(x_levels) * max(len(str(level)) for level in x_levels) > 36
    cells = add_encodings(
        create_chart(),
        x=encode_category(data[x], x_title) | {"axis": {"labelAngle": -45 if is_crowded else 0}},
        y=encode_category(data[y], y_title),
        tooltip=encode_tooltip(data),
    )
    chart: Any = add_encodings(
        cells.mark_rect(stroke="#e6e9ec", strokeWidth=0.5),
        color=encode_number(color, color_title) | {"scale": scale},
    )
    if text and len(x_levels) <= _MAX_LABELED_COLUMNS:
        is_dark = f"abs(datum.{color}) > {0.7 * high}"
        chart += add_encodings(
            cells.mark_text(fontSize=11),
            text={"field": text, "type": "nominal"},
            color={"condition": {"test": is_dark, "value": "white"}, "value": "black"},
        )
    row_count = data[y].nunique()
    height = max(16 * row_count, min(PLOT_HEIGHT, 60 * row_count))
    return create_figure(title, chart, data, caption, height)


def plot_intervals(
    title: str,
    data: pd.DataFrame,
    x: str,
    y: str,
    color: str | None = None,
    *,
    reference: float | None = None,
    x_title: str | None = None,
    y_title: str | None = "",
    color_title: str | None = "",
    caption: str = "",
) -> Figure:
    """Plot estimates ``x`` for the categories ``y``, with the interval columns low and high.

    Parameters
    ----------
    reference : float, optional
        Position of a dashed vertical line.
    """
    channels: dict[str, Any] = {"y": encode_category(data[y], y_title)}
    row_height = 2 * _ROW_HEIGHT
    if color:
        channels["yOffset"] = encode_category(data[color])
        channels |= encode_color(
            data[color], color_title, with_shape=True, legend_width=_NARROW_LEGEND_WIDTH
        )
        channels["y"]["scale"]["paddingInner"] = 0.35
        row_height = _ROW_HEIGHT + 10 * data[color].nunique()
    x_title = format_field_title(x, x_title)
    points = create_chart().mark_point(filled=True, size=55, opacity=1, color=COLORS[0])
    points = add_encodings(
        points, x=encode_number(x, x_title, padding=8), tooltip=encode_tooltip(data), **channels
    )
    channels.pop("shape", None)
    rules = create_chart().mark_rule(strokeWidth=1.5, color=COLORS[0])
    chart = (
        add_encodings(
            rules, x=encode_number("low", x_title, padding=8), x2={"field": "high"}, **channels
        )
        + points
    )
    if reference is not None:
        chart += create_reference_line(x=reference)
    return create_figure(title, chart, data, caption, row_height * max(data[y].nunique(), 2))
