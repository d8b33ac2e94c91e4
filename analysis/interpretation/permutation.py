"""Permutations of two groups' labels in which the subject is the unit."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tune_tae.core.chunks import iterate_chunks


@dataclass
class PermutedCentroids:
    """Result of `permute_centroids`.

    Attributes
    ----------
    centroids_a, centroids_b : ndarray of shape (n_permutations, latent_dim)
    min_p : float
        One over the number of distinct permutations: the smallest p-value that the design allows.
    """

    centroids_a: np.ndarray
    centroids_b: np.ndarray
    min_p: float


def permute_centroids(
    latent: np.ndarray, is_a: np.ndarray, groups: np.ndarray, permutation_count: int
) -> PermutedCentroids:
    """Compute the centroids of groups A and B under seeded random permutations.

    Subjects that belong to one group exchange their labels as wholes. A subject with samples in
    both groups, as in a paired design, swaps its two means with probability 1/2.

    Parameters
    ----------
    latent : ndarray of shape (n_samples, latent_dim)
    is_a : ndarray of bool of shape (n_samples,)
    groups : ndarray of shape (n_samples,)
        Subject of each sample.
    permutation_count : int
    """
    subjects = pd.factorize(groups)[0]
    cells = (~is_a).astype(int), subjects
    counts = np.zeros((2, subjects.max() + 1))
    sums = np.zeros((*counts.shape, latent.shape[1]))
    np.add.at(counts, cells, 1)
    np.add.at(sums, cells, latent)
    is_paired = counts.all(axis=0)
    paired_counts, paired_sums = counts[:, is_paired], sums[:, is_paired]
    paired_means = paired_sums / paired_counts[..., None]
    swap_changes = paired_counts[..., None] * (paired_means[::-1] - paired_means)
    unpaired_counts = counts[:, ~is_paired].sum(axis=0)
    unpaired_sums = sums[:, ~is_paired].sum(axis=0)
    unpaired_is_a = counts[0, ~is_paired] > 0

    rng = np.random.default_rng(0)
    centroids = np.empty((2, permutation_count, latent.shape[1]))
    for rows in iterate_chunks(permutation_count, counts.shape[1]):
        row_count = len(centroids[0, rows])
        swaps = rng.integers(2, size=(row_count, is_paired.sum())).astype(float)
        labels = rng.permuted(np.tile(unpaired_is_a, (row_count, 1)), axis=1)
        for side, members in enumerate([labels, ~labels]):
            totals = paired_sums[side].sum(axis=0) + swaps @ swap_changes[side]
            sizes = paired_counts[side].sum() + members @ unpaired_counts
            centroids[side, rows] = (totals + members @ unpaired_sums) / sizes[:, None]
    distinct_count = math.comb(len(unpaired_is_a), int(unpaired_is_a.sum())) << int(is_paired.sum())
    return PermutedCentroids(centroids[0], centroids[1], 1 / distinct_count)
