"""Per-feature statistics and feature selection."""

from dataclasses import dataclass

import numpy as np

from tune_tae.core.chunks import iterate_chunks
from tune_tae.core.errors import UserError

CACHE_CELL_COUNT = 250_000
"""Chunk size for element-wise passes, small enough for the temporary arrays to stay in cache."""


@dataclass
class FeatureSummary:
    """Statistics of each feature's observed values, of shape (n_features,); 0 if there are none."""

    mean: np.ndarray
    variance: np.ndarray
    minimum: np.ndarray
    observed_fraction: np.ndarray
    is_constant: np.ndarray


def summarize_features(values: np.ndarray) -> FeatureSummary:
    """Summarize the columns of a matrix of shape (n_samples, n_features); NaN is missing."""
    counts, sums, squared_sums = np.zeros((3, values.shape[1]))
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    for rows in iterate_chunks(*values.shape, cells=CACHE_CELL_COUNT):
        shifted = (values[rows] - low).astype(np.float64)
        counts += len(shifted)
        if (is_missing := np.isnan(shifted)).any():
            shifted[is_missing] = 0
            counts -= is_missing.sum(axis=0)
        sums += shifted.sum(axis=0)
        squared_sums += np.einsum("ij,ij->j", shifted, shifted)
    offset, second_moment = sums / counts.clip(1), squared_sums / counts.clip(1)
    return FeatureSummary(
        mean=(np.nan_to_num(low) + offset).astype(np.float32),
        variance=np.maximum(second_moment - offset**2, 0).astype(np.float32),
        minimum=np.nan_to_num(low),
        observed_fraction=counts / len(values),
        is_constant=~(high > low),
    )


def select_features(
    values: np.ndarray, summary: FeatureSummary, max_count: int | None
) -> tuple[np.ndarray, str]:
    """Drop constant and mostly missing features, and keep the most variable of the others.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
        Transformed training values.
    summary : FeatureSummary
        Summary of `values`.
    max_count : int or None
        Number of features to keep, by median absolute deviation; None keeps all.

    Returns
    -------
    feature_index : ndarray of shape (n_selected,)
        Sorted column indices.
    note : str
        The numbers of selected and dropped features.
    """
    is_mostly_missing = summary.observed_fraction < 0.5
    is_constant = summary.is_constant & ~is_mostly_missing
    index = np.flatnonzero(~is_mostly_missing & ~is_constant)
    dropped = f"{is_constant.sum():,} constant and {is_mostly_missing.sum():,} mostly missing"
    if not len(index):
        raise UserError(
            f"--data has no feature with nonzero variance in the {len(values)} sample(s) of the "
            f"training set ({dropped} features); expected at least one"
        )
    if max_count is not None and max_count < len(index):
        dropped += f", and {len(index) - max_count:,} with a smaller median absolute deviation"
        # The variance breaks ties, which are frequent at a deviation of 0 in sparse data.
        order = np.lexsort((-summary.variance[index], -_compute_median_deviations(values)[index]))
        index = np.sort(index[order[:max_count]])
    return index, f"Features: kept {len(index):,}; dropped {dropped}."


def _compute_median_deviations(values: np.ndarray) -> np.ndarray:
    deviations = np.empty(values.shape[1], dtype=np.float32)
    for columns in iterate_chunks(*values.shape[::-1], cells=CACHE_CELL_COUNT):
        chunk = np.ascontiguousarray(values[:, columns].T)
        chunk = np.abs(chunk - _compute_row_medians(chunk)[:, None])
        deviations[columns] = _compute_row_medians(chunk)
    return deviations


def _compute_row_medians(values: np.ndarray) -> np.ndarray:
    # Several times faster than np.nanmedian: sorting is vectorized and orders NaN last.
    ordered = np.sort(values, axis=1)
    counts, row_index = (~np.isnan(values)).sum(axis=1), np.arange(len(values))
    return (ordered[row_index, (counts - 1) // 2] + ordered[row_index, counts // 2]) / 2
