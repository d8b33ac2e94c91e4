"""Classification metrics for many sample weightings at once, and their Wilson intervals.

Throughout, `codes` holds class indices of shape (n_samples,), where a negative index is ignored.
`probabilities` has shape (n_samples, n_classes), and `weights` (n_weightings, n_samples). Of two
classes the second is positive. More are macro-averaged over the classes that have weight.
"""

import numpy as np

from tune_tae.evaluation.concordance import compute_auc, divide_with_nan_fallback
from tune_tae.evaluation.intervals import WeightedMetrics, compute_wilson_interval


def compute_class_recalls(
    codes: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return recalls of shape (n_weightings, n_classes); NaN for a class without weight."""
    actual, _, correct = _count_prediction_outcomes(codes, probabilities, weights)
    return divide_with_nan_fallback(correct, actual)


def compute_balanced_accuracy(
    codes: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the mean recall, of shape (n_weightings,)."""
    return average_defined_values(compute_class_recalls(codes, probabilities, weights))


def compute_class_metrics(
    codes: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> WeightedMetrics:
    """Return balanced accuracy, accuracy, AUC, F1, precision, recall and MCC."""
    actual, predicted, correct = _count_prediction_outcomes(codes, probabilities, weights)
    class_count = probabilities.shape[1]
    scored = [1] if class_count == 2 else list(range(class_count))
    total, correct_total = actual.sum(axis=1), correct.sum(axis=1)
    recalls = divide_with_nan_fallback(correct, actual)
    precisions = np.where(
        actual > 0, np.nan_to_num(divide_with_nan_fallback(correct, predicted)), np.nan
    )
    f1_scores = np.where(
        actual > 0, divide_with_nan_fallback(2 * correct, actual + predicted), np.nan
    )
    covariance = correct_total * total - (actual * predicted).sum(axis=1)
    variances = [total**2 - np.square(counts).sum(axis=1) for counts in (actual, predicted)]
    mcc = np.nan_to_num(
        divide_with_nan_fallback(covariance, np.sqrt((variances[0] * variances[1]).clip(0)))
    )
    areas = [
        compute_auc(
            np.flatnonzero(codes == code),
            np.flatnonzero((codes != code) & (codes >= 0)),
            probabilities[:, code],
            weights,
        )
        for code in scored
    ]
    return {
        "balanced_accuracy": average_defined_values(recalls),
        "accuracy": divide_with_nan_fallback(correct_total, total),
        "auc": average_defined_values(np.column_stack(areas)),
        "f1": average_defined_values(f1_scores[:, scored]),
        "precision": average_defined_values(precisions[:, scored]),
        "recall": average_defined_values(recalls[:, scored]),
        "mcc": np.where(total > 0, mcc, np.nan),
    }


def compute_recall_intervals(
    codes: np.ndarray, predicted: np.ndarray, groups: np.ndarray
) -> dict[int, tuple[float, float]]:
    """Return the Wilson interval of each present class's recall, by subject (`groups`)."""
    return {
        int(code): compute_wilson_interval(predicted[codes == code] == code, groups[codes == code])
        for code in np.unique(codes[codes >= 0])
    }


def compute_balanced_accuracy_interval(
    codes: np.ndarray, predicted: np.ndarray, groups: np.ndarray
) -> tuple[float, float]:
    """Combine the classes' Wilson intervals in quadrature (MOVER), which never gives a point.

    Parameters
    ----------
    codes, predicted : ndarray of int, shape (n_samples,)
        Actual and predicted class indices.
    groups : ndarray of shape (n_samples,)
        Subject ids.

    Returns
    -------
    low, high : float
    """
    intervals = compute_recall_intervals(codes, predicted, groups)
    recalls = np.array([np.mean(predicted[codes == code] == code) for code in intervals])
    deviations = np.array(list(intervals.values())) - recalls[:, None]
    below, above = np.linalg.norm(deviations, axis=0) / len(recalls)
    return float(recalls.mean() - below), float(recalls.mean() + above)


def average_defined_values(values: np.ndarray) -> np.ndarray:
    """Average over the last axis, skipping NaN; the result is NaN where all values are."""
    return divide_with_nan_fallback(np.nansum(values, axis=-1), np.sum(~np.isnan(values), axis=-1))


def _count_prediction_outcomes(
    codes: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> list[np.ndarray]:
    """Return each class's actual, predicted and correctly predicted weight."""
    classes = np.arange(probabilities.shape[1])
    is_actual = codes[:, None] == classes
    is_predicted = (probabilities.argmax(axis=1)[:, None] == classes) & (codes[:, None] >= 0)
    indicators = np.hstack([is_actual, is_predicted, is_actual & is_predicted], dtype=float)
    return np.hsplit(weights @ indicators, 3)
