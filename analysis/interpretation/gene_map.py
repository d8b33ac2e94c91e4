"""The genes that each of a model's features maps to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from tune_tae.core.errors import UserError, format_names
from tune_tae.io import match_feature_names

MAPPED_GENES_COLUMN = "mapped_genes"
_FEATURES_SHOWN, _MAPPED_FEATURES_SHOWN = 12, 6


@dataclass
class GeneMap:
    """A many-to-many relation between features, such as CpGs, and genes.

    Attributes
    ----------
    genes : ndarray of shape (n_genes,)
        Names of the genes that have a feature.
    weights : sparse array of shape (n_features, n_genes)
        One over the feature's number of genes, for each of them.
    """

    genes: np.ndarray
    weights: sparse.csr_array

    @classmethod
    def from_pairs(cls, features: Sequence[str], pairs: pd.DataFrame | None) -> "GeneMap":
        """Build the map of `features` from the columns ``feature`` and ``gene`` of `pairs`.

        Without `pairs`, each feature is a gene.
        """
        if pairs is None:
            identity = sparse.eye_array(len(features), format="csr")
            return cls(np.array(features, dtype=object), identity)
        map_codes, map_features = pd.factorize(pairs["feature"])
        feature_index = match_feature_names(list(map_features), features)[map_codes]
        is_known = feature_index >= 0
        if not is_known.any():
            raise UserError(
                "--gene-map contains none of the model's features: got "
                f"{format_names(map_features[:3])}, expected names such as "
                f"{format_names(features[:3])}; list the features in its first column"
            )
        gene_index, genes = pd.factorize(pairs["gene"][is_known])
        rows, columns = np.unique([feature_index[is_known], gene_index], axis=1)
        weights = 1 / np.bincount(rows)[rows]
        shape = len(features), len(genes)
        return cls(
            np.array(genes, dtype=object), sparse.csr_array((weights, (rows, columns)), shape)
        )

    def format_genes(self) -> list[str]:
        """Return the genes of each feature, separated by semicolons."""
        names = np.split(self.genes[self.weights.indices], self.weights.indptr[1:-1])
        return [";".join(feature_genes) for feature_genes in names]


def format_feature_labels(table: pd.DataFrame) -> pd.Series:
    """Return the ``gene`` column of `table`, as ``ESR1 (cg001)`` where it has mapped genes."""
    if MAPPED_GENES_COLUMN not in table:
        return table["gene"]
    genes = table[MAPPED_GENES_COLUMN]
    return table["gene"].where(genes == "", genes + " (" + table["gene"] + ")")


def format_top_features(table: pd.DataFrame, by: str) -> pd.DataFrame:
    """Return one row for each value of the column `by`, with its feature count and top features."""
    labels = format_feature_labels(table).groupby(table[by], sort=False)
    count = _MAPPED_FEATURES_SHOWN if MAPPED_GENES_COLUMN in table else _FEATURES_SHOWN
    top_features = labels.agg(lambda names: ", ".join(names.head(count)))
    return pd.DataFrame({"features": labels.size(), "top features": top_features}).reset_index()
