"""All principal component scores of the training samples, as a basis for linear regression."""

from dataclasses import dataclass

import numpy as np

from tune_tae.core.chunks import iterate_chunks
from tune_tae.preprocessing.projection import (
    MAX_GRAM_SIZE,
    Projection,
    compute_gram_matrix,
    compute_principal_axes,
    compute_top_eigenpairs,
    compute_weighted_sums,
)

MAX_TRUNCATED_RANK = 1024
# Eigenvalues below this fraction of the largest are rounding errors of float32 distances.
_RANK_TOLERANCE = 1e-7


@dataclass
class ComponentBasis:
    """The training samples rotated onto their principal axes, in order of decreasing variance.

    Ridge regression and PLS are invariant to rotation, so a fit on `scores` equals the fit on all
    features at a cost that depends on the sample count only. Where the Gram matrix is too large to
    compute, the basis is truncated to `MAX_TRUNCATED_RANK` components.

    Attributes
    ----------
    mean : ndarray of shape (n_features,)
    scores : ndarray of shape (n_samples, n_components)
    axes : ndarray of shape (n_components, n_features) or None
        Principal axes of a truncated basis. A complete basis derives them from the features.
    """

    mean: np.ndarray
    scores: np.ndarray
    axes: np.ndarray | None = None

    def compute_feature_weights(self, coefficients: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Convert coefficients of the components to weights of the centered features.

        Parameters
        ----------
        coefficients : ndarray of shape (n_components, n_outputs)
        features : ndarray of shape (n_samples, n_features)
            The samples that the basis was fitted on.

        Returns
        -------
        ndarray of shape (n_outputs, n_features)
        """
        if self.axes is not None:
            return coefficients.T.astype(np.float32) @ self.axes
        eigenvalues = np.einsum("ij,ij->j", self.scores, self.scores)
        sample_weights = self.scores @ (coefficients / eigenvalues[:, None])
        return compute_weighted_sums(sample_weights, features, self.mean)


def fit_component_basis(
    features: np.ndarray, squared_distances: np.ndarray | None = None
) -> ComponentBasis:
    """Compute the principal component scores of the training samples.

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
    squared_distances : ndarray of shape (n_samples, n_samples), optional
        Squared Euclidean distances between the samples, which determine the Gram matrix and
        save computing it again.

    Returns
    -------
    ComponentBasis
    """
    mean = features.mean(axis=0, dtype=np.float64).astype(np.float32)
    if squared_distances is None:
        gram = compute_gram_matrix(features, mean)
    else:
        gram = squared_distances.astype(np.float64) / -2
        gram -= gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
    if gram is None:
        axes = _compute_leading_axes(features, mean)
        return ComponentBasis(mean, Projection(mean, axes).project_features(features), axes)
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    index = np.flatnonzero(eigenvalues > eigenvalues[-1] * _RANK_TOLERANCE)[::-1]
    scores = np.ascontiguousarray(eigenvectors[:, index]) * np.sqrt(eigenvalues[index])
    return ComponentBasis(mean, scores)


def _compute_leading_axes(features: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return exact axes from the covariance of few features, and approximate ones of many."""
    if len(mean) > MAX_GRAM_SIZE:
        return compute_principal_axes(features, mean, MAX_TRUNCATED_RANK, None, power_iterations=1)
    covariance = np.zeros((len(mean), len(mean)))
    for rows in iterate_chunks(*features.shape):
        centered = np.subtract(features[rows], mean, dtype=np.float64)
        covariance += centered.T @ centered
    return compute_top_eigenpairs(covariance, MAX_TRUNCATED_RANK)[1].T.astype(np.float32)
