"""The pathway test: over-representation, calibrated by permuting the labels by subject.

A latent direction moves co-expressed genes together, so even a random direction has gene lists that
are enriched. A set is therefore significant only if permuted labels rarely move as many of its
genes as far.
"""

import numpy as np
import pandas as pd
from scipy import stats

from analysis.interpretation.contrast import Contrast
from analysis.interpretation.enrichment import GeneSetIndex
from analysis.interpretation.gene_lists import SideIndices
from analysis.interpretation.permutation import permute_centroids
from analysis.interpretation.vectors import (
    Method,
    approximate_vectors,
    decode_differences,
    fit_attribute_vector,
)
from tune_tae.core.chunks import iterate_chunks
from tune_tae.inference.latent_model import LatentModel

PERMUTATION_COUNT = 1000
_TAIL_SIZE = 50
_TIE_TOLERANCE = 1e-5
_CHUNK_CELLS = 6_000_000
_COLUMNS = [
    *("side", "gene_set", "p", "q", "overlap", "set_size", "list_size", "background", "genes"),
    *("overlap_p", "permutation_p"),
]


def compute_pathway_table(
    model: LatentModel,
    contrast: Contrast,
    method: Method,
    gene_sets: GeneSetIndex,
    sides: SideIndices,
) -> pd.DataFrame:
    """Test each gene set against the gene list of each side.

    Parameters
    ----------
    model : LatentModel
    contrast : Contrast
    method : {"centroid", "svm"}
        How the vector behind `sides` was fitted.
    gene_sets : GeneSetIndex
    sides : tuple of two ndarray
        Features that are higher in A, and in B.

    Returns
    -------
    DataFrame
        One row for each side and set. ``p`` is the larger of ``overlap_p`` and ``permutation_p``,
        and ``q`` its Benjamini-Hochberg adjustment over both sides.
    """
    tables = [gene_sets.compute_overlaps(side) for side in sides]
    sample_sets = _list_permutation_sets(contrast)
    p_values = [
        _compute_permutation_p_values(model, samples, method, gene_sets, sides)
        for samples in sample_sets
    ]
    permutation_p = len(sample_sets) * np.min(p_values, axis=0)
    for table, name, side_p in zip(tables, contrast.names, permutation_p.clip(max=1), strict=True):
        table["side"], table["permutation_p"] = name, side_p
        table["p"] = np.maximum(table["overlap_p"], side_p)
    tables = [table.sort_values(["p", "overlap_p", "gene_set"]) for table in tables]
    pathways = pd.concat(tables, ignore_index=True)
    return pathways.assign(q=stats.false_discovery_control(pathways["p"]))[_COLUMNS]


def _list_permutation_sets(contrast: Contrast) -> list[Contrast]:
    """Return the sets of samples whose coordinates do not depend on any label.

    Supervised coordinates of training samples are functions of the other samples' targets, even
    when each excludes its own subject, so permuting labels does not reproduce their null
    distribution. They are held constant, and samples outside the training set are tested apart.
    """
    training = contrast.select_samples(contrast.is_training)
    if not contrast.supervised_dims:
        return [training]
    supervised_coordinates = training.latent[:, -contrast.supervised_dims :]
    supervised_coordinates[:] = supervised_coordinates.mean(axis=0)
    unseen = contrast.select_samples(contrast.is_evaluated & ~contrast.is_seen)
    return [training, unseen] if len(np.unique(unseen.is_a)) == 2 else [training]


def _compute_permutation_p_values(
    model: LatentModel,
    samples: Contrast,
    method: Method,
    gene_sets: GeneSetIndex,
    sides: SideIndices,
) -> np.ndarray:
    """Return p-values of shape (2, n_sets).

    The statistic of a set with k listed features is the k-th largest decoded difference among its
    features. It is compared with the observed cutoff of the list, not with each permutation's own.
    """
    vector = fit_attribute_vector(samples.latent, samples.is_a, method)
    permuted = permute_centroids(samples.latent, samples.is_a, samples.groups, PERMUTATION_COUNT)
    null_vectors = approximate_vectors(
        samples.latent, permuted.centroids_a, permuted.centroids_b, method
    )
    members = np.split(gene_sets.set_features.indices, gene_sets.set_features.indptr[1:-1])
    ranks = np.array([gene_sets.set_features[:, side].sum(axis=1) for side in sides], dtype=int)
    tested = np.argwhere(ranks)

    def compute_test_statistics(differences: np.ndarray) -> np.ndarray:
        statistics = np.empty((len(differences), len(tested)))
        for column, (side, set_index) in enumerate(tested):
            # Side 0 needs the k-th largest value, and side 1 the k-th smallest, negated.
            rank = ranks[side, set_index] - 1 if side else -ranks[side, set_index]
            values = np.partition(differences.take(members[set_index], axis=1), rank, axis=1)
            statistics[:, column] = -values[:, rank] if side else values[:, rank]
        return statistics

    observed = decode_differences(model, vector)
    ascending = np.sort(observed[0])
    cutoffs = np.array([ascending[-len(sides[0])], -ascending[len(sides[1]) - 1]])
    # The statistic is below the cutoff only if `samples` gives another vector than `sides` has.
    thresholds = np.minimum(compute_test_statistics(observed)[0], cutoffs[tested[:, 0]])
    null_statistics = np.vstack(
        [
            compute_test_statistics(decode_differences(model, null_vectors.select_vectors(rows)))
            for rows in iterate_chunks(PERMUTATION_COUNT, len(ascending), cells=_CHUNK_CELLS)
        ]
    )
    p = np.ones(ranks.shape)
    p[ranks > 0] = np.maximum(estimate_tail_p_values(null_statistics, thresholds), permuted.min_p)
    return p


def estimate_tail_p_values(null_statistics: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Estimate the probability that a null statistic reaches its threshold.

    Where no permutation does, an exponential distribution is fitted to the 50 largest values.
    That gives the small p-values that thousands of sets require, and is conservative for a
    Gaussian tail.

    Parameters
    ----------
    null_statistics : ndarray of shape (n_permutations, n_tests)
    thresholds : ndarray of shape (n_tests,)

    Returns
    -------
    ndarray of shape (n_tests,)
    """
    exceedance_counts = np.sum(null_statistics >= thresholds - _TIE_TOLERANCE, axis=0)
    largest = np.sort(null_statistics, axis=0)[-_TAIL_SIZE - 1 :]
    scales = np.maximum(largest[1:].mean(axis=0) - largest[0], _TIE_TOLERANCE)
    tail_counts = _TAIL_SIZE * np.exp(-np.maximum(thresholds - largest[0], 0) / scales)
    counts = np.where(exceedance_counts > 0, exceedance_counts + 1, np.minimum(tail_counts, 1))
    return counts / (len(null_statistics) + 1)
