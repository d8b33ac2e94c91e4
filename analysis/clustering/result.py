"""The clusters of a run, with their description."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.clustering.associations import Associations, compute_associations
from analysis.clustering.markers import compute_markers
from analysis.clustering.selection import (
    NULL_COUNT,
    RESAMPLE_COUNT,
    ClusterSelection,
    select_clusters,
)
from analysis.interpretation.enrichment import GeneSetIndex
from analysis.interpretation.gene_map import GeneMap
from analysis.latent_samples import LatentSamples
from tune_tae.core.errors import format_names
from tune_tae.evaluation.targets import Target
from tune_tae.evaluation.targets.creation import resolve_target_columns
from tune_tae.inference.latent_model import LatentModel
from tune_tae.reporting.latent_map import load_latent_map, tabulate_latent_map
from tune_tae.runs.directory import RunDirectory

SIGNIFICANCE_LEVEL = 0.05
_MIN_RELIABLE_STABILITY = 0.75


@dataclass
class Clustering:
    """Consensus clusters of a latent space.

    Attributes
    ----------
    cluster_count : int
        1 if the data supports no clusters.
    sentences : list of str
        The result and its limits, in words.
    notes : list of str
        The model's caveats.
    clusters : DataFrame
        ``sample``, ``cluster`` (from 1, by descending size) and ``stability``, the fraction of the
        resamples that put the sample in that cluster.
    counts : DataFrame
        The statistics of each cluster count that was tried.
    alternatives : DataFrame
        ``sample``, and its cluster at each of those counts, in columns ``k2``, ``k3`` and so on.
    associations : DataFrame
        ``column``, ``test``, ``p``, ``q`` and ``effect_size`` for each column of the sample sheet.
    profiles : DataFrame
        Each cluster's level counts, medians and event counts.
    survival_times : list of DataFrame
        The times and events of each survival endpoint, indexed by cluster.
    map : DataFrame
        ``sample`` and its t-SNE coordinates ``x`` and ``y``.
    markers, pathways : DataFrame or None
        None without clusters; `pathways` also without gene sets.
    """

    cluster_count: int
    sentences: list[str]
    notes: list[str]
    clusters: pd.DataFrame
    counts: pd.DataFrame
    alternatives: pd.DataFrame
    associations: pd.DataFrame
    profiles: pd.DataFrame
    survival_times: list[pd.DataFrame]
    map: pd.DataFrame
    markers: pd.DataFrame | None
    pathways: pd.DataFrame | None


def compute_clustering(
    model: LatentModel,
    run: RunDirectory,
    samples: LatentSamples,
    *,
    cluster_count: int | None = None,
    survival: Sequence[str] = (),
    top: int | None = None,
    gene_map: GeneMap | None = None,
    gene_sets: GeneSetIndex | None = None,
    seed: int = 0,
) -> Clustering:
    """Cluster `samples`, which belong to `run` and its `model`; see `api.cluster_samples`."""
    obs, sample_ids = samples.obs, samples.obs.index
    survival_columns = [pair for _, pair in resolve_target_columns(obs, survival=survival)]
    targets = [target for target in model.targets if set(target.columns) <= set(obs)]
    survival_columns += [target.columns for target in targets if target.kind == "survival"]
    class_columns = [target.name for target in targets if target.kind == "class"]
    is_supervised = bool(model.hyperparameters.get("supervised_dims"))

    selection = select_clusters(samples.latent, samples.groups, cluster_count, seed=seed)
    associations = compute_associations(
        obs,
        selection.clusters,
        samples.groups,
        survival_columns,
        [*class_columns, *filter(None, [model.batch_column])],
    )
    markers = pathways = None
    if selection.clusters.max() > 1:
        markers, pathways = compute_markers(
            model, samples.latent, selection.clusters, top, gene_map, gene_sets
        )
    alternatives = {f"k{count}": clusters for count, clusters in selection.alternatives.items()}
    return Clustering(
        cluster_count=selection.cluster_count,
        sentences=[
            *_describe_selection(selection, is_requested=cluster_count is not None),
            *_describe_associations(associations, targets if is_supervised else []),
        ],
        notes=samples.notes,
        clusters=pd.DataFrame(
            {
                "sample": sample_ids,
                "cluster": selection.clusters,
                "stability": selection.stabilities,
            }
        ),
        counts=selection.counts,
        alternatives=pd.DataFrame({"sample": sample_ids, **alternatives}),
        associations=associations.table,
        profiles=associations.profiles,
        survival_times=associations.survival_times,
        map=tabulate_latent_map(
            sample_ids, load_latent_map(run, sample_ids, samples.latent.astype(np.float32))
        ),
        markers=markers,
        pathways=pathways,
    )


def _describe_selection(selection: ClusterSelection, is_requested: bool) -> list[str]:
    counts, count = selection.counts.set_index("cluster_count"), selection.cluster_count
    comparison = (
        f"Counts up to {counts.index.max()} were each fitted to {RESAMPLE_COUNT} resamples of the "
        f"subjects, and compared with {NULL_COUNT} draws from one Gaussian of the same covariance."
    )
    if count == 1:
        return [
            "No clusters: no count gives clusters that are both more compact and more stable than "
            "those of a single Gaussian. The samples may still vary along a continuum; "
            "--clusters N divides them regardless.",
            comparison,
        ]
    row = counts.loc[count]
    result = (
        f"{count} clusters{', as requested' if is_requested else ''}, with a stability of "
        f"{row['stability']:.2f} against {row['null_stability']:.2f} for a single Gaussian."
    )
    if not row["supported"]:
        result += " The data does not support this count, so the boundaries are arbitrary."
    elif row["stability"] < _MIN_RELIABLE_STABILITY:
        result += " Some of the clusters are unstable."
    alternatives = counts.drop(index=count).query("supported")["stability_ratio"]
    if len(alternatives):
        listed = ", ".join(map(str, alternatives.sort_values(ascending=False).index))
        result += f" Other supported counts, most stable first: {listed} (select with --clusters)."
    return [result, comparison]


def _describe_associations(
    associations: Associations, supervised_targets: list[Target]
) -> list[str]:
    table = associations.table
    if table.empty:
        return []
    significant = table["column"][table["q"] < SIGNIFICANCE_LEVEL]
    sentences = [
        f"The clusters are associated with {len(significant):,} of {len(table):,} sample sheet "
        f"columns at q < {SIGNIFICANCE_LEVEL}"
        + (f": {format_names(significant)}." if len(significant) else ".")
    ]
    if supervised_targets:
        names = format_names(target.name for target in supervised_targets)
        sentences.append(
            f"The latent space was supervised on {names}, so an "
            "association with these is no independent evidence."
        )
    return sentences
