"""Consensus k-means for one cluster count, over bootstrap resamples of the subjects."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from analysis.clustering.kmeans import compute_squared_distances, fit_kmeans
from tune_tae.core.chunks import iterate_chunks

_WINDOW_HALF_WIDTH = 0.2


@dataclass
class Consensus:
    """The k-means models of all resamples, with matching cluster numbers.

    Attributes
    ----------
    centroids : ndarray of shape (n_resamples, n_clusters, n_dimensions)
    stability : float
        Mean Jaccard index between a reference cluster and its match in another resample. The
        reference is the model with the lowest inertia on all samples.
    explained_variance : float
        Fraction of the variance between the reference clusters.
    separation : float
        Depth of the density minimum around the most isolated reference cluster, in standard errors.
    """

    centroids: np.ndarray
    stability: float
    explained_variance: float
    separation: float

    def assign_clusters(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Assign each row of `points` by majority vote of the resamples.

        Returns
        -------
        clusters : ndarray of shape (n_samples,)
            Cluster numbers from 1, in descending order of size.
        stabilities : ndarray of shape (n_samples,)
            Fraction of the resamples that vote for the sample's cluster.
        """
        resample_count, cluster_count, _ = self.centroids.shape
        votes = np.empty((len(points), cluster_count))
        for rows in iterate_chunks(len(points), resample_count * cluster_count):
            labels = compute_squared_distances(self.centroids, points[rows]).argmin(axis=1)
            votes[rows] = (labels[..., None] == np.arange(cluster_count)).mean(axis=0)
        labels = votes.argmax(axis=1)
        size_ranks = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
        return size_ranks[labels] + 1, votes.max(axis=1)


def fit_consensus_clustering(
    points: np.ndarray,
    groups: np.ndarray,
    cluster_count: int,
    resample_count: int,
    rng: np.random.Generator,
) -> Consensus:
    """Fit k-means to `resample_count` bootstrap resamples of the subjects.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_dimensions)
        Centered coordinates.
    groups : ndarray of shape (n_samples,)
        Subject codes from 0 to n_subjects - 1.
    cluster_count, resample_count : int
        At least 2 each.
    rng : Generator
    """
    subject_count = groups.max() + 1
    draws = rng.multinomial(
        subject_count, np.full(subject_count, 1 / subject_count), resample_count
    )
    centroids = fit_kmeans(points, draws[:, groups], cluster_count, rng)
    distances = compute_squared_distances(centroids, points)
    labels, inertias = distances.argmin(axis=1), distances.min(axis=1).sum(axis=1)
    reference_index = inertias.argmin()
    reference = labels[reference_index]
    jaccard_indices = np.empty(resample_count)
    for index, resample_labels in enumerate(labels):
        shared = np.bincount(
            reference * cluster_count + resample_labels, minlength=cluster_count**2
        )
        shared = shared.reshape(cluster_count, cluster_count)
        unions = shared.sum(axis=0) + shared.sum(axis=1, keepdims=True) - shared
        jaccard = shared / np.maximum(unions, 1)
        rows, columns = linear_sum_assignment(jaccard, maximize=True)
        centroids[index] = centroids[index, columns]
        jaccard_indices[index] = jaccard[rows, columns].mean()

    means = np.stack([points[reference == label].mean(axis=0) for label in np.unique(reference)])
    mean_distances = compute_squared_distances(means, points)
    return Consensus(
        centroids,
        stability=float(np.delete(jaccard_indices, reference_index).mean()),
        explained_variance=float(1 - mean_distances.min(axis=0).sum() / np.square(points).sum()),
        separation=_compute_separation(means, mean_distances),
    )


def _compute_separation(centroids: np.ndarray, distances: np.ndarray) -> float:
    """Compare the sample counts in equal windows at a cluster's center, boundary and neighbors.

    A sample's position is 0 at its own centroid, 0.5 on the boundary and 1 at the cluster's. A
    member's position is measured from the cluster whose boundary is nearest.
    """
    labels, index = distances.argmin(axis=0), np.arange(distances.shape[1])
    centroid_distances = np.maximum(compute_squared_distances(centroids, centroids), 1e-12)
    positions = 0.5 + (distances[labels, index] - distances) / (2 * centroid_distances[:, labels])
    positions[labels, index] = -np.inf
    positions[labels, index] = 1 - positions.max(axis=0)
    outside, boundary, center = (
        np.sum(np.abs(positions - position) < _WINDOW_HALF_WIDTH, axis=1)
        for position in (0, 0.5, 1)
    )
    lower_peak = np.minimum(outside, center)
    return float(np.max((lower_peak - boundary) / np.sqrt(lower_peak + boundary + 1)))
