"""Over-representation of gene sets in a list of features, with all features as background."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import optimize, sparse, stats

from analysis.interpretation.gene_map import GeneMap
from tune_tae.core.errors import UserError, format_names
from tune_tae.io import match_feature_names

_MIN_SET_SIZE = 3


class GeneSetIndex:
    """The gene sets that have at least three of a model's genes.

    Parameters
    ----------
    gene_sets : mapping of str to sequence of str
    gene_map : GeneMap

    Attributes
    ----------
    names : list of str of length n_sets
    set_features : sparse array of shape (n_sets, n_features)
        1 where a feature maps to a gene of the set.
    """

    def __init__(self, gene_sets: Mapping[str, Sequence[str]], gene_map: GeneMap) -> None:
        self._gene_map = gene_map
        name_codes, gene_names = pd.factorize(
            pd.Series([gene for genes in gene_sets.values() for gene in genes])
        )
        gene_index = match_feature_names(list(gene_names), list(gene_map.genes))[name_codes]
        set_index = np.repeat(np.arange(len(gene_sets)), [*map(len, gene_sets.values())])
        is_known = gene_index >= 0
        set_genes = sparse.csr_array(
            (np.ones(is_known.sum()), (set_index[is_known], gene_index[is_known])),
            shape=(len(gene_sets), len(gene_map.genes)),
        ).sign()
        tested_index = np.flatnonzero(set_genes.sum(axis=1) >= _MIN_SET_SIZE)
        if not len(tested_index):
            raise UserError(
                f"no set in --gene-sets contains at least {_MIN_SET_SIZE} of the model's genes: "
                f"got identifiers such as {format_names(gene_names[:3])}, expected identifiers "
                f"such as {format_names(gene_map.genes[:3])}; use gene sets with the same "
                "identifier type, or map features to genes with --gene-map"
            )
        self.names = np.array(list(gene_sets), dtype=object)[tested_index].tolist()
        self._set_genes = set_genes[tested_index]
        self.set_features = (self._set_genes @ gene_map.weights.T).sign().astype(np.float32)

    def compute_overlaps(self, feature_index: np.ndarray) -> pd.DataFrame:
        """Compare a list of features with each set, treating the genes as independent.

        The genes of a listed feature share a total weight of 1, and each gene counts
        at most once.

        Parameters
        ----------
        feature_index : ndarray of shape (n_listed,)

        Returns
        -------
        DataFrame with one row for each of `names`
            ``gene_set``, ``overlap``, ``set_size``, ``list_size``, ``background``, ``genes``, and
            the one-sided ``overlap_p``, which ignores the correlation between genes.
        """
        genes, weights = self._gene_map.genes, self._gene_map.weights
        gene_weights = weights[feature_index].sum(axis=0).clip(max=1)
        overlaps = np.round(self._set_genes @ gene_weights, 6)
        set_sizes = np.diff(self._set_genes.indptr)
        list_size = round(gene_weights.sum())
        feature_counts = weights.sum(axis=0).round(6)
        whole_overlaps = overlaps.astype(int)
        if np.ptp(feature_counts):
            chances = _estimate_selection_probabilities(feature_counts, gene_weights)
            shares = self._set_genes @ chances / chances.sum()
            p = _compute_wallenius_tail_probability(
                whole_overlaps, len(genes), set_sizes, list_size, shares
            )
        else:
            p = stats.hypergeom.sf(whole_overlaps - 1, len(genes), set_sizes, list_size)
        members = np.split(self._set_genes.indices, self._set_genes.indptr[1:-1])
        return pd.DataFrame(
            {
                "gene_set": self.names,
                "overlap": whole_overlaps if np.all(overlaps == whole_overlaps) else overlaps,
                "set_size": set_sizes,
                "list_size": list_size,
                "background": len(genes),
                "genes": [" ".join(genes[index[gene_weights[index] > 0]]) for index in members],
                "overlap_p": p.clip(0, 1),
            }
        )


def _estimate_selection_probabilities(
    feature_counts: np.ndarray, gene_weights: np.ndarray
) -> np.ndarray:
    """Return each gene's chance of being listed, as a monotone function of its feature count."""
    _, levels, level_sizes = np.unique(feature_counts, return_inverse=True, return_counts=True)
    rates = np.bincount(levels, gene_weights) / level_sizes
    chances = optimize.isotonic_regression(rates, weights=level_sizes).x
    return np.maximum(chances[levels], 0.5 / len(feature_counts))


def _compute_wallenius_tail_probability(
    overlaps: np.ndarray, gene_count: int, set_sizes: np.ndarray, list_size: int, shares: np.ndarray
) -> np.ndarray:
    """Return upper tail probabilities for sets that hold `shares` of the total chance, as GOseq."""
    p = np.ones(len(overlaps))
    for index in np.flatnonzero((overlaps > 0) & (set_sizes < gene_count)):
        size, share = set_sizes[index], shares[index]
        odds = share / size / ((1 - share) / (gene_count - size))
        # Summed, because one minus the lower tail has no precision for small values.
        tail = np.arange(overlaps[index], min(size, list_size) + 1)
        p[index] = stats.nchypergeom_wallenius.pmf(tail, gene_count, size, list_size, odds).sum()
    return p
