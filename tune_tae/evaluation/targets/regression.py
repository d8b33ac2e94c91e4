"""A continuous target, with a ridge probe."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError
from tune_tae.evaluation.concordance import divide_with_nan_fallback
from tune_tae.evaluation.intervals import WeightedMetrics, count_subjects
from tune_tae.evaluation.linear_probes import fit_ridge_probe
from tune_tae.evaluation.probe import Probe
from tune_tae.evaluation.targets.base import (
    MISSING_STRATUM,
    Target,
    describe_missing_values,
    get_observed_mask,
    register_target,
)
from tune_tae.evaluation.targets.columns import parse_numbers

_MIN_SUBJECT_COUNT = 10
_STRATUM_QUANTILES = (0.25, 0.5, 0.75)


@register_target
@dataclass
class RegressionTarget(Target):
    """A number. `y` and the predictions have one column, in the units of the sample sheet."""

    kind = "continuous"
    primary_metric = "r2"
    metric_ranges: ClassVar = {"r2": (-np.inf, 1), "rmse": (0, np.inf), "mae": (0, np.inf)}

    @classmethod
    def from_columns(
        cls, table: pd.DataFrame, groups: np.ndarray, min_group_count: int, notes: list[str]
    ) -> Self:
        target = super().from_columns(table, groups, min_group_count, notes)
        y = target.encode_values(table)
        observed, required_count = get_observed_mask(y), max(min_group_count, _MIN_SUBJECT_COUNT)
        if (subject_count := count_subjects(groups[observed])) < required_count:
            raise UserError(
                f"--target {target.name} requires a non-missing value for at least "
                f"{required_count} subjects, got {subject_count}; add the missing values or choose "
                "another column"
            )
        if np.ptp(y[observed]) == 0:
            raise UserError(
                f"--target {target.name} is constant ({y[observed][0, 0]:g} in every sample), "
                "expected at least 2 unique values; choose another column"
            )
        return target

    def encode_values(self, obs: pd.DataFrame) -> np.ndarray:
        return parse_numbers(obs[self.columns[0]], "--target")[:, None]

    def get_strata(self, y: np.ndarray) -> np.ndarray:
        quartiles = np.searchsorted(np.nanquantile(y, _STRATUM_QUANTILES), y[:, 0])
        return np.where(get_observed_mask(y), quartiles, MISSING_STRATUM)

    def fit_probe(self, Z: np.ndarray, y: np.ndarray) -> Probe:
        observed = get_observed_mask(y)
        if not observed.any():
            return Probe(np.zeros((1, Z.shape[1])), np.zeros(1))
        return fit_ridge_probe(Z[observed], y[observed, 0])

    def compute_primary_metric(
        self,
        y: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray,
        fold_ids: np.ndarray | None = None,
    ) -> np.ndarray:
        """Compute R²; under cross-validation, against the mean of each fold's training samples.

        Against the pooled mean, which has seen the held-out values, predicting the training mean
        would score below zero, by about 2 / n_samples.
        """
        observed = get_observed_mask(y)
        if not observed.any():
            return np.full(len(weights), np.nan)
        deviations = np.where(observed, y[:, 0] - y[observed, 0][0], 0)
        if fold_ids is not None:
            fold_index = np.unique(fold_ids, return_inverse=True)[1]
            sums, counts = (np.bincount(fold_index, values) for values in (deviations, observed))
            training_means = (sums.sum() - sums) / (counts.sum() - counts).clip(1)
            deviations -= observed * training_means[fold_index]
        errors = np.nan_to_num(y[:, 0] - predictions[:, 0])
        terms = np.column_stack([errors**2, deviations**2, deviations, observed])
        residual, squares, deviation_sum, total_weight = (weights @ terms).T
        total = squares
        if fold_ids is None:
            total = squares - divide_with_nan_fallback(deviation_sum**2, total_weight)
        return 1 - divide_with_nan_fallback(residual, np.where(total > 1e-12 * squares, total, 0))

    def compute_metrics(
        self,
        y: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray,
        fold_ids: np.ndarray | None = None,
    ) -> WeightedMetrics:
        errors = np.nan_to_num(y[:, 0] - predictions[:, 0])
        total_weight = weights @ get_observed_mask(y)
        return {
            "r2": self.compute_primary_metric(y, predictions, weights, fold_ids),
            "rmse": np.sqrt(divide_with_nan_fallback(weights @ errors**2, total_weight)),
            "mae": divide_with_nan_fallback(weights @ np.abs(errors), total_weight),
        }

    def get_chance_level(self, y: np.ndarray) -> float:
        return 0.0

    def tabulate_predictions(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{self.name}_prediction": predictions[:, 0]}

    def describe_values(self, y: np.ndarray) -> str:
        low, median, high = np.nanquantile(y, [0, 0.5, 1])
        return (
            f"{self.name} (continuous: {get_observed_mask(y).sum():,} values from {low:g} to "
            f"{high:g}, median {median:g}{describe_missing_values(y)})"
        )
