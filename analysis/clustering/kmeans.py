"""Weighted k-means for many resamples at once.

Consensus clustering needs tens of thousands of small fits, whose cost in scikit-learn is mostly
per-call overhead. Here each Lloyd iteration is two matrix products for all fits.
"""

import numpy as np

_INITIALIZATION_COUNT = 3
_CANDIDATE_COUNT = 4
_MAX_ITERATIONS = 30
_TOLERANCE = 1e-4


def fit_kmeans(
    points: np.ndarray, weights: np.ndarray, cluster_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Fit one k-means model for each row of `weights`, keeping the best of three initializations.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_dimensions)
        Centered coordinates.
    weights : ndarray of shape (n_resamples, n_samples)
        Multiplicity of each sample in each resample.
    cluster_count : int
        Number of centroids.
    rng : Generator
        Source of the k-means++ draws.

    Returns
    -------
    ndarray of shape (n_resamples, cluster_count, n_dimensions)
        The centroids.
    """
    weights = np.repeat(weights, _INITIALIZATION_COUNT, axis=0).astype(points.dtype)
    centroids = _initialize_centroids(points, weights, cluster_count, rng)
    inertias = np.full(len(weights), np.inf)
    active = np.arange(len(weights))
    for _ in range(_MAX_ITERATIONS):
        distances = compute_squared_distances(centroids[active], points)
        nearest = distances.min(axis=1)
        memberships = (distances == nearest[:, None]) * weights[active, None]
        sizes = memberships.sum(axis=2, keepdims=True)
        sums = (memberships.reshape(-1, len(points)) @ points).reshape(*sizes.shape[:2], -1)
        centroids[active] = np.where(sizes > 0, sums / np.maximum(sizes, 1), centroids[active])
        new_inertias = (nearest * weights[active]).sum(axis=1)
        is_improving = new_inertias < (1 - _TOLERANCE) * inertias[active]
        inertias[active] = new_inertias
        active = active[is_improving]
        if not len(active):
            break
    best = inertias.reshape(-1, _INITIALIZATION_COUNT).argmin(axis=1)
    return centroids[best + np.arange(0, len(weights), _INITIALIZATION_COUNT)]


def compute_squared_distances(centroids: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return distances of shape (..., n_samples) for centroids of shape (..., n_dimensions)."""
    rows = centroids.reshape(-1, points.shape[1])
    distances = (-2 * rows) @ points.T
    distances += np.square(rows).sum(axis=1, keepdims=True)
    distances += np.square(points).sum(axis=1)
    return distances.reshape(*centroids.shape[:-1], -1)


def _initialize_centroids(
    points: np.ndarray, weights: np.ndarray, cluster_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Greedy k-means++: each centroid is the best of a few draws."""
    fit_index = np.arange(len(weights))
    centroids = np.empty((len(weights), cluster_count, points.shape[1]), dtype=points.dtype)
    nearest = np.ones_like(weights)
    for cluster in range(cluster_count):
        cumulative = np.cumsum(weights * nearest.clip(0), axis=1)
        draw_count = _CANDIDATE_COUNT if cluster else 1
        draws = rng.random((len(weights), draw_count), dtype=np.float32) * cumulative[:, -1:]
        candidates = points[(cumulative[:, None] >= draws[..., None]).argmax(axis=2)]
        distances = compute_squared_distances(candidates, points)
        if cluster:
            np.minimum(distances, nearest[:, None], out=distances)
        best = (distances @ weights[..., None])[..., 0].argmin(axis=1)
        centroids[:, cluster], nearest = candidates[fit_index, best], distances[fit_index, best]
    return centroids
