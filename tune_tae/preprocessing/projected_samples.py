"""Network inputs, with the per-sample statistics that relate them to the full features."""

from dataclasses import dataclass

import numpy as np

from tune_tae.core.chunks import iterate_chunks
from tune_tae.preprocessing.feature_selection import CACHE_CELL_COUNT
from tune_tae.preprocessing.projection import Projection


@dataclass
class ProjectedSamples:
    """Projected samples. Every field but `inputs` is in the units of the full features."""

    inputs: np.ndarray
    """Network inputs, of shape (n_samples, n_inputs)."""
    squares: np.ndarray
    """Squared distance of each sample from the training mean."""
    residuals: np.ndarray
    """The part of `squares` that is orthogonal to the projection."""
    row_sums: np.ndarray
    """Sum over √n_features, which is the coordinate along the all-ones direction."""
    norms: np.ndarray
    squared_distances: np.ndarray | None
    """Of shape (n_samples, n_samples); None without a Gram matrix."""

    @classmethod
    def from_features(
        cls,
        features: np.ndarray,
        projection: Projection,
        training_mean: np.ndarray,
        gram: np.ndarray | None = None,
    ) -> "ProjectedSamples":
        """Project preprocessed samples.

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
        projection : Projection
        training_mean : ndarray of shape (n_features,)
        gram : ndarray of shape (n_samples, n_samples), optional
            Inner products of the centered samples, from which `squared_distances` is computed.
        """
        squares, sums, norms = np.empty((3, len(features)))
        for rows in iterate_chunks(*features.shape, cells=CACHE_CELL_COUNT):
            chunk = features[rows].astype(np.float64)
            sums[rows] = chunk.sum(axis=1) / np.sqrt(features.shape[1])
            norms[rows] = np.sqrt(np.einsum("ij,ij->i", chunk, chunk))
            chunk -= training_mean
            squares[rows] = np.einsum("ij,ij->i", chunk, chunk)
        inputs = projection.project_features(features)
        residuals = np.zeros(len(features))
        if projection.axes is not None:
            captured = np.square(inputs, dtype=np.float64).sum(axis=1) * projection.scale**2
            residuals = (squares - captured).clip(0)
        distances = None
        if gram is not None:
            diagonal = np.diag(gram)
            distances = (diagonal[:, None] + diagonal - 2 * gram).clip(0).astype(np.float32)
        return cls(inputs, squares, residuals, sums, norms, distances)

    def __len__(self) -> int:
        return len(self.inputs)
