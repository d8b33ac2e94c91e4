"""How well a vector separates the two groups on samples that did not fit it."""

from collections.abc import Callable

import numpy as np

from analysis.interpretation.contrast import Contrast
from analysis.interpretation.vectors import AttributeVector
from tune_tae.evaluation.class_metrics import (
    compute_balanced_accuracy_interval,
    compute_class_metrics,
)
from tune_tae.model_selection import NO_FOLD

VectorFitter = Callable[[np.ndarray, np.ndarray], AttributeVector]


def compute_vector_projections(
    contrast: Contrast, vector: AttributeVector, fit: VectorFitter
) -> np.ndarray:
    """Return each sample's position along `vector`, of shape (n_samples,).

    A sample with a fold is placed by a vector that ``fit(latent, is_a)`` gives on the other folds.
    """
    positions = vector.compute_vector_projections(contrast.latent)
    for fold_id in np.setdiff1d(contrast.fold_ids, NO_FOLD):
        in_fold = contrast.fold_ids == fold_id
        is_fitted = contrast.is_training & ~in_fold
        fold_vector = fit(contrast.latent[is_fitted], contrast.is_a[is_fitted])
        positions[in_fold] = fold_vector.compute_vector_projections(contrast.latent[in_fold])
    return positions


def compute_separation(contrast: Contrast, positions: np.ndarray) -> dict[str, float]:
    """Return the AUC and the balanced accuracy, with its 95% interval by subject.

    They are computed on the evaluated samples; a positive position predicts group A.
    """
    evaluated, positions = (
        contrast.select_samples(contrast.is_evaluated),
        positions[contrast.is_evaluated],
    )
    codes, scores = (
        evaluated.is_a.astype(int),
        np.column_stack([np.zeros(len(positions)), positions]),
    )
    metrics = compute_class_metrics(codes, scores, np.ones((1, len(codes))))
    low, high = compute_balanced_accuracy_interval(codes, scores.argmax(axis=1), evaluated.groups)
    return {
        "auc": float(metrics["auc"][0]),
        "balanced_accuracy": float(metrics["balanced_accuracy"][0]),
        "balanced_accuracy_low": low,
        "balanced_accuracy_high": high,
    }
