"""Figures of held-out predictions, and of their metrics beside the baselines."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tune_tae.evaluation.targets import ClassificationTarget, Target
from tune_tae.evaluation.targets.base import get_observed_mask
from tune_tae.reporting.encodings import (
    add_encodings,
    create_chart,
    create_figure,
    encode_color,
    encode_number,
    encode_tooltip,
)
from tune_tae.reporting.figure import Figure
from tune_tae.reporting.plots import plot_heatmap, plot_intervals, plot_lines, plot_scatter
from tune_tae.reporting.result_tables import GEOMETRY_METRICS, select_primary_rows
from tune_tae.reporting.wording import METHOD_TITLES, format_metric_name

_MAX_PLOTTED_CLASSES, _MAX_ROC_CURVES, _MAX_CURVE_POINTS = 40, 10, 500
_MIN_EVENTS_FOR_THREE_GROUPS = 45


def plot_target(
    target: Target,
    y: np.ndarray,
    predictions: np.ndarray,
    sample_description: str,
    fold_ids: np.ndarray | None = None,
) -> list[Figure]:
    """Plot a target's held-out predictions, in the figures that suit its kind.

    Parameters
    ----------
    target : Target
    y : ndarray of shape (sample_count, value_count)
        Encoded values, with NaN rows for the samples that lack the target.
    predictions : ndarray of shape (sample_count, prediction_count)
    sample_description : str
        Noun phrase for the captions, such as ``"test samples"``.
    fold_ids : ndarray of shape (sample_count,), optional
        Fold whose model made each prediction. Risk scores are ranked within a fold.

    Returns
    -------
    list of Figure
        Empty if no sample has the target, or for a kind of target that has no figure.
    """
    is_labeled = get_observed_mask(y)
    if not is_labeled.any():
        return []
    y, predictions = y[is_labeled], predictions[is_labeled]
    samples = f"{len(y):,} {sample_description}"
    if isinstance(target, ClassificationTarget):
        codes = y[:, 0].astype(int)
        return _plot_classification(target.name, target.classes, codes, predictions, samples)
    if target.kind == "continuous":
        figure = plot_scatter(
            f"{target.name}: predicted against observed",
            pd.DataFrame({"observed": y[:, 0], "predicted": predictions[:, 0]}),
            "observed",
            "predicted",
            diagonal=True,
            caption=f"On {samples}. The dashed line is a perfect prediction.",
        )
        return [figure]
    if target.kind == "survival":
        folds = np.zeros(len(y)) if fold_ids is None else fold_ids[is_labeled]
        risk_ranks = pd.Series(predictions[:, 0]).groupby(folds).rank(pct=True).to_numpy()
        return [_plot_survival(target.name, target.columns[0], y, risk_ranks, samples)]
    return []


def plot_target_metrics(target_results: pd.DataFrame, sample_description: str) -> Figure:
    """Plot each target's primary metric and its interval, for every method."""
    rows = select_primary_rows(target_results)
    data = rows[["target", "metric", "method", "value", "low", "high"]].assign(
        target=rows["target"] + " (" + rows["metric"].map(format_metric_name) + ")",
        method=rows["method"].replace(METHOD_TITLES),
    )
    has_one_chance_level = rows["chance"].nunique() == 1
    return plot_intervals(
        "Prediction of the targets",
        data,
        "value",
        "target",
        "method",
        reference=rows["chance"].max() if has_one_chance_level else None,
        x_title="metric, with its 95% interval",
        caption=f"On the {sample_description}."
        + " The dashed line is chance." * has_one_chance_level,
    )


def plot_geometry_differences(test_results: pd.DataFrame, sample_description: str) -> Figure:
    """Plot the paired difference from PCA in each geometry metric of ``test_results.csv``."""
    chosen = test_results.loc["chosen"]
    rows = [
        [
            format_metric_name(name),
            *(chosen[f"{name}_vs_pca{end}"] for end in ("", "_low", "_high")),
        ]
        for name in GEOMETRY_METRICS
        if f"{name}_vs_pca" in chosen
    ]
    return plot_intervals(
        "Geometry against PCA",
        pd.DataFrame(rows, columns=["metric", "difference", "low", "high"]),
        "difference",
        "metric",
        reference=0,
        x_title="chosen − PCA, with its 95% interval",
        caption=f"On the {sample_description}. Right of the dashed line, the chosen model leads.",
    )


