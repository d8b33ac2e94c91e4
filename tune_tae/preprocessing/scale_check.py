"""Detection of samples whose values are on another scale than the training samples."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from tune_tae.core.chunks import iterate_chunks
from tune_tae.preprocessing import value_inference
from tune_tae.preprocessing.feature_selection import CACHE_CELL_COUNT, FeatureSummary

_SPREAD_FACTOR = 1.5
_MEDIAN_SPREAD_FACTOR = 1.2  # Log bases 2 and e differ by a factor of 1.44.
_LEVEL_MARGIN = 0.5
_MIN_COHORT_SIZE = 5


@dataclass
class ScaleCheck:
    """The 1% and 99% quantiles of the level and the spread of the training samples."""

    feature_variance: Annotated[np.ndarray, Field(alias="feature_variance")]
    level_range: Annotated[list[float], Field(alias="levels")]
    spread_range: Annotated[list[float], Field(alias="spreads")]

    @classmethod
    def fit(cls, values: np.ndarray, summary: FeatureSummary) -> "ScaleCheck":
        """Fit on transformed training values of shape (n_samples, n_features)."""
        subsample = values[:: max(1, len(values) // 200)]
        profiles = compute_scale_profiles(subsample, summary.mean, summary.variance)
        level_range, spread_range = np.quantile(profiles, [0.01, 0.99], axis=1).T.tolist()
        return cls(summary.variance, level_range, spread_range)

    def find_outliers(self, profiles: np.ndarray) -> np.ndarray:
        """Return a mask of the samples whose profile is far outside the training range."""
        levels, spreads = profiles
        return (
            (levels < self.level_range[0] - _LEVEL_MARGIN)
            | (levels > self.level_range[1] + _LEVEL_MARGIN)
            | (spreads < self.spread_range[0] / _SPREAD_FACTOR)
            | (spreads > self.spread_range[1] * _SPREAD_FACTOR)
        )

    def has_shifted_spread(self, profiles: np.ndarray) -> bool:
        """Return whether the median spread of the samples indicates another log base."""
        margin = 1.0 if profiles.shape[1] >= _MIN_COHORT_SIZE else 1.1
        low = min(self.spread_range[0] / margin, 1 / _MEDIAN_SPREAD_FACTOR)
        high = max(self.spread_range[1] * margin, _MEDIAN_SPREAD_FACTOR)
        return not low <= np.median(profiles[1]) <= high


def is_depth_normalized(raw: np.ndarray) -> bool:
    """Return whether a matrix is TPM or FPKM, by the rule that identifies training counts."""
    subsample = value_inference.subsample_rows(raw)
    if not value_inference.is_fractional(subsample).any():
        return False
    totals = value_inference.compute_sample_totals(subsample)
    if len(subsample) < _MIN_COHORT_SIZE:
        return bool(np.allclose(totals, 1e6, rtol=0.05))
    is_shallow = np.median(totals) <= value_inference.MAX_SHALLOW_LIBRARY_SIZE
    value_range = np.nanmin(subsample), np.nanmax(subsample)
    kind, _ = value_inference.infer_value_kind(subsample, [], *value_range)
    return bool(is_shallow and kind != "counts")


def compute_scale_profiles(
    values: np.ndarray, feature_mean: np.ndarray, feature_variance: np.ndarray
) -> np.ndarray:
    """Compare each sample with the training samples on its observed features.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
        Transformed values; NaN is missing.
    feature_mean, feature_variance : ndarray of shape (n_features,)
        Statistics of the training samples.

    Returns
    -------
    ndarray of shape (2, n_samples)
        Level (difference of the means) and spread (standard deviation), both in units of the
        standard deviation of all training values.
    """
    profiles = np.empty((2, len(values)))
    center = feature_mean.mean()  # Squares around it are precise enough in float32.
    offsets = feature_mean - center
    moments = np.stack([np.ones_like(offsets), offsets, offsets**2 + feature_variance])
    for rows in iterate_chunks(*values.shape, cells=CACHE_CELL_COUNT):
        chunk = values[rows] - center
        is_observed = ~np.isnan(chunk)
        chunk[~is_observed] = 0
        counts, *sums = moments @ is_observed.T.astype(np.float32)
        counts = np.maximum(counts, 1)
        expected_mean, expected_square = sums / counts
        expected_spread = np.sqrt(np.maximum(expected_square - expected_mean**2, 1e-24))
        mean = chunk.sum(axis=1) / counts.astype(np.float64)
        variance = np.einsum("ij,ij->i", chunk, chunk) / counts - mean**2
        profiles[:, rows] = [mean - expected_mean, np.sqrt(variance.clip(0))] / expected_spread
    return profiles
