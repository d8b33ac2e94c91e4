"""The features at either end of a decoded difference."""

from statistics import NormalDist

import numpy as np

_Z_THRESHOLD = 2.5
TAIL_FRACTION = NormalDist().cdf(-_Z_THRESHOLD)
SideIndices = tuple[np.ndarray, np.ndarray]
"""Indices of the features that are higher in A and higher in B, by descending magnitude."""


def select_quantile_tails(difference: np.ndarray, top: int | None = None) -> SideIndices:
    """Select `top` features on each side, or by default `TAIL_FRACTION` of all features."""
    count = top or max(1, round(TAIL_FRACTION * len(difference)))
    return _select_largest_indices(difference, count), _select_largest_indices(-difference, count)


def select_deviation_tails(difference: np.ndarray) -> SideIndices:
    """Select the features that are more than 2.5 standard deviations from the mean difference."""
    centered, threshold = difference - difference.mean(), _Z_THRESHOLD * difference.std()
    return (
        _select_largest_indices(difference, int(np.sum(centered > threshold))),
        _select_largest_indices(-difference, int(np.sum(centered < -threshold))),
    )


def _select_largest_indices(values: np.ndarray, count: int) -> np.ndarray:
    order = np.argsort(-values, kind="stable")[:count]
    return order[values[order] > 0]
