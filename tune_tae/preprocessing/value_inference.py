"""Inference of the value type of a matrix from its distribution and its sample totals."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tune_tae.preprocessing.feature_selection import summarize_features

MAX_SHALLOW_LIBRARY_SIZE = 3e6
"""A sample total above this value cannot be TPM."""

_SUBSAMPLE_CELL_COUNT, _MIN_SUBSAMPLE_SIZE = 500_000, 64
_MAX_USUAL_LOG, _MAX_LOG = 30, 64
_MIN_DEPTH_SHARE, _MIN_LOG_DEPTH_SD = 0.05, 0.1
_MAX_CONSTANT_TOTAL_SD = 0.02
_CPG_NAME_PATTERN = re.compile(r"(?i)cg\d{8}|ch\.\w+\.\d+")


class InferredKind(NamedTuple):
    """A value kind (counts, linear, logged or betas) with the observation that decided it."""

    kind: str
    evidence: str


def subsample_rows(raw: np.ndarray) -> np.ndarray:
    """Return evenly spaced rows of `raw` that have an observed value, for summary statistics."""
    row_count = max(_SUBSAMPLE_CELL_COUNT // raw.shape[1], _MIN_SUBSAMPLE_SIZE)
    subsample = raw[:: max(1, len(raw) // row_count)]
    return subsample[~np.isnan(subsample).all(axis=1)]


def infer_value_kind(
    subsample: np.ndarray, feature_names: Sequence[str], low: float, high: float
) -> InferredKind:
    """Infer the value type of a matrix.

    Parameters
    ----------
    subsample : ndarray of shape (n_samples, n_features)
        Output of `subsample_rows`; NaN is missing.
    feature_names : sequence of str
        Names of the columns; CpG probe ids are evidence of methylation.
    low, high : float
        Minimum and maximum of the whole matrix.
    """
    observed = subsample[~np.isnan(subsample)]
    if not observed.any():
        return InferredKind("betas" if low >= 0 and high <= 1 else "logged", "the values are 0")
    if low < 0:
        return _infer_value_scale(subsample, observed, high)
    if high <= 100 and _has_cpg_names(feature_names):
        return InferredKind("betas", f"the features are CpG probes with values up to {high:g}")
    if infer_proportion_total(subsample) == 1:
        return InferredKind("linear", "each sample sums to at most 1")
    if high <= 1:
        return InferredKind("betas", "the values are between 0 and 1")
    if high <= 100 and _is_percent_methylation(observed):
        return InferredKind("betas", "the values are between 0 and 100 with no upper tail")
    totals = compute_sample_totals(subsample)
    if high > 2 and np.mean(is_fractional(observed[observed > 0])) < 0.01:
        if has_constant_total(totals) and 5e5 < np.median(totals) < 1.05e6:
            return InferredKind("linear", "each sample has the same total, of about a million")
        return InferredKind("counts", "the values are whole numbers")
    inferred = _infer_value_scale(subsample, observed, high)
    if inferred.kind == "linear" and high > _MAX_USUAL_LOG:
        is_deep = np.median(totals) > MAX_SHALLOW_LIBRARY_SIZE and np.mean(observed == 0) > 0.02
        if is_deep or has_depth_effect(subsample):
            evidence = f"the sample totals range from {totals.min():,.0f} to {totals.max():,.0f}"
            return InferredKind("counts", evidence)
    return inferred


def compute_sample_totals(values: np.ndarray) -> np.ndarray:
    """Sum each row, and extrapolate to its missing values by their features' usual share."""
    observed = ~np.isnan(values)
    totals: np.ndarray = np.asarray(np.nansum(values, axis=1, dtype=np.float64))
    if observed.all():
        return totals
    means = np.abs(np.nansum(values, axis=0, dtype=np.float64)) / observed.sum(axis=0).clip(1)
    return totals * means.sum() / np.maximum(observed @ means, 1e-30)


def has_constant_total(totals: np.ndarray) -> bool:
    """Return whether the sample totals agree within about 2%."""
    median = np.median(totals)
    return bool(np.quantile(np.abs(totals - median), 0.8) <= _MAX_CONSTANT_TOTAL_SD * median)


def is_fractional(values: np.ndarray) -> np.ndarray:
    """Return a mask of the values that are neither whole numbers nor NaN."""
    return np.floor(values) < values


