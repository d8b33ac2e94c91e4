"""Held-out samples, a method's results on each of them, and the metrics of those results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tune_tae.core.metrics import EMBEDDING_METRICS, TARGET_SEPARATOR
from tune_tae.evaluation.class_metrics import average_defined_values
from tune_tae.evaluation.concordance import divide_with_nan_fallback
from tune_tae.evaluation.intervals import WeightedMetrics
from tune_tae.evaluation.probe import Probe
from tune_tae.evaluation.targets import Target

GEOMETRY_METRIC_RANGES = {
    "neighbor_recall": (0.0, 1.0),
    "reconstruction_r2": (-np.inf, 1.0),
    "distance_correlation": (-1.0, 1.0),
}
_SUPERVISED_GAIN_WEIGHT = 0.2
_GEOMETRY_FIELDS = ("neighbor_recall", "distance_correlation", "squared_errors")


@dataclass
class SampleResults:
    """A method's results, with one row per held-out sample.

    Attributes
    ----------
    predictions : dict of ndarray of shape (n_samples, n_outputs)
        By target name. A method may lack any target.
    neighbor_recall, distance_correlation : ndarray of shape (n_samples,), optional
        NaN for samples outside the evaluated subsample.
    squared_errors : ndarray of shape (n_samples,), optional
        Reconstruction errors, summed over all features.
    """

    predictions: dict[str, np.ndarray] = field(default_factory=dict)
    neighbor_recall: np.ndarray | None = None
    distance_correlation: np.ndarray | None = None
    squared_errors: np.ndarray | None = None

    @classmethod
    def concatenate_folds(cls, folds: Sequence["SampleResults"]) -> "SampleResults":
        """Pool the results of several folds, in their order."""
        predictions = {
            name: np.concatenate([fold.predictions[name] for fold in folds])
            for name in folds[0].predictions
        }
        geometry = {
            name: np.concatenate([getattr(fold, name) for fold in folds])
            for name in _GEOMETRY_FIELDS
            if getattr(folds[0], name) is not None
        }
        return cls(predictions, **geometry)


@dataclass
class EvaluationSamples:
    """What is known about the held-out samples, in the order of their `SampleResults`.

    Attributes
    ----------
    targets : sequence of Target
    target_values : dict of ndarray
        The output of each target's `encode_values`, by target name.
    groups : ndarray of shape (n_samples,)
        Subject ids.
    fold_ids : ndarray of shape (n_samples,), optional
        The fold that held out each sample. None, or one value, means a single fitted model.
    squared_norms : ndarray of shape (n_samples,), optional
        Squared distances from the training mean; needed for the reconstruction R².
    """

    targets: Sequence[Target]
    target_values: dict[str, np.ndarray]
    groups: np.ndarray
    fold_ids: np.ndarray | None = None
    squared_norms: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.fold_ids is not None and len(np.unique(self.fold_ids)) < 2:
            self.fold_ids = None

    def compute_metrics(self, results: SampleResults) -> dict[str, float]:
        """Compute every metric, under the keys of `get_metric_key`; NaN where undefined."""
        metrics = self.compute_weighted_metrics(results, np.ones((1, len(self.groups))))
        return {key: float(values[0]) for key, values in metrics.items()}

    def compute_weighted_metrics(
        self,
        results: SampleResults,
        weights: np.ndarray,
        *,
        primary_only: bool = False,
        details: bool = False,
    ) -> WeightedMetrics:
        """Compute the metrics for each row of `weights`.

        Parameters
        ----------
        results : SampleResults
        weights : ndarray of shape (n_weightings, n_samples)
        primary_only : bool
            Of each target, compute the primary metric alone.
        details : bool
            Add each target's detail metrics.

        Returns
        -------
        dict of ndarray of shape (n_weightings,)
        """
        metrics: WeightedMetrics = {}
        for target, y, predictions in self.get_predicted_targets(results):
            arguments = y, predictions, weights, self.fold_ids
            if primary_only:
                values = {target.primary_metric: target.compute_primary_metric(*arguments)}
            else:
                values = target.compute_metrics(*arguments)
            if details:
                values |= target.compute_detail_metrics(y, predictions, weights)
            metrics |= {get_metric_key(self.targets, target, name): values[name] for name in values}
        for name in ("neighbor_recall", "distance_correlation"):
            if (per_sample := getattr(results, name)) is not None:
                terms = np.column_stack([np.nan_to_num(per_sample), ~np.isnan(per_sample)])
                metrics[name] = divide_with_nan_fallback(*(weights @ terms).T)
        if results.squared_errors is not None and self.squared_norms is not None:
            terms = np.column_stack([results.squared_errors, self.squared_norms])
            metrics["reconstruction_r2"] = 1 - divide_with_nan_fallback(*(weights @ terms).T)
        return metrics

    def detect_degenerate_probes(self, results: SampleResults) -> dict[str, str]:
        """Return, by target name, the reason why its probe shows no skill, or ""."""
        return {
            target.name: target.detect_degenerate_probe(y, predictions, self.groups, self.fold_ids)
            for target, y, predictions in self.get_predicted_targets(results)
        }

    def get_predicted_targets(
        self, results: SampleResults
    ) -> list[tuple[Target, np.ndarray, np.ndarray]]:
        """Return each target that `results` predicts, with its values and its predictions."""
        return [
            (target, self.target_values[target.name], results.predictions[target.name])
            for target in self.targets
            if target.name in results.predictions
        ]


def get_metric_key(targets: Sequence[Target], target: Target, metric_name: str) -> str:
    """Return `metric_name` for the first of `targets`, and ``NAME/metric_name`` for the others."""
    is_first = target.name == targets[0].name
    return metric_name if is_first else f"{target.name}{TARGET_SEPARATOR}{metric_name}"


def compute_score(
    metrics: Mapping[str, Any],
    targets: Sequence[Target],
    pca_metrics: Mapping[str, Any],
    is_supervised: bool = False,
) -> Any:
    """Compute the default ranking metric.

    Parameters
    ----------
    metrics, pca_metrics : dict of float or of ndarray
        Of a model, and of PCA with the same dimension, on the same samples.
    targets : sequence of Target
    is_supervised : bool
        Whether a positive difference from PCA counts only a fifth. A supervised search aims at the
        best prediction with PCA's geometry, and must not trade a target for a better one.

    Returns
    -------
    float or ndarray
        The mean of the targets' primary metrics, skipping undefined ones, plus the differences
        from PCA in neighbor recall and reconstruction R².
    """
    differences = [metrics[name] - pca_metrics[name] for name in EMBEDDING_METRICS]
    if is_supervised:
        differences = [np.minimum(each, _SUPERVISED_GAIN_WEIGHT * each) for each in differences]
    score = sum(differences)
    keys = [get_metric_key(targets, target, target.primary_metric) for target in targets]
    if primary_values := [metrics[key] for key in keys if key in metrics]:
        score = score + np.nan_to_num(average_defined_values(np.stack(primary_values, axis=-1)))
    return score if np.ndim(score) else float(score)


def fit_probes(
    targets: Sequence[Target], Z: np.ndarray, target_values: Mapping[str, np.ndarray]
) -> dict[str, Probe]:
    """Fit each target's probe on the training samples `Z`, and return them by target name."""
    return {target.name: target.fit_probe(Z, target_values[target.name]) for target in targets}


def predict_targets(
    targets: Sequence[Target], probes: Mapping[str, Probe], Z: np.ndarray
) -> dict[str, np.ndarray]:
    """Apply each target's probe to the samples `Z`, and return the predictions by target name."""
    return {target.name: target.predict(probes[target.name], Z) for target in targets}
