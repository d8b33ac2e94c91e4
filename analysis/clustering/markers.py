"""Marker features and gene sets of each cluster. They describe the clusters and test nothing."""

import numpy as np
import pandas as pd

from analysis.interpretation.enrichment import GeneSetIndex
from analysis.interpretation.gene_lists import TAIL_FRACTION, select_quantile_tails
from analysis.interpretation.gene_map import MAPPED_GENES_COLUMN, GeneMap
from analysis.interpretation.vectors import decode_differences, fit_attribute_vector
from tune_tae.inference.latent_model import LatentModel

_MIN_DEFAULT_MARKER_COUNT = 10
_PATHWAY_COLUMNS = ["cluster", "gene_set", "overlap", "set_size", "fold_enrichment", "genes"]


def compute_markers(
    model: LatentModel,
    latent: np.ndarray,
    clusters: np.ndarray,
    top: int | None = None,
    gene_map: GeneMap | None = None,
    gene_sets: GeneSetIndex | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Decode each cluster's centroid minus that of the other samples.

    Parameters
    ----------
    model : LatentModel
    latent : ndarray of shape (n_samples, latent_dim)
    clusters : ndarray of shape (n_samples,)
        At least two distinct numbers.
    top : int, optional
        Number of markers of each cluster. By default, 0.62% of the features and at least 10.
    gene_map : GeneMap, optional
    gene_sets : GeneSetIndex, optional

    Returns
    -------
    markers : DataFrame
        ``cluster``, ``gene`` and ``difference``, largest first within a cluster.
    pathways : DataFrame or None
        The sets that overlap each cluster's markers, most over-represented first.
    """
    features = pd.DataFrame({"gene": model.preprocessor.selected_features})
    if gene_map is not None:
        features[MAPPED_GENES_COLUMN] = gene_map.format_genes()
    top = top or max(_MIN_DEFAULT_MARKER_COUNT, round(TAIL_FRACTION * len(features)))
    markers, pathways = [], []
    for cluster in np.unique(clusters):
        difference = decode_differences(model, fit_attribute_vector(latent, clusters == cluster))[0]
        index = select_quantile_tails(difference, top)[0]
        table = features.iloc[index].assign(cluster=cluster, difference=difference[index])
        markers.append(table.filter(["cluster", "gene", "difference", MAPPED_GENES_COLUMN]))
        if gene_sets is not None:
            table = gene_sets.compute_overlaps(index).query("overlap > 0").sort_values("overlap_p")
            expected = table["set_size"] * table["list_size"] / table["background"]
            table = table.assign(cluster=cluster, fold_enrichment=table["overlap"] / expected)
            pathways.append(table[_PATHWAY_COLUMNS])
    return (
        pd.concat(markers, ignore_index=True),
        pd.concat(pathways, ignore_index=True) if pathways else None,
    )
