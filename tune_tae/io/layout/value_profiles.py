"""Statistics of the values in candidate rows, on subsamples of bounded size."""

import numpy as np
import pandas as pd

MAX_PROFILE_LENGTH = 2000
MIN_PROFILE_LENGTH = 20
_MAX_ROUNDING_ERROR = 0.005


def subsample_index(index: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced elements."""
    return index[:: (len(index) - 1) // max_count + 1] if len(index) else index


def extract_profiles(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the rows at a subsample of the columns, as float64 with NaN for infinities."""
    profiles = values[np.ix_(rows, subsample_index(columns, MAX_PROFILE_LENGTH))].astype(float)
    return np.where(np.isinf(profiles), np.nan, profiles)


def compute_value_type_fractions(profiles: np.ndarray) -> np.ndarray:
    """Return each row's fractions of non-integers, negatives and values outside [0, 1].

    Parameters
    ----------
    profiles : ndarray of shape (n_rows, n_values)

    Returns
    -------
    ndarray of shape (n_rows, 3)
    """
    is_type = [profiles % 1 > 0, profiles < 0, (profiles < 0) | (profiles > 1)]
    value_counts = np.maximum(np.isfinite(profiles).sum(axis=1), 1)
    return np.sum(is_type, axis=2).T / value_counts[:, None]


def detect_value_type_mismatch(profiles: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return for each row whether its type of values occurs in no reference row."""
    fractions, reference_fractions = map(compute_value_type_fractions, (profiles, reference))
    has_new_type = (reference_fractions.max(axis=0) == 0) & (fractions > 0.1)
    lacks_usual_type = (reference_fractions.min(axis=0) > 0.3) & (fractions == 0)
    lacks_usual_type[:, 1] = False  # A sample of centered data may have no negative value.
    return (has_new_type | lacks_usual_type).any(axis=1)


def compute_ranks(profiles: np.ndarray) -> np.ndarray:
    """Return the percentile ranks within each row, with 0.5 for missing values."""
    return pd.DataFrame(profiles).rank(axis=1, pct=True).fillna(0.5).to_numpy()


def compute_correlations(profiles: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return each row's Pearson correlation with `target`, or 0 where it is undefined."""
    centered, centered_target = (_center_rows(each) for each in (profiles, target[None]))
    norms = np.linalg.norm(centered, axis=1) * np.linalg.norm(centered_target)
    return centered @ centered_target[0] / np.where(norms > 0, norms, np.inf)


def is_weighted_sum(profile: np.ndarray, profiles: np.ndarray) -> bool:
    """Return whether `profile` is, up to rounding, a positive combination of several rows."""
    is_complete = np.isfinite(profile) & np.isfinite(profiles).all(axis=0)
    scales = np.abs(profiles[:, is_complete]).mean(axis=0)
    if np.count_nonzero(scales) < 3 * len(profiles):
        return False
    scales += np.median(scales[scales > 0])  # Neither large nor rounded small values dominate.
    design, target = (profiles[:, is_complete] / scales).T, profile[is_complete] / scales
    weights = np.linalg.lstsq(design, target)[0]
    is_exact = np.std(design @ weights - target) < _MAX_ROUNDING_ERROR * np.std(target)
    weights /= max(np.abs(weights).max(), 1e-12)
    return bool(is_exact and weights.min() > -0.05 and np.sum(weights > 0.05) > 1)


def compute_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """Return the mean of the non-missing values along `axis`, or 0 where there are none."""
    return np.nansum(values, axis=axis) / np.maximum(np.isfinite(values).sum(axis=axis), 1)


def compute_range(values: np.ndarray, axis: int) -> np.ndarray:
    """Return the maximum minus the minimum along `axis`, or NaN where all values are missing."""
    return np.fmax.reduce(values, axis=axis) - np.fmin.reduce(values, axis=axis)


def _center_rows(profiles: np.ndarray) -> np.ndarray:
    return np.nan_to_num(profiles - compute_mean(profiles, axis=1)[:, None])
