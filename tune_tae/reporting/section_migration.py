"""Conversion of version 1 interpretations, which hold Plotly bar charts, to stored sections."""

import html
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError
from tune_tae.reporting.figure import Figure
from tune_tae.reporting.plots import plot_bars, plot_binned_proportions

_UNCALIBRATED_NOTE = (
    "This section was computed by tune-tae 0.1.0, whose pathway q-values are too small and whose "
    "held-out samples include the validation set. Run interpret again to replace it."
)


def migrate_interpretation(content: Any, path: Path) -> dict[str, Any]:
    """Convert the JSON ``content`` of ``interpretations/NAME.json`` to the current format.

    Raises
    ------
    UserError
        If ``content``, read from ``path``, is not a version 1 interpretation.
    """
    try:
        section = {
            "title": content["title"],
            "sentences": [*content["sentences"], _UNCALIBRATED_NOTE],
            "figures": [_convert_figure(**figure) for figure in content["figures"]],
            "tables": content["tables"],
        }
        return {"model": content["of"], "section": section}
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is not a stored interpretation ({error!r}); delete it or restore it from a "
            "backup"
        ) from None


def _convert_figure(data: list[dict[str, Any]], layout: dict[str, Any]) -> Figure:
    title, x_title = layout["title"]["text"], layout["xaxis"]["title"]["text"]
    traces = [
        pd.DataFrame({"group": html.unescape(trace["name"]), "x": trace["x"], "y": trace["y"]})
        for trace in data
    ]
    bars = pd.concat(traces)
    if data[0].get("orientation") == "h":
        genes = pd.DataFrame(
            {"gene": bars["y"].map(html.unescape), "difference": bars["x"], "side": bars["group"]}
        )
        genes = genes.sort_values("difference", ascending=False)
        return plot_bars(title, genes, "difference", "gene", "side", x_title=x_title)
    half_width = np.diff(data[0]["x"]).mean() / 2
    bins = pd.DataFrame(
        {
            "group": bars["group"],
            "start": bars["x"] - half_width,
            "end": bars["x"] + half_width,
            "share": bars["y"],
        }
    )
    return plot_binned_proportions(title, bins, x_title=x_title)
