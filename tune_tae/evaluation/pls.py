"""Partial least squares regression, with its component count cross-validated by subject."""

from collections.abc import Iterator

import numpy as np

from tune_tae.preprocessing.ridge import LinearScores

_FOLD_COUNT = 10
_EARLY_STOPPING_COMPONENTS = 5


def fit_pls(
    scores: np.ndarray, response: np.ndarray, groups: np.ndarray, max_components: int
) -> LinearScores:
    """Fit PLS with the component count that has the lowest cross-validated squared error.

    Parameters
    ----------
    scores : ndarray of shape (n_samples, n_inputs)
        Centered inputs, which are not standardized.
    response : ndarray of shape (n_samples, n_responses)
        NaN rows mark unlabeled samples.
    groups : ndarray of shape (n_samples,)
        Subject of each sample. No subject is divided between folds.
    max_components : int

    Returns
    -------
    LinearScores
        The training scores are out-of-fold, and zero for unlabeled samples.
    """
    labeled_index = np.flatnonzero(~np.isnan(response).any(axis=1))
    subjects, group_ids = np.unique(groups[labeled_index], return_inverse=True)
    fold_ids = (np.random.default_rng(0).permutation(len(subjects)) % _FOLD_COUNT)[group_ids]
    # One fit without each fold, and a last one on all labeled samples.
    masks = np.zeros((_FOLD_COUNT + 1, len(scores)))
    masks[:, labeled_index] = fold_ids != np.arange(_FOLD_COUNT + 1)[:, None]

    train_scores = np.zeros(response.shape)
    best = LinearScores(np.zeros((scores.shape[1], response.shape[1])), train_scores.copy())
    best_error, best_count = np.inf, 0
    response = np.nan_to_num(response)
    intercepts = masks @ response / masks.sum(axis=1, keepdims=True).clip(1)
    coefficients = best.coefficients
    path = _iterate_components(scores, response - intercepts[:, None], masks, max_components)
    for count, (rotations, projections, means, loadings) in enumerate(path, start=1):
        coefficients = coefficients + np.outer(rotations[-1], loadings[-1])
        intercepts -= means * loadings
        train_scores[labeled_index] += (
            projections[fold_ids, labeled_index, None] * loadings[fold_ids]
        )
        error = np.square((response - train_scores)[labeled_index] - intercepts[fold_ids]).sum()
        if error < best_error:
            best, best_error, best_count = (
                LinearScores(coefficients, train_scores.copy()),
                error,
                count,
            )
        elif count - best_count >= _EARLY_STOPPING_COMPONENTS:
            break
    return best


def _iterate_components(
    inputs: np.ndarray, centered_responses: np.ndarray, masks: np.ndarray, max_components: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """Run the improved kernel algorithm (Dayal and MacGregor 1997) on each mask's samples at once.

    Yields each component's input rotation, the projection of all samples, its mean over the mask,
    and the response loadings, all with one row per mask.
    """
    dtype, counts = inputs.dtype, masks.sum(axis=1, keepdims=True).clip(1)
    masked_responses = (centered_responses * masks[..., None]).astype(dtype)
    covariances = np.tensordot(masked_responses, inputs, axes=(1, 0)).astype(np.float64)
    tolerance = np.finfo(np.float32).eps * np.linalg.norm(covariances[-1])
    previous_components: list[tuple[np.ndarray, np.ndarray]] = []
    for _ in range(min(max_components, inputs.shape[1])):
        response_weights = np.linalg.eigh(covariances @ covariances.mT)[1][:, None, :, -1]
        weights = (response_weights @ covariances)[:, 0]
        norms = np.linalg.norm(weights, axis=1, keepdims=True)
        # A fit whose response is fully explained gets zero components from here on.
        rotations = weights = weights / np.where(norms > tolerance, norms, np.inf)
        for rotation, input_loading in previous_components:
            rotations = rotations - rotation * np.vecdot(input_loading, weights)[:, None]
        projections = rotations.astype(dtype) @ inputs.T
        means = np.vecdot(projections, masks)[:, None] / counts
        centered = (projections - means) * masks
        squared_norms = np.vecdot(centered, centered)[:, None].clip(np.finfo(float).tiny)
        input_loadings = centered.astype(dtype) @ inputs / squared_norms
        products = np.vecdot(covariances, rotations[:, None])
        covariances -= products[..., None] * input_loadings[:, None]
        previous_components.append((rotations, input_loadings))
        yield rotations, projections, means, products / squared_norms
