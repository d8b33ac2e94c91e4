"""Bootstrap bias correction of a cross-validated selection (BBC-CV, Tsamardinos et al. 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tune_tae.core.metrics import get_signed_metric
from tune_tae.evaluation.class_metrics import average_defined_values
from tune_tae.evaluation.estimates import ResampledMetrics
from tune_tae.evaluation.intervals import SubjectResampler, WeightedMetrics
from tune_tae.evaluation.samples import (
    GEOMETRY_METRIC_RANGES,
    EvaluationSamples,
    SampleResults,
    compute_score,
    get_metric_key,
)

FOLD_VARIANCE_INFLATION = 1.5
"""Variance of a cross-validated metric over its bootstrap variance, which ignores that each
sample also trains the other folds' probes. The ratio lies between 1 and about 2."""

_TIE_BREAK_WEIGHT = 1e-9


@dataclass
class Candidate:
    """Pooled out-of-fold results of one trial at one epoch, and of PCA with its dimension."""

    results: SampleResults
    pca_results: SampleResults


@dataclass
class Selection:
    """Everything that the chosen model was selected from.

    Attributes
    ----------
    candidates : sequence of Candidate
        In any order. They must not be filtered by a target's metric or flag, as that is selection.
    ranking_metric : str
        ``"score"`` or a key of `EvaluationSamples.compute_metrics`. Any other metric, such as a
        loss, has no value per sample, and a selection by it is left uncorrected.
    is_supervised : bool
        See `compute_score`.
    """

    candidates: Sequence[Candidate]
    ranking_metric: str = "score"
    is_supervised: bool = False


def correct_selection_bias(
    samples: EvaluationSamples,
    selection: Selection,
    chosen: ResampledMetrics,
    pca_results: SampleResults,
    resampler: SubjectResampler,
) -> ResampledMetrics:
    """Select a candidate on each bootstrap sample, and evaluate it on the out-of-bag subjects.

    Each value moves by the mean out-of-bag difference between the selected candidates and the
    chosen model, so a candidate that is always selected keeps its value. The part of that
    difference which is resampling noise is scaled by `FOLD_VARIANCE_INFLATION`.

    Parameters
    ----------
    samples : EvaluationSamples
    selection : Selection
    chosen : ResampledMetrics
        The chosen model's uncorrected metrics.
    pca_results : SampleResults
        PCA with the chosen model's dimension. Geometry depends on the dimension, so a candidate
        contributes its difference from its own PCA, added to this one.
    resampler : SubjectResampler
        Built with ``cross_validated=True``.

    Returns
    -------
    ResampledMetrics
        `chosen` itself if the ranking metric cannot be resampled.
    """
    if selection.ranking_metric not in {"score", *chosen.values}:
        return chosen
    out_of_bag, pooled = _resample_selection(samples, selection, pca_results, resampler)
    shifts = dict.fromkeys(chosen.values, 0.0)
    for key in out_of_bag:
        differences = out_of_bag[key] - chosen.resampled[key]
        noise = differences - (pooled[key] - chosen.values[key])
        shift = average_defined_values(differences + (FOLD_VARIANCE_INFLATION - 1) * noise)
        shifts[key] = float(np.nan_to_num(shift))
    return ResampledMetrics(
        {key: value + shifts[key] for key, value in chosen.values.items()},
        chosen.resampled | out_of_bag,
        {
            key: (low + shifts[key], high + shifts[key])
            for key, (low, high) in chosen.minimum_intervals.items()
        },
    )


def _resample_selection(
    samples: EvaluationSamples,
    selection: Selection,
    pca_results: SampleResults,
    resampler: SubjectResampler,
) -> tuple[WeightedMetrics, WeightedMetrics]:
    """Return the metrics of each bootstrap sample's best candidate: out of bag, and pooled."""
    # The caller's order may follow the final ranking, which must not break ties.
    order = np.random.default_rng(0).permutation(len(selection.candidates))
    candidates = [selection.candidates[index] for index in order]
    select = partial(
        _select_candidates, samples, candidates, selection.ranking_metric, selection.is_supervised
    )
    selected = resampler.evaluate_metrics(select, resampler.bootstrap_counts)["index"]
    out_of_bag: WeightedMetrics = {}
    pooled: WeightedMetrics = {}
    for index in np.unique(selected):
        evaluate = partial(_evaluate_candidate, samples, candidates[index], pca_results)
        is_selected = selected == index
        block_weights = np.insert(resampler.block_weights[:, is_selected], 0, 1, axis=1)
        for key, values in resampler.evaluate_metrics(evaluate, block_weights).items():
            pooled.setdefault(key, np.empty(len(selected)))[is_selected] = values[0]
            out_of_bag.setdefault(key, np.empty(len(selected)))[is_selected] = values[1:]
    return out_of_bag, pooled


def _select_candidates(
    samples: EvaluationSamples,
    candidates: Sequence[Candidate],
    ranking_metric: str,
    is_supervised: bool,
    weights: np.ndarray,
) -> WeightedMetrics:
    targets = samples.targets
    primary_keys = [get_metric_key(targets, target, target.primary_metric) for target in targets]
    primary_only = ranking_metric in ("score", *GEOMETRY_METRIC_RANGES, *primary_keys)
    sign = get_signed_metric({ranking_metric: 1.0}, ranking_metric)
    pca_metrics: dict[int, WeightedMetrics] = {}
    ranking_values = np.empty((len(candidates), len(weights)))
    for index, candidate in enumerate(candidates):
        if (pca_id := id(candidate.pca_results)) not in pca_metrics:
            pca_metrics[pca_id] = _compute_geometry_metrics(samples, candidate.pca_results, weights)
        metrics = samples.compute_weighted_metrics(
            candidate.results, weights, primary_only=primary_only
        )
        metrics["score"] = compute_score(metrics, targets, pca_metrics[pca_id], is_supervised)
        ranking_values[index] = (
            sign * metrics[ranking_metric] + _TIE_BREAK_WEIGHT * metrics["score"]
        )
    return {"index": np.nan_to_num(ranking_values, nan=-np.inf).argmax(axis=0)}


def _evaluate_candidate(
    samples: EvaluationSamples,
    candidate: Candidate,
    pca_results: SampleResults,
    weights: np.ndarray,
) -> WeightedMetrics:
    metrics = samples.compute_weighted_metrics(candidate.results, weights, details=True)
    own_pca = _compute_geometry_metrics(samples, candidate.pca_results, weights)
    for name, values in _compute_geometry_metrics(samples, pca_results, weights).items():
        metrics[name] += values - own_pca[name]
    return metrics


def _compute_geometry_metrics(
    samples: EvaluationSamples, results: SampleResults, weights: np.ndarray
) -> WeightedMetrics:
    return samples.compute_weighted_metrics(replace(results, predictions={}), weights)
