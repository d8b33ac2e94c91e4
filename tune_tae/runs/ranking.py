"""Ranking of trials and selection of one model, from validation metrics only."""

import operator
from collections.abc import Iterable, Sequence
from statistics import fmean

from tune_tae.core.metrics import COLLAPSED, EpochMetrics, get_signed_metric
from tune_tae.core.options import SearchOptions
from tune_tae.runs.records import TrialRecord


def get_ranking_key(metrics: EpochMetrics, metric_name: str) -> tuple[bool, bool, float]:
    """Return the sort key of one epoch; a larger key ranks higher.

    Parameters
    ----------
    metrics : EpochMetrics
        Validation metrics and degeneracy flag of the epoch.
    metric_name : str
        Metric to rank by. A loss is negated; a missing value becomes ``-inf``.

    Returns
    -------
    tuple of (bool, bool, float)
        Not degenerate, not collapsed, and the signed metric value.
    """
    flag = metrics.get("degenerate", COLLAPSED)
    return not flag, flag != COLLAPSED, get_signed_metric(metrics, metric_name)


def rank_trials(trials: Iterable[TrialRecord], metric_name: str) -> list[TrialRecord]:
    """Sort trials from best to worst, failed ones last; ``score`` and then number break ties."""
    return sorted(
        trials,
        key=lambda trial: (
            trial.status != "failed",
            *get_ranking_key(trial.best_metrics, metric_name),
            get_signed_metric(trial.best_metrics, "score"),
            -trial.number,
            -trial.seed,
        ),
        reverse=True,
    )


def exclude_replicates(trials: Iterable[TrialRecord]) -> list[TrialRecord]:
    """Return the trials that the sampler drew, without the confirmation's replicates."""
    return [trial for trial in trials if not trial.is_replicate]


def filter_eligible_trials(trials: Iterable[TrialRecord], metric_name: str) -> list[TrialRecord]:
    """Return the non-degenerate trials, best first; if there are none, the non-collapsed ones."""
    ranked = rank_trials(
        (trial for trial in exclude_replicates(trials) if trial.has_result), metric_name
    )
    unflagged = [trial for trial in ranked if not trial.best_metrics["degenerate"]]
    return unflagged or [trial for trial in ranked if trial.best_metrics["degenerate"] != COLLAPSED]


def select_top_trials(trials: Iterable[TrialRecord], options: SearchOptions) -> list[TrialRecord]:
    """Return the best ``options.confirm`` eligible trials, and at least the best one."""
    return filter_eligible_trials(trials, options.ranking_metric)[: max(options.confirm, 1)]


def get_replicates(top_trial: TrialRecord, trials: Iterable[TrialRecord]) -> list[TrialRecord]:
    """Return every seed of `top_trial`'s configuration, including its own."""
    return [trial for trial in trials if trial.number == top_trial.number]


def compute_mean_metric(seeds: list[TrialRecord], metric_name: str) -> float:
    """Return the mean signed metric over seeds; a failed seed counts as ``-inf``."""
    return fmean(
        get_signed_metric(trial.best_metrics if trial.has_result else {}, metric_name)
        for trial in seeds
    )


def select_best_replicates(trials: list[TrialRecord], options: SearchOptions) -> list[TrialRecord]:
    """Return the seeds of the top trial with the best mean, best first; possibly none."""
    metric_name = options.ranking_metric
    candidates = [
        get_replicates(top_trial, trials) for top_trial in select_top_trials(trials, options)
    ]
    best = max(candidates, key=lambda seeds: compute_mean_metric(seeds, metric_name), default=[])
    return rank_trials((trial for trial in best if trial.has_result), metric_name)


def find_pareto_front(
    trials: Iterable[TrialRecord], objectives: Sequence[str]
) -> list[TrialRecord]:
    """Return the eligible trials that no other eligible trial dominates, best first.

    Parameters
    ----------
    trials : iterable of TrialRecord
        Trials of a run. Each is compared at its best epoch.
    objectives : sequence of str
        Metric names. A trial dominates another if it is worse in none and better in one.
    """
    points = [
        (tuple(get_signed_metric(trial.best_metrics, name) for name in objectives), trial)
        for trial in filter_eligible_trials(trials, objectives[0])
    ]
    front: list[tuple[tuple[float, ...], TrialRecord]] = []
    # In descending lexicographic order, a point can be dominated only by an earlier one.
    for point, trial in sorted(points, key=lambda pair: pair[0], reverse=True):
        if not any(other != point and all(map(operator.ge, other, point)) for other, _ in front):
            front.append((point, trial))
    return [trial for _, trial in front]