def has_depth_effect(values: np.ndarray) -> bool:
    """Return whether the sample totals of a linear matrix act as a factor on its features.

    Dividing by the totals must remove a share of the log variance from most of the frequently
    detected features. Totals that follow a few dominant features, as in FPKM, add variance.
    """
    totals = compute_sample_totals(values)
    values, log_totals = values[totals > 0], np.log(totals[totals > 0], dtype=np.float32)
    if len(values) < 3 or log_totals.std() < _MIN_LOG_DEPTH_SD:
        return False
    detection_rates = np.mean(values > 0, axis=0)
    values = values[:, detection_rates >= 0.85 * np.quantile(detection_rates, 0.98)]
    logs = np.log(np.where(values > 0, values, np.nan))
    before, after = (
        summarize_features(matrix).variance for matrix in (logs, logs - log_totals[:, None])
    )
    # Dividing by the total of p independent features removes 1/p of the variance by chance.
    return bool(np.mean(after < before * (1 - _MIN_DEPTH_SHARE - 1 / values.shape[1])) > 2 / 3)


def infer_proportion_total(values: np.ndarray) -> float | None:
    """Return 1 for proportions, 100 for percentages of a sample, and otherwise None."""
    if values.shape[1] < 5 or not values.size or np.nanmin(values) < 0:
        return None
    totals = np.nansum(values, axis=1)
    if 0 < totals.max() <= 1.02:
        return 1
    return 100 if totals.max() <= 102 and np.median(totals) > 90 else None


def infer_count_log_base(values: np.ndarray) -> float | None:
    """Return the base for which the matrix is log(count + 1), or None if there is none."""
    positive = values[values > 0]
    if len(positive) < 100 or np.nanmin(values) < 0:
        return None
    smallest = np.unique(positive)[:30].astype(np.float64)
    for base in (2.0, np.e, 10.0):
        counts = base ** np.minimum(smallest, _MAX_LOG) - 1
        is_count = (np.abs(counts - counts.round()) < 0.1) & (counts > 0.5) & (counts < 1e4)
        if len(smallest) >= 10 and is_count.mean() > 0.8:
            return base
    return None


def _has_cpg_names(feature_names: Sequence[str]) -> bool:
    names = feature_names[:: max(1, len(feature_names) // 100)]
    return 2 * sum(bool(_CPG_NAME_PATTERN.match(name)) for name in names) > len(names)


def _is_percent_methylation(observed: np.ndarray) -> bool:
    """Methylation spans 0 to 100 and accumulates at the upper bound instead of tailing off."""
    low, high = np.quantile(observed, [0.05, 0.99])
    return bool(high > 75 and high - low > 50 and np.mean(observed > 0.8 * high) > 0.02)


def _infer_value_scale(subsample: np.ndarray, observed: np.ndarray, high: float) -> InferredKind:
    # Quantiles decide, since a few z-scores can be very large.
    lower, upper, extreme = np.quantile(observed, [0.01, 0.99, 0.999])
    is_signed = observed.min() < 0
    is_symmetric = is_signed and upper < -5 * lower
    if is_symmetric and (upper <= _MAX_USUAL_LOG or np.mean(observed < 0) > 0.4):
        return InferredKind("logged", "the values are spread around 0")
    bound = upper if is_signed else high
    if bound > _MAX_USUAL_LOG:
        is_skewed = upper > 3 * np.median(observed[observed > 0])
        if extreme > _MAX_LOG or is_skewed:
            return InferredKind("linear", f"the values reach {high:,.4g}")
    if high > 5 and _has_proportional_spread(subsample):
        return InferredKind("linear", "the features' standard deviations grow with their means")
    return InferredKind("logged", f"the values reach only {high:.4g}")


def _has_proportional_spread(values: np.ndarray) -> bool:
    """Regress log SD on log mean in the highest features: slope 1 if linear, near 0 if logged."""
    summary = summarize_features(np.where(values == 0, np.nan, values))
    is_frequent = (summary.observed_fraction > 0.5) & (summary.variance > 0) & (summary.mean > 0)
    if is_frequent.sum() < 10:
        return False
    means, variances = summary.mean[is_frequent], summary.variance[is_frequent]
    is_high = means > np.quantile(means, 0.95) / 10
    log_means, log_deviations = np.log(means[is_high]), np.log(variances[is_high]) / 2
    if is_high.sum() < 8 or log_means.std() < 0.3:
        return False
    return bool(np.cov(log_means, log_deviations)[0, 1] / log_means.var(ddof=1) > 0.75)
