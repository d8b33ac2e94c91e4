"""Harrell's C-index and the area under the ROC curve, for many sample weightings at once."""

import numpy as np

_MAX_DENSE_SAMPLES = 256


def divide_with_nan_fallback(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide elementwise; the result is NaN where `denominator` is not positive."""
    undefined = np.full(np.shape(numerator), np.nan)
    return np.divide(numerator, denominator, out=undefined, where=denominator > 0)


def compute_c_index(
    times: np.ndarray,
    events: np.ndarray,
    risks: np.ndarray,
    weights: np.ndarray,
    fold_ids: np.ndarray | None = None,
) -> np.ndarray:
    """Compute the fraction of comparable pairs in which the earlier event has the higher risk.

    An event is comparable with every later time, and with a censored sample at the same time.
    Tied risks count half. Time is O(n_weightings × n_samples × log n_samples).

    Parameters
    ----------
    times, events, risks : ndarray of shape (n_samples,)
        Samples with a NaN time are ignored.
    weights : ndarray of shape (n_weightings, n_samples)
        A pair has the product of its samples' weights.
    fold_ids : ndarray of shape (n_samples,), optional
        Only pairs within a fold count, as the risks of different models are not comparable.

    Returns
    -------
    ndarray of shape (n_weightings,)
        NaN where no pair is comparable.
    """
    fold_ids = np.zeros(len(times)) if fold_ids is None else fold_ids
    counts = np.zeros((2, len(weights)))
    for fold_id in np.unique(fold_ids):
        index = np.flatnonzero((fold_ids == fold_id) & ~np.isnan(times))
        # A greater key is a later time, or a censoring at the time of an event. Events are even.
        keys = 2 * np.unique(times[index], return_inverse=True)[1] + (events[index] == 0)
        order = np.argsort(keys)
        counts += _count_pairs(keys[order], index[order], risks, weights.T)
    return divide_with_nan_fallback(*counts)


def compute_auc(
    positive_index: np.ndarray, negative_index: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Compute the probability that a positive sample outscores a negative one; ties count half.

    Parameters
    ----------
    positive_index, negative_index : ndarray of int
    scores : ndarray of shape (n_samples,)
    weights : ndarray of shape (n_weightings, n_samples)

    Returns
    -------
    ndarray of shape (n_weightings,)
        NaN where either side has no weight.
    """
    return divide_with_nan_fallback(
        *_count_cross_pairs(positive_index, negative_index, scores, weights.T)
    )


def _count_pairs(
    keys: np.ndarray, index: np.ndarray, risks: np.ndarray, sample_weights: np.ndarray
) -> np.ndarray:
    """Return the concordant and the comparable weight, by bisecting the sorted `keys`."""
    is_event = keys % 2 == 0
    if not is_event.any() or keys[0] == keys[-1]:
        return np.zeros((2, sample_weights.shape[1]))
    if len(keys) <= _MAX_DENSE_SAMPLES:
        # Twice as fast as float64, and exact for the integer weights of this few samples.
        weights = sample_weights[index].astype(np.float32)
        comparable = (keys[is_event, None] < keys).astype(np.float32)
        signs = np.sign(risks[index[is_event], None] - risks[index]).astype(np.float32)
        partners = np.stack([comparable * (1 + signs) / 2, comparable]) @ weights
        return np.einsum("kew,ew->kw", partners, weights[is_event]).astype(float)
    boundaries = np.flatnonzero(np.diff(keys)) + 1
    middle = boundaries[np.abs(boundaries - len(keys) / 2).argmin()]
    earlier, later = index[:middle], index[middle:]
    return (
        _count_pairs(keys[:middle], earlier, risks, sample_weights)
        + _count_pairs(keys[middle:], later, risks, sample_weights)
        + _count_cross_pairs(earlier[is_event[:middle]], later, risks, sample_weights)
    )


def _count_cross_pairs(
    first_index: np.ndarray,
    second_index: np.ndarray,
    scores: np.ndarray,
    sample_weights: np.ndarray,
) -> np.ndarray:
    """Return the weight of the pairs whose first sample scores higher, and that of all pairs."""
    second_index = second_index[np.argsort(scores[second_index])]
    cumulative = np.zeros((len(second_index) + 1, sample_weights.shape[1]))
    np.cumsum(sample_weights[second_index], axis=0, out=cumulative[1:])
    below, up_to = (
        np.searchsorted(scores[second_index], scores[first_index], side=side)
        for side in ("left", "right")
    )
    first_weights = sample_weights[first_index]
    higher = np.einsum("iw,iw->w", first_weights, cumulative[below] + cumulative[up_to]) / 2
    return np.stack([higher, first_weights.sum(axis=0) * cumulative[-1]])
