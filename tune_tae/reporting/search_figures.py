"""Figures of the search: metrics by hyperparameter, hyperparameter importance, learning curves."""

from typing import Any

import pandas as pd

from tune_tae.evaluation.variance import compute_variance_explained
from tune_tae.reporting.encodings import (
    add_encodings,
    create_chart,
    create_figure,
    encode_color,
    encode_number,
    encode_tooltip,
)
from tune_tae.reporting.figure import Figure
from tune_tae.reporting.plots import plot_bars, plot_scatter
from tune_tae.reporting.trial_table import get_varied_hyperparameters, select_evaluated_trials
from tune_tae.reporting.wording import format_metric_name
from tune_tae.runs.records import TrialRecord

_COLORED_CURVE_COUNT, _MAX_CURVE_COUNT = 5, 100
_MIN_TRIALS_FOR_IMPORTANCE, _QUANTILE_COUNT = 6, 4
_OTHER_TRIALS = "others"


def plot_hyperparameter_effects(
    table: pd.DataFrame, metrics: list[str], ranking_set: str
) -> list[Figure]:
    """Plot each of ``metrics`` against the multiplier or, if that is constant, the learning rate.

    Parameters
    ----------
    table : DataFrame
        Output of `build_trial_table`.
    metrics : list of str
    ranking_set : str
        Adjective of the samples, such as ``"validation"``.
    """
    trials = select_evaluated_trials(table)
    name = "multiplier" if trials["multiplier"].nunique() > 1 else "learning_rate"
    trials = trials[trials[name] > 0].sort_values(["latent_dim", "trial"])
    if trials[name].nunique() < 2:
        return []
    figures = []
    for metric in metrics:
        data = trials[["trial", "status", "latent_dim", "metric", name]].assign(
            metric=trials["metric"].fillna("none"), value=trials[metric]
        )
        shape = encode_color(data["metric"], "distance", with_shape=True, legend_width=0)["shape"]
        chart = create_chart().mark_point(filled=True, size=70)
        chart = add_encodings(
            chart,
            x=_encode_log_axis(data[name]),
            y=encode_number("value", format_metric_name(metric), padding=8),
            shape=shape,
            opacity={"condition": {"test": "datum.status == 'pruned'", "value": 0.35}, "value": 1},
            tooltip=encode_tooltip(data),
            **encode_color(data["latent_dim"], "latent dimension", legend_width=150),
        )
        title = (
            f"{ranking_set.capitalize()} {format_metric_name(metric)} by {name.replace('_', ' ')}"
        )
        caption = "Pale markers are pruned trials." * bool((data["status"] == "pruned").any())
        figures.append(create_figure(title, chart, data, caption))
    return figures


def plot_pareto_front(table: pd.DataFrame, objectives: list[str], ranking_set: str) -> list[Figure]:
    """Plot the trials by the first two ``objectives``; nothing for a single objective."""
    trials = select_evaluated_trials(table)
    if len(objectives) < 2 or trials.empty:
        return []
    data = pd.DataFrame(
        {
            "trial": trials["trial"],
            "first_objective": trials[objectives[0]],
            "second_objective": trials[objectives[1]],
            "pareto": trials["pareto"].map({True: "Pareto front", False: _OTHER_TRIALS}),
        }
    )
    figure = plot_scatter(
        "Pareto front",
        data,
        "first_objective",
        "second_objective",
        "pareto",
        background=_OTHER_TRIALS,
        x_title=f"{ranking_set} {format_metric_name(objectives[0])}",
        y_title=f"{ranking_set} {format_metric_name(objectives[1])}",
        color_title="",
    )
    return [figure]


def plot_hyperparameter_importance(table: pd.DataFrame, metric: str) -> list[Figure]:
    """Plot each hyperparameter's share of the variance of ``metric`` among the trials."""
    trials = select_evaluated_trials(table).dropna(subset=metric)
    shares = {}
    for name in get_varied_hyperparameters(trials):
        levels = trials[name]
        if levels.count() < _MIN_TRIALS_FOR_IMPORTANCE:
            continue
        if levels.dtype.kind == "f" and levels.nunique() > _QUANTILE_COUNT:
            levels = pd.qcut(levels, _QUANTILE_COUNT, labels=False, duplicates="drop")
        share = compute_variance_explained(trials[[metric]].to_numpy(), levels.to_numpy())
        shares[format_metric_name(name)] = share
    ordered = pd.Series(shares, dtype=float).dropna().sort_values(ascending=False)
    if ordered.empty:
        return []
    figure = plot_bars(
        "Hyperparameter importance",
        pd.DataFrame({"hyperparameter": ordered.index, "variance_explained": ordered.to_numpy()}),
        "variance_explained",
        "hyperparameter",
        x_format=".0%",
        x_title=f"share of the variance in {format_metric_name(metric)}",
        caption="Each hyperparameter is taken alone. An adaptive sampler correlates them, so the "
        "shares are approximate.",
    )
    return [figure]


def plot_learning_curves(
    ranked_trials: list[TrialRecord], metrics: list[str], ranking_set: str
) -> list[Figure]:
    """Plot each reported one of ``metrics`` by epoch, with the first trials in color."""
    trials = [trial for trial in ranked_trials if trial.history][:_MAX_CURVE_COUNT]
    labels = [f"trial {trial.number}" for trial in trials[:_COLORED_CURVE_COUNT]]
    labels += [_OTHER_TRIALS] * (len(trials) - len(labels))
    figures = []
    for metric in metrics:
        rows = [
            (trial.number, label, epoch_metrics["epoch"], float(epoch_metrics[metric]))
            for trial, label in zip(trials, labels, strict=True)
            for epoch_metrics in trial.history
            if metric in epoch_metrics
        ]
        if not rows:
            continue
        data = pd.DataFrame(rows, columns=["trial", "series", "epoch", "value"])
        curves = add_encodings(
            create_chart(),
            x=encode_number("epoch", padding=8, nice=False)
            | {"axis": {"format": "d", "tickMinStep": 1}},
            y=encode_number("value", format_metric_name(metric), padding=8),
            detail={"field": "trial", "type": "nominal"},
            tooltip=encode_tooltip(data),
            **encode_color(data["series"], "", gray_levels=[_OTHER_TRIALS]),
        )
        is_other = f"datum.series == '{_OTHER_TRIALS}'"
        chart: Any = curves.mark_line(point=True).transform_filter(f"!({is_other})")
        if _OTHER_TRIALS in set(data["series"]):
            others = curves.mark_line(strokeWidth=1, point={"size": 14})
            chart = others.transform_filter(is_other) + chart
        title = f"{ranking_set.capitalize()} {format_metric_name(metric)} by epoch"
        figures.append(create_figure(title, chart, data))
    return figures


def _encode_log_axis(values: pd.Series) -> dict:
    """Return a logarithmic axis with labeled ticks at 1, 2 and 5, or at 1, times a power of 10."""
    steps = (1, 2, 5) if values.max() / values.min() < 100 else (1,)
    candidates = [step * 10.0**exponent for exponent in range(-12, 13) for step in steps]
    low = max((tick for tick in candidates if tick <= values.min()), default=values.min())
    high = min((tick for tick in candidates if tick >= values.max()), default=values.max())
    ticks = [tick for tick in candidates if low <= tick <= high]
    channel = encode_number(str(values.name))
    scale = {"type": "log", "domain": [float(low), float(high)], "padding": 8, "nice": False}
    return channel | {
        "scale": scale,
        "axis": {"values": ticks, "format": ",~r", "labelOverlap": "greedy"},
    }
