"""Choice of the cluster count, against a null model with one cluster."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from analysis.clustering.consensus import Consensus, fit_consensus_clustering
from analysis.clustering.null_model import GaussianNull
from tune_tae.core.errors import UserError

MAX_CLUSTERS = 50
RESAMPLE_COUNT, NULL_COUNT = 50, 20
_NULL_RESAMPLE_COUNT = 5
_MAX_AUTOMATIC_CLUSTERS, _MIN_SUBJECTS_PER_CLUSTER = 10, 5
_MAX_FIT_SAMPLES = 2_500
MAX_SUPPORTED_P = 0.01
MIN_STABILITY_RATIO, MIN_SEPARATED_STABILITY_RATIO = 3, 1.5
_INSTABILITY_FLOOR = 0.02


@dataclass
class ClusterSelection:
    """Result of `select_clusters`.

    Attributes
    ----------
    cluster_count : int
        The selected or requested count; 1 if the data supports no clusters.
    clusters, stabilities : ndarray of shape (n_samples,)
        Cluster numbers from 1, and the fraction of the resamples that agree with them.
    counts : DataFrame
        One row for each count that was tried, with its statistics and ``supported``.
    alternatives : dict of int to ndarray of shape (n_samples,)
        Cluster numbers for each count that was tried.
    """

    cluster_count: int
    clusters: np.ndarray
    stabilities: np.ndarray
    counts: pd.DataFrame
    alternatives: dict[int, np.ndarray]


def select_clusters(
    latent: np.ndarray, groups: np.ndarray, cluster_count: int | None = None, *, seed: int = 0
) -> ClusterSelection:
    """Compute consensus clusters for 2 to 10 clusters, and select the count.

    A count is supported if its clusters are more compact than those of the null model and at least
    3 times as stable, or 1.5 times if a density minimum separates one of them. Compactness alone
    also responds to a skewed or curved distribution. The supported count with the largest stability
    ratio is selected.

    Parameters
    ----------
    latent : ndarray of shape (n_samples, n_dimensions)
        Coordinates. Models are fitted to at most 2,500 samples and then assign all of them.
    groups : ndarray of shape (n_samples,)
        Subject of each sample.
    cluster_count : int, optional
        A count to use whether or not it is supported.
    seed : int
        Seed of the resamples and of the null model.

    Raises
    ------
    UserError
        If there are too few subjects or distinct points, or `cluster_count` is out of range.
    """
    rng = np.random.default_rng(seed)
    fit_index = np.sort(rng.permutation(len(latent))[:_MAX_FIT_SAMPLES])
    fit_groups = pd.factorize(groups[fit_index])[0]
    unit_count = min(fit_groups.max() + 1, len(np.unique(latent[fit_index], axis=0)))
    candidates = _list_cluster_counts(unit_count, cluster_count)
    points = _compute_component_scores(latent, fit_index)
    models = [
        fit_consensus_clustering(points[fit_index], fit_groups, count, RESAMPLE_COUNT, rng)
        for count in candidates
    ]
    null = GaussianNull(points[fit_index], fit_groups)
    null_models = [
        [
            fit_consensus_clustering(draw, fit_groups, count, _NULL_RESAMPLE_COUNT, rng)
            for count in candidates
        ]
        for draw in (null.draw_null_samples(rng) for _ in range(NULL_COUNT))
    ]
    counts = _compare_with_null_model(candidates, models, null_models)
    assignments = {
        count: model.assign_clusters(points)
        for count, model in zip(candidates, models, strict=True)
    }
    if cluster_count is None:
        ratios = counts.set_index("cluster_count").query("supported")["stability_ratio"]
        cluster_count = int(ratios.idxmax()) if len(ratios) else 1
    single_cluster = np.ones(len(latent), dtype=int), np.ones(len(latent))
    return ClusterSelection(
        cluster_count,
        *assignments.get(cluster_count, single_cluster),
        counts,
        {count: clusters for count, (clusters, _) in assignments.items()},
    )


def _list_cluster_counts(unit_count: int, requested_count: int | None) -> list[int]:
    if unit_count < 2 * _MIN_SUBJECTS_PER_CLUSTER:
        raise UserError(
            f"clustering requires at least {2 * _MIN_SUBJECTS_PER_CLUSTER} subjects with distinct "
            f"latent coordinates, got {unit_count}; use a run with more subjects, or with a "
            "--group column that defines more groups"
        )
    max_count = min(_MAX_AUTOMATIC_CLUSTERS, unit_count // _MIN_SUBJECTS_PER_CLUSTER)
    counts = set(range(2, max_count + 1))
    if requested_count is not None:
        limit = min(MAX_CLUSTERS, unit_count // 2)
        if not 2 <= requested_count <= limit:
            raise UserError(
                f"--clusters must be between 2 and {limit} for this run, got {requested_count}; "
                "omit it to select the count by stability"
            )
        counts.add(requested_count)
    return sorted(counts)


def _compute_component_scores(latent: np.ndarray, fit_index: np.ndarray) -> np.ndarray:
    """Rotate and scale `latent` uniformly, and drop its constant directions."""
    centered = latent - latent[fit_index].mean(axis=0, dtype=float)
    _, singular_values, axes = np.linalg.svd(centered[fit_index], full_matrices=False)
    axes = axes[singular_values > 1e-5 * singular_values[0]]
    return (centered @ axes.T * (np.sqrt(len(fit_index)) / singular_values[0])).astype(np.float32)


def _compare_with_null_model(
    candidates: list[int], models: list[Consensus], null_models: list[list[Consensus]]
) -> pd.DataFrame:
    statistics = np.array(
        [
            [(model.stability, model.explained_variance, model.separation) for model in row]
            for row in [models, *null_models]
        ]
    )
    stability, explained_variance, separation = statistics[0].T
    null_stability, null_explained_variance, null_separation = statistics[1:].transpose(2, 0, 1)
    # Both p-values allow for the number of counts: by Bonferroni, and by the null's maximum.
    compactness_p = len(candidates) * _compute_upper_tail_probability(
        explained_variance, null_explained_variance
    )
    separation_p = _compute_upper_tail_probability(separation, null_separation.max(axis=1))
    stability_ratio = (1 + _INSTABILITY_FLOOR - null_stability.mean(axis=0)) / (
        1 + _INSTABILITY_FLOOR - stability
    )
    min_ratio = np.where(
        separation_p <= MAX_SUPPORTED_P, MIN_SEPARATED_STABILITY_RATIO, MIN_STABILITY_RATIO
    )
    return pd.DataFrame(
        {
            "cluster_count": candidates,
            "stability": stability,
            "null_stability": null_stability.mean(axis=0),
            "stability_ratio": stability_ratio,
            "explained_variance": explained_variance,
            "null_explained_variance": null_explained_variance.mean(axis=0),
            "compactness_p": compactness_p.clip(max=1),
            "separation_p": separation_p,
            "supported": (stability_ratio >= min_ratio) & (compactness_p <= MAX_SUPPORTED_P),
        }
    )


def _compute_upper_tail_probability(values: np.ndarray, null_values: np.ndarray) -> np.ndarray:
    """Return p-values from the t prediction distribution of the rows of `null_values`."""
    draw_count = len(null_values)
    scale = null_values.std(axis=0, ddof=1) * np.sqrt(1 + 1 / draw_count)
    t_values = (values - null_values.mean(axis=0)) / np.maximum(scale, 1e-12)
    return stats.t.sf(t_values, draw_count - 1)
