"""Chunked principal component analysis, and the linear map from features to network inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import scipy.linalg
from pydantic import Field

from tune_tae.core.chunks import iterate_chunks

MAX_GRAM_SIZE = 3000
"""Largest sample count for which a matrix of size n_samples² is computed."""

_RANK_TOLERANCE = 1e-10
_OVERSAMPLING = 32
_PRODUCT_CELL_COUNT, _GRAM_CELL_COUNT = 16_000_000, 2_000_000


@dataclass
class Projection:
    """The map (features − mean) · axesᵀ / scale; without axes, it only centers and scales."""

    mean: Annotated[np.ndarray, Field(alias="mean")]
    axes: Annotated[np.ndarray | None, Field(alias="axes")] = None
    scale: Annotated[float, Field(alias="scale")] = 1.0
    non_negative: Annotated[bool, Field(alias="non_negative")] = False
    """Whether `reconstruct_features` clips at 0."""

    def project_features(self, features: np.ndarray) -> np.ndarray:
        """Map features (n_samples, n_features) to coordinates (n_samples, n_axes)."""
        if self.axes is None:
            is_identity = self.scale == 1 and not self.mean.any()
            return features if is_identity else (features - self.mean) / np.float32(self.scale)
        coordinates = np.zeros((len(features), len(self.axes)), dtype=np.float32)
        for columns, chunk in iterate_centered_chunks(features, self.mean):
            coordinates += chunk @ self.axes[:, columns].T
        return coordinates / np.float32(self.scale)

    def reconstruct_features(self, coordinates: np.ndarray) -> np.ndarray:
        """Map coordinates (n_samples, n_axes) to features (n_samples, n_features)."""
        scaled = coordinates * np.float32(self.scale)
        features = (scaled if self.axes is None else scaled @ self.axes) + self.mean
        return features.clip(0) if self.non_negative else features


def iterate_centered_chunks(
    features: np.ndarray,
    mean: np.ndarray,
    dtype: type = np.float32,
    cell_count: int = _PRODUCT_CELL_COUNT,
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield each column slice with its centered values, in a buffer that the next one reuses."""
    buffer: np.ndarray = np.empty(min(features.size, max(cell_count, len(features))), dtype=dtype)
    for columns in iterate_chunks(len(mean), len(features), cells=cell_count):
        chunk = features[:, columns]
        centered = buffer[: chunk.size].reshape(chunk.shape)
        yield columns, np.subtract(chunk, mean[columns], dtype=dtype, out=centered)


def compute_gram_matrix(features: np.ndarray, mean: np.ndarray) -> np.ndarray | None:
    """Return the inner products of the centered samples, or None above `MAX_GRAM_SIZE` samples."""
    if len(features) > MAX_GRAM_SIZE:
        return None
    gram = np.zeros((len(features), len(features)))
    cell_count = max(_GRAM_CELL_COUNT, 2 * gram.size)
    for _, chunk in iterate_centered_chunks(features, mean, np.float64, cell_count):
        gram += chunk @ chunk.T
    return gram


def compute_principal_axes(
    features: np.ndarray,
    mean: np.ndarray,
    count: int,
    gram: np.ndarray | None,
    power_iterations: int = 4,
) -> np.ndarray:
    """Compute the top principal axes.

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
    mean : ndarray of shape (n_features,)
    count : int
        Number of axes; fewer are returned if the centered samples have a lower rank.
    gram : ndarray of shape (n_samples, n_samples) or None
        Output of `compute_gram_matrix`. With None, a randomized solver is used.
    power_iterations : int
        Number of iterations of the randomized solver.

    Returns
    -------
    ndarray of shape (n_axes, n_features)
    """
    if gram is None:
        sample_vectors = _compute_dominant_subspace(
            features, mean, count + _OVERSAMPLING, power_iterations
        )
        reduced = compute_weighted_sums(sample_vectors, features, mean).astype(np.float64)
        eigenvalues, eigenvectors = compute_top_eigenpairs(reduced @ reduced.T, count)
        axes = ((eigenvectors / np.sqrt(eigenvalues)).T @ reduced).astype(np.float32)
    else:
        eigenvalues, sample_vectors = compute_top_eigenpairs(gram, count)
        axes = compute_weighted_sums(sample_vectors / np.sqrt(eigenvalues), features, mean)
    # The sign of an axis is arbitrary and must not depend on the linear algebra library.
    for axis in axes:
        axis *= np.sign(axis[np.abs(axis).argmax()])
    return axes


def compute_top_eigenpairs(gram: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `count` positive eigenvalues, descending, and their eigenvectors as columns."""
    size = len(gram)
    values, vectors = scipy.linalg.eigh(gram, subset_by_index=(max(size - count, 0), size - 1))
    index = np.flatnonzero(values > max(values[-1], 0) * _RANK_TOLERANCE)[::-1]
    return values[index], vectors[:, index]


def compute_weighted_sums(
    weights: np.ndarray, features: np.ndarray, mean: np.ndarray
) -> np.ndarray:
    """Return weightsᵀ · (features − mean), for weights of shape (n_samples, n_combinations)."""
    combined = np.empty((weights.shape[1], features.shape[1]), dtype=np.float32)
    for columns, chunk in iterate_centered_chunks(features, mean):
        combined[:, columns] = weights.T.astype(np.float32) @ chunk
    return combined


def _compute_dominant_subspace(
    features: np.ndarray, mean: np.ndarray, size: int, iteration_count: int
) -> np.ndarray:
    """Randomized subspace iteration; that of scikit-learn needs a centered copy of the matrix."""
    shape = len(features), min(size, *features.shape)
    basis = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    for _ in range(iteration_count):
        product = np.zeros(shape, dtype=np.float32)
        for _, chunk in iterate_centered_chunks(features, mean):
            product += chunk @ (chunk.T @ basis)
        basis = scipy.linalg.qr(product, mode="economic")[0]
    return basis
