"""Matching the features of a new matrix to those of a model, by name or through a gene map."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tune_tae.core.chunks import iterate_chunks
from tune_tae.io import match_feature_names


def match_features(
    feature_names: pd.Index, model_features: Sequence[str], gene_map: pd.DataFrame | None
) -> pd.DataFrame:
    """Pair the columns of a matrix with the model's features.

    A feature that the matrix has under its own name takes that column. The others take the columns
    that `gene_map` pairs with them, in either direction; a column that maps to several features
    is used only for those that have no column of their own.

    Parameters
    ----------
    feature_names : Index of shape (n_columns,)
    model_features : sequence of str
    gene_map : DataFrame with the columns feature and gene, or None

    Returns
    -------
    DataFrame
        Integer columns `source` (column of the matrix) and `target` (index into
        `model_features`), sorted by `target`.
    """
    sources = feature_names.get_indexer(pd.Index(model_features))
    direct = pd.DataFrame({"source": sources, "target": range(len(sources))})[sources >= 0]
    if gene_map is None:
        return direct
    mapped = pd.concat(
        pd.DataFrame(
            {
                "source": match_feature_names(list(gene_map[source]), list(feature_names)),
                "target": match_feature_names(list(gene_map[target]), list(model_features)),
            }
        )
        for source, target in [("feature", "gene"), ("gene", "feature")]
    )
    mapped = mapped[(mapped >= 0).all(axis=1)].drop_duplicates()
    is_specific = ~mapped["source"].duplicated(keep=False).to_numpy()
    is_used = is_specific | ~mapped["target"].isin(mapped["target"][is_specific]).to_numpy()
    is_used &= ~mapped["target"].isin(direct["target"]).to_numpy()
    return pd.concat([direct, mapped[is_used]]).sort_values(["target", "source"])


def gather_features(
    values: np.ndarray, pairs: pd.DataFrame, feature_count: int, *, additive: bool = False
) -> np.ndarray:
    """Arrange the columns of `values` in the model's order.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_columns)
    pairs : DataFrame
        Output of `match_features`, with at least one row.
    feature_count : int
        Number of model features.
    additive : bool
        Whether several columns of one feature are summed, as counts are; otherwise averaged.

    Returns
    -------
    ndarray of shape (n_samples, feature_count)
        NaN where the matrix has no value.
    """
    sources = pairs["source"].to_numpy()
    targets, starts, sizes = np.unique(pairs["target"], return_index=True, return_counts=True)
    first_sources = np.full(feature_count, -1)
    first_sources[targets] = sources[starts]
    has_several = sizes > 1
    shared_sources = sources[np.repeat(has_several, sizes)]
    shared_starts = np.cumsum(sizes[has_several]) - sizes[has_several]
    gathered = np.empty((len(values), feature_count), dtype=np.float32)
    for rows in iterate_chunks(len(values), max(feature_count, len(sources))):
        chunk = values[rows].take(first_sources, axis=1, out=gathered[rows], mode="clip")
        chunk[:, first_sources < 0] = np.nan
        if has_several.any():
            shared = values[rows][:, shared_sources]
            sums = np.add.reduceat(np.nan_to_num(shared), shared_starts, axis=1)
            counts = np.add.reduceat(~np.isnan(shared), shared_starts, axis=1, dtype=int)
            combined = sums if additive else sums / counts.clip(1)
            chunk[:, targets[has_several]] = np.where(counts > 0, combined, np.nan)
    return gathered
