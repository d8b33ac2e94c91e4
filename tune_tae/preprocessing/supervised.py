"""Supervised latent coordinates: the linear directions that predict what PCA misses."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from tune_tae.preprocessing.component_basis import ComponentBasis
from tune_tae.preprocessing.projection import Projection
from tune_tae.preprocessing.ridge import LinearScores
from tune_tae.preprocessing.target_regression import TargetRegression

# Under random labels, a leave-out correlation of n subjects has a variance near 2/n, so about a
# tenth of them are positive with a square above 4/n.
_NULL_THRESHOLD = 4
_RANK_TOLERANCE = 1e-5


@dataclass
class SupervisedCoordinates:
    """The supervised dimensions of a latent space.

    Attributes
    ----------
    projection : Projection
        Maps the preprocessed features of new samples to the coordinates. Its axes have unit length
        and are orthogonal to the principal axes that the learned dimensions cover.
    train_coordinates : ndarray of shape (n_samples, supervised_dims)
        Leave-one-subject-out coordinates of the training samples. `projection` must not be applied
        to those samples, because it separates them by any label that it was fitted on.
    """

    projection: Projection
    train_coordinates: np.ndarray


def count_response_dimensions(response: np.ndarray) -> int:
    """Return the rank of a centered response: one per number, one less than the class count.

    Parameters
    ----------
    response : ndarray of shape (n_samples, n_responses)
        NaN rows mark unlabeled samples.
    """
    labeled = response[~np.isnan(response).any(axis=1)]
    return int(np.linalg.matrix_rank(labeled - labeled[:1]))


def fit_supervised_coordinates(
    regression: TargetRegression,
    features: np.ndarray,
    dimensions: Iterable[tuple[int, int]],
) -> dict[tuple[int, int], SupervisedCoordinates]:
    """Fit the supervised coordinates of several latent spaces, with one ridge path per target.

    Parameters
    ----------
    regression : TargetRegression
    features : ndarray of shape (n_samples, n_features)
        The training samples of `regression`.
    dimensions : iterable of (int, int)
        Pairs of `latent_dim` and `supervised_dims`, with ``0 < supervised_dims < latent_dim``.

    Returns
    -------
    dict of SupervisedCoordinates
        By pair. Dimensions that no target's cross-validated signal needs are the next principal
        components, so a random label usually leaves no trace in the coordinates.
    """
    basis, learned_counts = regression.basis, {pair: pair[0] - pair[1] for pair in dimensions}
    ridge_scores, reduced = regression.fit_ridge_scores(learned_counts.values()), {}
    for pair, learned_count in learned_counts.items():
        leading_scores, weighted = basis.scores[:, :learned_count], []
        for scores, response in zip(ridge_scores[learned_count], regression.responses, strict=True):
            weight = _compute_target_weight(scores, response, leading_scores, regression.groups)
            weighted.append(
                LinearScores(scores.coefficients * weight, scores.train_scores * weight)
            )
        selected = _reduce_score_dimensions(weighted, pair[1])
        reduced[pair] = _append_components(selected, basis, learned_count, pair[1])
    coefficients = np.hstack([scores.coefficients for scores in reduced.values()])
    all_axes = basis.compute_feature_weights(coefficients, features)
    split_index = np.cumsum([supervised_dims for _, supervised_dims in reduced])
    coordinates = {}
    for (pair, scores), axes in zip(reduced.items(), np.split(all_axes, split_index), strict=False):
        # The PCA skip connection divides by the same scale, so the initial latent space is an
        # orthogonal projection of the features.
        scale = float(np.sqrt(basis.scores[:, : learned_counts[pair]].var(axis=0).mean()))
        coordinates[pair] = SupervisedCoordinates(
            Projection(basis.mean, axes, scale), (scores.train_scores / scale).astype(np.float32)
        )
    return coordinates


def _compute_target_weight(
    scores: LinearScores, response: np.ndarray, leading_scores: np.ndarray, groups: np.ndarray
) -> float:
    """Scale scores to the fraction of the response's variance that they add to the components."""
    is_labeled = ~np.isnan(response).any(axis=1)
    response, predictions = response[is_labeled], scores.train_scores[is_labeled]
    if not predictions.any():
        return 0.0
    covariates = np.hstack([np.ones((len(response), 1)), leading_scores[is_labeled]])
    columns = np.hstack([response, predictions])
    residuals = columns - covariates @ np.linalg.lstsq(covariates, columns)[0]
    response_residuals, prediction_residuals = np.hsplit(residuals, 2)
    covariance = max(np.vdot(response_residuals, prediction_residuals), 0)
    explained = covariance**2 / max(np.square(prediction_residuals).sum(), np.finfo(float).tiny)
    subject_count = len(np.unique(groups[is_labeled]))
    explained -= np.square(response_residuals).sum() * _NULL_THRESHOLD / subject_count
    total = response.var(axis=0).sum() * len(response)
    if explained <= total * _RANK_TOLERANCE:
        return 0.0
    # A target with many classes must not displace the others.
    fraction = explained / total / count_response_dimensions(response)
    return float(np.sqrt(fraction / predictions.var(axis=0).sum()))


def _reduce_score_dimensions(target_scores: list[LinearScores], count: int) -> LinearScores:
    """Keep at most `count` combinations of largest variance, with orthonormal coefficients."""
    coefficients = np.hstack([scores.coefficients for scores in target_scores])
    train_scores = np.hstack([scores.train_scores for scores in target_scores])
    centered = train_scores - train_scores.mean(axis=0)
    _, singular_values, directions = scipy.linalg.svd(centered, full_matrices=False)
    rank = min(count, int(np.sum(singular_values > singular_values[0] * _RANK_TOLERANCE)))
    mixing = directions[:rank].T
    # A singular vector's sign is arbitrary, and must not depend on the linear algebra library.
    mixing = mixing * np.sign(mixing[np.abs(mixing).argmax(axis=0), np.arange(rank)])
    _, triangle = np.linalg.qr(coefficients @ mixing)
    triangle *= np.sign(np.diag(triangle))[:, None]
    mixing = mixing @ np.linalg.pinv(triangle, rcond=_RANK_TOLERANCE)
    return LinearScores(coefficients @ mixing, train_scores @ mixing)


def _append_components(
    scores: LinearScores, basis: ComponentBasis, first_component: int, total_count: int
) -> LinearScores:
    """Extend `scores` to `total_count` columns with the components from `first_component` on."""
    missing_count = total_count - scores.coefficients.shape[1]
    selector = np.eye(basis.scores.shape[1], missing_count, -first_component, basis.scores.dtype)
    return LinearScores(
        np.hstack([scores.coefficients, selector]),
        np.hstack([scores.train_scores, basis.scores @ selector]),
    )
