"""Attribute vectors: latent directions from group B to group A (after Liu and Heer)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import stats

from tune_tae.inference.latent_model import LatentModel

Method = Literal["centroid", "svm"]


@dataclass
class AttributeVector:
    """A latent segment, or a stack of them: each end has shape (..., latent_dim)."""

    end_a: np.ndarray
    end_b: np.ndarray

    @property
    def direction(self) -> np.ndarray:
        """Unit vector from B to A."""
        return _normalize_vectors(self.end_a - self.end_b)

    def compute_vector_projections(self, latent: np.ndarray) -> np.ndarray:
        """Return each row's signed distance from the midpoint, positive toward A."""
        return (latent - (self.end_a + self.end_b) / 2) @ self.direction

    def project_onto_direction(self, direction: np.ndarray) -> "AttributeVector":
        """Return the projection onto the line with `direction` through the same midpoint."""
        midpoint, direction = (self.end_a + self.end_b) / 2, _normalize_vectors(direction)
        offset = np.vecdot(self.end_a - midpoint, direction)[..., None] * direction
        return AttributeVector(midpoint + offset, midpoint - offset)

    def select_vectors(self, rows: slice) -> "AttributeVector":
        """Return part of a stack."""
        return AttributeVector(self.end_a[rows], self.end_b[rows])


def fit_attribute_vector(
    latent: np.ndarray, is_a: np.ndarray, method: Method = "centroid"
) -> AttributeVector:
    """Fit the vector between the two centroids; ``"svm"`` projects it onto a linear SVM's normal.

    Parameters
    ----------
    latent : ndarray of shape (n_samples, latent_dim)
    is_a : ndarray of bool of shape (n_samples,)
    method : {"centroid", "svm"}
    """
    vector = AttributeVector(latent[is_a].mean(axis=0), latent[~is_a].mean(axis=0))
    if method == "centroid":
        return vector
    from sklearn.svm import LinearSVC

    classifier = LinearSVC(class_weight="balanced", dual=False, tol=1e-8, max_iter=10_000)
    return vector.project_onto_direction(classifier.fit(_standardize_latent(latent), is_a).coef_[0])


def approximate_vectors(
    latent: np.ndarray, centroids_a: np.ndarray, centroids_b: np.ndarray, method: Method
) -> AttributeVector:
    """Return the results of `fit_attribute_vector` for permuted labels, from their centroids.

    With permuted labels nearly every sample violates the margin. The squared hinge loss is then a
    squared error, and the SVM's normal is the ridge discriminant, which has a closed form.
    """
    vectors = AttributeVector(centroids_a, centroids_b)
    if method == "centroid":
        return vectors
    standardized = _standardize_latent(latent)
    regularized_scatter = standardized.T @ standardized + np.eye(latent.shape[1]) / 2
    return vectors.project_onto_direction(
        np.linalg.solve(regularized_scatter, vectors.direction.T).T
    )


def fit_single_dimension_vector(
    latent: np.ndarray, is_a: np.ndarray
) -> tuple[AttributeVector, int]:
    """Return the vector along the dimension whose AUC is furthest from 0.5, and its index."""
    mean_ranks = stats.rankdata(latent, axis=0)[is_a].mean(axis=0)
    dimension = int(np.abs(mean_ranks - (len(latent) + 1) / 2).argmax())
    return fit_attribute_vector(latent, is_a).project_onto_direction(
        np.eye(latent.shape[1])[dimension]
    ), dimension


def decode_differences(model: LatentModel, vector: AttributeVector) -> np.ndarray:
    """Return decoded A minus decoded B, of shape (n_vectors, n_features), on the value scale."""
    decoded_a, decoded_b = (
        model.preprocessor.invert_unit_range(model.decode(np.atleast_2d(end)))
        for end in (vector.end_a, vector.end_b)
    )
    return decoded_a - decoded_b


def _normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def _standardize_latent(latent: np.ndarray) -> np.ndarray:
    """Center, and divide all dimensions by one scale, so that a rotation changes no result."""
    centered = latent - latent.mean(axis=0)
    return centered / max(centered.std(), 1e-30)