def plot_survival_curves(
    title: str, curves: Mapping[str, np.ndarray], x_title: str, color_title: str, caption: str = ""
) -> Figure:
    """Plot a Kaplan-Meier curve for each group.

    Parameters
    ----------
    title, x_title, color_title, caption : str
    curves : mapping of str to ndarray of shape (group_size, 2)
        The times and event indicators, by group name.
    """
    tables = []
    for name, y in curves.items():
        times, events = y.T
        start = {"time": [0.0], "survival": 1.0, "at_risk": len(y), "events": 0, "censored": 0}
        curve = pd.concat([pd.DataFrame(start), estimate_kaplan_meier(times, events)])
        label = f"{name} ({events.sum():,.0f} events in {len(y):,})"
        tables.append(_downsample_curve(curve).assign(group=label))
    data = pd.concat(tables)
    points = add_encodings(
        create_chart(),
        x=encode_number("time", x_title, zero=True),
        y=encode_number("survival", "share without an event", domain=[0, 1]),
        tooltip=encode_tooltip(data),
        **encode_color(data["group"], color_title),
    )
    censored = points.mark_tick(orient="vertical", size=6).transform_filter("datum.censored > 0")
    chart = points.mark_line(interpolate="step-after", order=False) + censored
    return create_figure(title, chart, data, f"{caption} Ticks mark censored times.".strip())


def estimate_kaplan_meier(times: np.ndarray, events: np.ndarray) -> pd.DataFrame:
    """Compute the Kaplan-Meier estimate.

    Parameters
    ----------
    times : ndarray of shape (sample_count,)
    events : ndarray of shape (sample_count,)
        1 for an event, 0 for a censored time.

    Returns
    -------
    DataFrame
        The columns time, survival, at_risk, events and censored, for each distinct time.
    """
    distinct_times, inverse, counts = np.unique(times, return_inverse=True, return_counts=True)
    event_counts = np.bincount(inverse, weights=events).astype(int)
    at_risk = counts[::-1].cumsum()[::-1]
    return pd.DataFrame(
        {
            "time": distinct_times,
            "survival": np.cumprod(1 - event_counts / at_risk),
            "at_risk": at_risk,
            "events": event_counts,
            "censored": counts - event_counts,
        }
    )


def _plot_classification(
    name: str, classes: list[str], codes: np.ndarray, probabilities: np.ndarray, samples: str
) -> list[Figure]:
    if len(classes) > _MAX_PLOTTED_CLASSES:
        return []
    counts = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(counts, (codes, probabilities.argmax(axis=1)), 1)
    cells = pd.MultiIndex.from_product([classes, classes], names=["observed", "predicted"])
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    confusion = plot_heatmap(
        f"{name}: confusion matrix",
        pd.DataFrame({"count": counts.ravel(), "share": shares.ravel()}, cells).reset_index(),
        "predicted",
        "observed",
        "share",
        "count",
        color_domain=(0, 1),
        color_title="share of the observed class",
        caption=f"Counts among {samples}.",
    )
    curves = [
        _compute_roc_curve(classes[code], codes == code, probabilities[:, code])
        for code in ([1] if len(classes) == 2 else range(len(classes)))
        if 0 < np.sum(codes == code) < len(codes)
    ]
    if not 0 < len(curves) <= _MAX_ROC_CURVES:
        return [confusion]
    roc = plot_lines(
        f"{name}: ROC curve",
        pd.concat(curves),
        "false_positive_rate",
        "true_positive_rate",
        "positive_class",
        point=False,
        diagonal=True,
        caption=f"On {samples}. The dashed line is chance.",
    )
    return [confusion, roc]


def _compute_roc_curve(name: str, is_positive: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    from sklearn.metrics import auc, roc_curve

    false_rates, true_rates, _ = roc_curve(is_positive, scores)
    curve = pd.DataFrame({"false_positive_rate": false_rates, "true_positive_rate": true_rates})
    return _downsample_curve(curve).assign(
        positive_class=f"{name} (AUC {auc(false_rates, true_rates):.3f})"
    )


def _plot_survival(
    name: str, time_column: str, y: np.ndarray, risk_ranks: np.ndarray, samples: str
) -> Figure:
    has_many_events = y[:, 1].sum() >= _MIN_EVENTS_FOR_THREE_GROUPS
    levels = ["low", "middle", "high"] if has_many_events else ["low", "high"]
    groups = np.ceil(risk_ranks * len(levels)).astype(int) - 1
    return plot_survival_curves(
        f"{name}: Kaplan-Meier by predicted risk",
        {levels[group]: y[groups == group] for group in np.unique(groups)},
        time_column,
        "predicted risk",
        f"On {samples}, in {'thirds' if has_many_events else 'halves'} by predicted risk.",
    )


def _downsample_curve(curve: pd.DataFrame) -> pd.DataFrame:
    """Keep at most ``_MAX_CURVE_POINTS`` evenly spaced rows, the first and last among them."""
    count = min(len(curve), _MAX_CURVE_POINTS)
    return curve.iloc[np.linspace(0, len(curve) - 1, count).round().astype(int)]
