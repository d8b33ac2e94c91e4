"""Fit of a `FactorModel`, with noise variances and error thresholds from held-out samples."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tune_tae.inference.factor_model import FactorModel
from tune_tae.preprocessing.feature_selection import summarize_features
from tune_tae.preprocessing.projection import (
    compute_gram_matrix,
    compute_top_eigenpairs,
    compute_weighted_sums,
)

FALSE_POSITIVE_RATE = 0.025
"""Share of held-out samples whose error exceeds the threshold."""

_MAX_FACTOR_COUNT = 128
_MAX_FIT_SIZE, _MAX_CALIBRATION_SIZE, _MIN_HELD_OUT_SIZE = 1500, 500, 100
_FOLD_COUNT = 5
_FEATURE_COUNT_RATIO, _MIN_FEATURE_COUNT = 3, 5


class _HeldOutFold(NamedTuple):
    """Samples with a model that was fitted without them."""

    model: FactorModel
    features: np.ndarray


def fit_factor_model(
    features: np.ndarray,
    groups: np.ndarray | None = None,
    held_out_features: np.ndarray | None = None,
    fill_values: np.ndarray | None = None,
) -> FactorModel:
    """Fit the factors on training samples, and calibrate their errors on unseen samples.

    With fewer than 100 held-out samples, the training samples are also cross-validated by
    subject. At most 1,500 training samples are used, so the cost is bounded.

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
        Preprocessed training samples, without NaN.
    groups : ndarray of shape (n_samples,), optional
        Subject of each sample; by default each sample is its own.
    held_out_features : ndarray of shape (n_held_out, n_features), optional
        Preprocessed samples of other subjects.
    fill_values : ndarray of shape (n_features,), optional
        The values that stand for missing ones; they are left out of the calibration.
    """
    rng = np.random.default_rng(0)
    groups = np.arange(len(features)) if groups is None else np.asarray(groups)
    index = _sample_random_indices(len(features), _MAX_FIT_SIZE, rng)
    features, groups = features[index], groups[index]
    summary = summarize_features(features)
    gram = compute_gram_matrix(features, summary.mean)
    assert gram is not None
    factor_count = max(1, min(_MAX_FACTOR_COUNT, len(features) // 3, features.shape[1] // 3))
    model = FactorModel(
        mean=summary.mean,
        variance=summary.variance,
        loadings=_fit_loadings(features, summary.mean, gram, factor_count),
        noise_variance=summary.variance,
        error_thresholds=np.empty((2, 0)),
    )
    folds = []
    if held_out_features is not None and len(held_out_features):
        index = _sample_random_indices(len(held_out_features), _MAX_CALIBRATION_SIZE, rng)
        parts = np.array_split(held_out_features[index], _FOLD_COUNT)
        folds += [_HeldOutFold(model, part) for part in parts if len(part)]
    if held_out_features is None or len(held_out_features) < _MIN_HELD_OUT_SIZE:
        folds += _cross_validate_factor_model(model, features, groups, gram, rng)

    statistics = np.array([_sum_squared_residuals(fold, fill_values) for fold in folds])
    totals = statistics.sum(axis=0)
    feature_counts = _get_feature_count_levels(features.shape[1])
    errors = []
    for fold, fold_statistics in zip(folds, statistics, strict=True):
        # A sample must not inform the noise variances that standardize its own error.
        noise_variance = _estimate_noise_variance(totals - fold_statistics, model.variance)
        fold_model = replace(fold.model, noise_variance=noise_variance)
        observed = mask_imputed_values(fold.features, fill_values)
        errors.append(
            [_compute_imputation_errors(fold_model, observed, n, rng) for n in feature_counts]
        )
    sorted_errors = np.sort(np.hstack(errors), axis=1)
    # The conformal rank: a new sample exceeds it with probability at most FALSE_POSITIVE_RATE.
    error_count = sorted_errors.shape[1]
    rank = min(error_count, int(np.ceil((error_count + 1) * (1 - FALSE_POSITIVE_RATE))))
    return replace(
        model,
        noise_variance=_estimate_noise_variance(totals, model.variance),
        error_thresholds=np.array([feature_counts, sorted_errors[:, rank - 1]]),
    )


def _sample_random_indices(
    length: int, max_count: int, rng: np.random.Generator
) -> np.ndarray | slice:
    if length <= max_count:
        return slice(None)
    return np.sort(rng.choice(length, max_count, replace=False))


def _fit_loadings(
    features: np.ndarray, mean: np.ndarray, gram: np.ndarray, factor_count: int
) -> np.ndarray:
    """Return the principal axes times their standard deviations, as columns."""
    _, sample_vectors = compute_top_eigenpairs(gram, factor_count)
    if not sample_vectors.size:
        return np.zeros((len(mean), 1), dtype=np.float32)
    loadings = compute_weighted_sums(sample_vectors / np.sqrt(len(features)), features, mean)
    return np.ascontiguousarray(loadings.T)


def _cross_validate_factor_model(
    model: FactorModel,
    features: np.ndarray,
    groups: np.ndarray,
    gram: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[_HeldOutFold]:
    codes = pd.factorize(groups)[0]
    if codes.max() < 1:
        codes = np.arange(len(features))
    fold_ids = rng.permutation(codes.max() + 1)[codes] % _FOLD_COUNT
    for fold_id in np.unique(fold_ids):
        is_training = fold_ids != fold_id
        training = features[is_training]
        mean = training.mean(axis=0, dtype=np.float64).astype(np.float32)
        # Double centering gives the Gram matrix around this fold's mean.
        fold_gram = gram[np.ix_(is_training, is_training)]
        fold_gram -= fold_gram.mean(axis=0)
        fold_gram -= fold_gram.mean(axis=1, keepdims=True)
        loadings = _fit_loadings(training, mean, fold_gram, model.loadings.shape[1])
        yield _HeldOutFold(replace(model, mean=mean, loadings=loadings), features[~is_training])


def mask_imputed_values(features: np.ndarray, fill_values: np.ndarray | None) -> np.ndarray:
    """Return `features` with NaN where preprocessing filled in `fill_values`."""
    if fill_values is None:
        return features
    is_filled = features == fill_values
    # A lone match is a value that equals the mean by chance; masking it would cost a solve.
    is_filled[is_filled.mean(axis=1) < 0.005] = False
    return np.where(is_filled, np.nan, features)


def _sum_squared_residuals(fold: _HeldOutFold, fill_values: np.ndarray | None) -> np.ndarray:
    """Return each feature's residual sum of squares and its degrees of freedom."""
    loadings = fold.model.loadings
    axes = loadings / np.maximum(np.linalg.norm(loadings, axis=0), 1e-30)
    residuals = fold.features - fold.model.mean
    residuals -= (residuals @ axes) @ axes.T
    is_observed = ~np.isnan(mask_imputed_values(fold.features, fill_values))
    residuals *= is_observed
    leverages = np.einsum("ij,ij->i", axes, axes).clip(max=0.9)
    squares = np.einsum("ij,ij->j", residuals, residuals)
    return np.array([squares, is_observed.sum(axis=0) * (1 - leverages)])


def _estimate_noise_variance(statistics: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Shrink each feature's estimate, by one degree of freedom, toward the common noise share."""
    squares, degrees_of_freedom = statistics
    noise_share = squares.sum() / max(degrees_of_freedom @ variance, 1e-30)
    return ((squares + noise_share * variance) / (degrees_of_freedom + 1)).astype(np.float32)


def _get_feature_count_levels(feature_count: int) -> list[int]:
    levels = [feature_count]
    while levels[0] // _FEATURE_COUNT_RATIO >= _MIN_FEATURE_COUNT:
        levels.insert(0, levels[0] // _FEATURE_COUNT_RATIO)
    return levels


def _compute_imputation_errors(
    model: FactorModel, features: np.ndarray, feature_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the errors with all but `feature_count` random features hidden."""
    columns = _sample_random_indices(features.shape[1], feature_count, rng)
    masked = np.full_like(features, np.nan)
    masked[:, columns] = features[:, columns]
    return model.infer_posterior(masked).errors
