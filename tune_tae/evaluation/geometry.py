"""How well a latent space keeps the distances from held-out to training samples."""

from dataclasses import dataclass

import numpy as np

from tune_tae.core.chunks import iterate_chunks
from tune_tae.evaluation.samples import SampleResults

_MAX_NEIGHBOR_COUNT = 10
_MAX_QUERY_COUNT = 1000
_MAX_REFERENCE_COUNT = 256
_MAX_CHUNK_CELLS = 16_000_000


@dataclass
class GeometryEvaluator:
    """Euclidean neighbors and distance ranks in feature space, to compare latent spaces with.

    Attributes
    ----------
    query_index : ndarray of shape (n_queries,)
        The evaluated held-out samples: all, or a seeded subsample of many.
    reference_index : ndarray of shape (n_references,)
        The training samples of the distance correlation: all, or a seeded subsample.
    neighbor_index : ndarray of shape (n_queries, n_neighbors)
        Each query's nearest training samples.
    distance_ranks : ndarray of shape (n_queries, n_references)
        Ranks of each query's distances, centered and scaled to unit norm.
    """

    query_index: np.ndarray
    reference_index: np.ndarray
    neighbor_index: np.ndarray
    distance_ranks: np.ndarray

    @classmethod
    def from_features(cls, training: np.ndarray, held_out: np.ndarray) -> "GeometryEvaluator":
        """Build the evaluator from preprocessed features, each (n_samples, n_features)."""
        rng = np.random.default_rng(0)
        query_index = np.sort(rng.permutation(len(held_out))[:_MAX_QUERY_COUNT])
        reference_index = np.sort(rng.permutation(len(training))[:_MAX_REFERENCE_COUNT])
        neighborhoods = _compute_neighborhoods(training, held_out[query_index], reference_index)
        return cls(query_index, reference_index, *neighborhoods)

    def evaluate_latent(
        self, training: np.ndarray, held_out: np.ndarray, metric: str = "euclidean"
    ) -> SampleResults:
        """Compute each held-out sample's neighbor recall and distance correlation.

        Parameters
        ----------
        training, held_out : ndarray of shape (n_samples, n_dimensions)
            Latent coordinates of the samples given to `from_features`.
        metric : {"euclidean", "cosine", "pearson"}
            The distance in the latent space.

        Returns
        -------
        SampleResults
            Without predictions and squared errors.
        """
        neighbor_index, distance_ranks = _compute_neighborhoods(
            _normalize_for_metric(training, metric),
            _normalize_for_metric(held_out[self.query_index], metric),
            self.reference_index,
        )
        is_recalled = (neighbor_index[:, :, None] == self.neighbor_index[:, None]).any(axis=1)
        recall, correlation = np.full((2, len(held_out)), np.nan)
        recall[self.query_index] = is_recalled.mean(axis=1)
        correlation[self.query_index] = np.einsum("ij,ij->i", distance_ranks, self.distance_ranks)
        return SampleResults(neighbor_recall=recall, distance_correlation=correlation)

    def evaluate_pca(
        self, training: np.ndarray, held_out: np.ndarray, squared_norms: np.ndarray
    ) -> SampleResults:
        """Evaluate unscaled principal component scores, with their reconstruction errors.

        `squared_norms` are the held-out samples' squared distances from the training mean.
        """
        results = self.evaluate_latent(training, held_out)
        results.squared_errors = squared_norms - np.square(held_out, dtype=float).sum(axis=1)
        return results


def get_neighbor_count(training_count: int) -> int:
    """Return the number of neighbors that neighbor recall uses for this many training samples."""
    return max(1, min(_MAX_NEIGHBOR_COUNT, training_count // 5))


def compute_squared_errors(
    inputs: np.ndarray, reconstructed: np.ndarray, scale: float, residuals: np.ndarray
) -> np.ndarray:
    """Compute each sample's squared reconstruction error in the full feature space.

    Parameters
    ----------
    inputs, reconstructed : ndarray of shape (n_samples, n_inputs)
        The network's inputs and outputs.
    scale : float
        The factor from input units to feature units.
    residuals : ndarray of shape (n_samples,)
        The squared error of the projection onto the inputs.
    """
    errors = reconstructed - inputs
    return np.einsum("ij,ij->i", errors, errors, dtype=float) * scale**2 + residuals


def _normalize_for_metric(points: np.ndarray, metric: str) -> np.ndarray:
    """Return points whose Euclidean distances are in the order of the metric's."""
    if metric == "euclidean":
        return points
    if metric == "pearson":
        points = points - points.mean(axis=1, keepdims=True)
    return points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)


def _compute_neighborhoods(
    training: np.ndarray, queries: np.ndarray, reference_index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's nearest training samples and its normalized distance ranks."""
    mean, neighbor_count = training.mean(axis=0), get_neighbor_count(len(training))
    neighbor_index = np.empty((len(queries), neighbor_count), dtype=np.int64)
    reference_distances = np.empty((len(queries), len(reference_index)), dtype=np.float32)
    for rows in iterate_chunks(len(queries), len(training), cells=_MAX_CHUNK_CELLS):
        # Half the squared distance, minus the query's own term, which changes no rank.
        distances = np.zeros((len(queries[rows]), len(training)), dtype=np.float32)
        for columns in iterate_chunks(len(mean), len(training), cells=_MAX_CHUNK_CELLS):
            centered = np.subtract(training[:, columns], mean[columns], dtype=np.float32)
            distances += np.einsum("ij,ij->i", centered, centered) / 2
            distances -= (queries[rows, columns] - mean[columns]) @ centered.T
        partition = np.argpartition(distances, neighbor_count - 1, axis=1)
        neighbor_index[rows] = partition[:, :neighbor_count]
        reference_distances[rows] = distances[:, reference_index]
    return neighbor_index, _compute_normalized_ranks(reference_distances)


def _compute_normalized_ranks(values: np.ndarray) -> np.ndarray:
    """Rank each row, averaging ties; `scipy.stats` would add a slow import to every worker."""
    order = np.argsort(values, axis=1)
    starts_run = np.diff(np.take_along_axis(values, order, axis=1), axis=1, prepend=-np.inf) > 0
    starts = np.flatnonzero(starts_run)
    lengths = np.diff(starts, append=values.size)
    centered_ranks = starts % values.shape[1] + (lengths - values.shape[1]) / 2
    ranks = np.empty(values.shape, dtype=np.float32)
    np.put_along_axis(ranks, order, centered_ranks.repeat(lengths).reshape(values.shape), axis=1)
    return ranks / np.linalg.norm(ranks, axis=1, keepdims=True).clip(1e-12)
