"""The registry of metrics that trials report, and the stored degeneracy flags."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tune_tae.core.registry import Registry

EpochMetrics = dict[str, Any]
"""Validation metrics of one epoch, with ``epoch`` and ``degenerate`` (a flag, or "")."""

# These texts are stored in trial.json and compared by the ranking.
COLLAPSED = "latent collapsed"
ONE_CLASS = "probe predicts one class"
AT_CHANCE = "probe no better than chance"

REPORT_INTERVAL = 10
"""Epochs between two validation reports of a trial."""

TARGET_SEPARATOR = "/"
"""Targets after the first report their metrics as ``TARGET/metric``."""


@dataclass(frozen=True)
class MetricSpec:
    """A metric that can be logged, sorted by and used as ``--objective``.

    Parameters
    ----------
    name : str
        Column name in the trial table.
    greater_is_better : bool
        False for losses and errors.
    target_kind : str or None
        Kind of target that the metric evaluates; None if it needs no target.
    """

    name: str
    greater_is_better: bool = True
    target_kind: str | None = None


METRICS: Registry[MetricSpec] = Registry("metric")


def register_metric(spec: MetricSpec) -> MetricSpec:
    """Add `spec` to the metric registry and return it."""
    return METRICS.register_entry(spec.name, spec)


CLASSIFICATION_METRICS = (
    "balanced_accuracy",
    "accuracy",
    "auc",
    "f1",
    "precision",
    "recall",
    "mcc",
)
EMBEDDING_METRICS = ("neighbor_recall", "reconstruction_r2")
"""The metrics whose lead over PCA enters ``score``."""
LOSS_METRICS = ("total_loss", "training_loss", "reconstruction_loss", "topology_loss", "kl_loss")
_DIAGNOSTICS = ("reconstruction_weight", "topology_weight", "sigma", "beta", "active_dims")

for _spec in (
    MetricSpec("score"),
    *(MetricSpec(n, target_kind="class") for n in (*CLASSIFICATION_METRICS, "plain_accuracy")),
    MetricSpec("r2", target_kind="continuous"),
    *(MetricSpec(n, greater_is_better=False, target_kind="continuous") for n in ("rmse", "mae")),
    MetricSpec("c_index", target_kind="survival"),
    *map(MetricSpec, (*EMBEDDING_METRICS, "distance_correlation", "effective_rank")),
    *(MetricSpec(n, greater_is_better=False) for n in (*LOSS_METRICS, "sinkhorn_error")),
    *map(MetricSpec, _DIAGNOSTICS),
):
    register_metric(_spec)


def get_metric_spec(metric_name: str) -> MetricSpec | None:
    """Return the spec of ``metric`` or ``TARGET/metric``; None if it is not registered."""
    return METRICS.get(metric_name.rpartition(TARGET_SEPARATOR)[2])


def select_metrics(epoch_metrics: Mapping[str, Any]) -> dict[str, float]:
    """Return the registered metrics of one epoch, without its number and its flags."""
    return {name: value for name, value in epoch_metrics.items() if get_metric_spec(name)}


def get_signed_metric(epoch_metrics: Mapping[str, Any], metric_name: str) -> float:
    """Return a metric with the sign for which greater is better.

    Parameters
    ----------
    epoch_metrics : mapping
        Metrics of one epoch.
    metric_name : str
        Metric to return. A loss is negated; a missing or non-finite value becomes ``-inf``.
    """
    value, spec = epoch_metrics.get(metric_name), get_metric_spec(metric_name)
    if value is None or not math.isfinite(value):
        return -math.inf
    return -value if spec and not spec.greater_is_better else value
