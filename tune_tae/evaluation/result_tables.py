"""The contents of `test_results.csv` and `target_results.csv`."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from tune_tae.core.metrics import CLASSIFICATION_METRICS
from tune_tae.evaluation.estimates import Estimate, IntervalEstimator, ResampledMetrics
from tune_tae.evaluation.intervals import count_subjects
from tune_tae.evaluation.samples import (
    GEOMETRY_METRIC_RANGES,
    EvaluationSamples,
    SampleResults,
    get_metric_key,
)
from tune_tae.evaluation.selection import Selection, correct_selection_bias

TARGET_RESULT_COLUMNS = (
    *("target", "metric", "method", "value", "low", "high", "sample_count", "subject_count"),
    *("kind", "chance", "difference", "difference_low", "difference_high"),
)
_CONTROL_METHODS = ("majority", "batch_only")


def compare_methods(
    samples: EvaluationSamples,
    methods: Mapping[str, SampleResults],
    replicates: Sequence[SampleResults] = (),
    selection: Selection | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Tabulate the methods' metrics, with 95% intervals by subject and paired differences.

    Parameters
    ----------
    samples : EvaluationSamples
    methods : dict of SampleResults
        Must include ``"chosen"``, and with a `selection` also ``"pca"``.
    replicates : sequence of SampleResults
        The chosen configuration under each of its seeds.
    selection : Selection, optional
        The candidates, if the cross-validated `samples` also selected the chosen model. Its
        figures are then corrected for that selection.

    Returns
    -------
    test_results : DataFrame
        One row per method, indexed by `name`. Each metric key has the suffixes ``_low``,
        ``_high``, ``_vs_pca``, ``_seed_mean`` and ``_seed_sd`` where they apply.
    target_results : DataFrame
        One row per target, metric and method, except ``majority`` and ``batch_only``, with
        `TARGET_RESULT_COLUMNS`. `difference` is the chosen model minus the row's method.
    """
    estimator = IntervalEstimator(samples)
    metrics = {name: estimator.resample_metrics(results) for name, results in methods.items()}
    uncorrected = metrics["chosen"].values
    if selection is not None:
        if samples.fold_ids is None:
            raise ValueError("selection requires cross-validated samples, got no fold_ids")
        metrics["chosen"] = correct_selection_bias(
            samples, selection, metrics["chosen"], methods["pca"], estimator.resampler
        )
    if "majority" in metrics:
        # Its recalls are 0 and 1 by construction, so they have no uncertainty.
        metrics["majority"].minimum_intervals = {}

    rows = {name: _build_test_row(estimator, metrics, name) for name in methods}
    if len(replicates) > 1:
        by_seed = pd.DataFrame([samples.compute_metrics(results) for results in replicates])
        correction = pd.Series(metrics["chosen"].values) - pd.Series(uncorrected)
        seed_means = by_seed.mean() + correction[by_seed.columns]
        rows["chosen"] |= seed_means.add_suffix("_seed_mean").to_dict()
        rows["chosen"] |= by_seed.std().add_suffix("_seed_sd").to_dict()
    table = pd.DataFrame.from_dict(rows, orient="index").assign(
        sample_count=len(samples.groups), subject_count=count_subjects(samples.groups)
    )
    leading = [*CLASSIFICATION_METRICS, *GEOMETRY_METRIC_RANGES]
    table = table.reindex(index=list(methods), columns=[*leading, *sorted({*table} - {*leading})])
    return table.rename_axis("name"), _build_target_results(samples, estimator, metrics)


def _create_estimate_columns(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _build_test_row(
    estimator: IntervalEstimator, metrics: Mapping[str, ResampledMetrics], method: str
) -> dict[str, float]:
    row: dict[str, float] = {}
    own, pca = metrics[method], metrics.get("pca")
    for key in own.values:
        if key in estimator.supports or key in own.minimum_intervals:
            row |= _create_estimate_columns(key, estimator.estimate_metric(own, key))
        if pca is not None and method != "pca" and key in estimator.supports and key in pca.values:
            row |= _create_estimate_columns(
                f"{key}_vs_pca", estimator.estimate_difference(own, pca, key)
            )
    return row


def _build_target_results(
    samples: EvaluationSamples,
    estimator: IntervalEstimator,
    metrics: Mapping[str, ResampledMetrics],
) -> pd.DataFrame:
    rows, chosen = [], metrics["chosen"]
    for target in samples.targets:
        chance = target.get_chance_level(samples.target_values[target.name])
        for metric_name in target.metric_ranges:
            key = get_metric_key(samples.targets, target, metric_name)
            for method, own in metrics.items():
                if method in _CONTROL_METHODS or key not in own.values:
                    continue
                row: dict[str, object] = {
                    "target": target.name,
                    "metric": metric_name,
                    "method": method,
                }
                row |= estimator.estimate_metric(own, key)._asdict() | {
                    "sample_count": estimator.supports[key].sample_count,
                    "subject_count": estimator.supports[key].subject_count,
                    "kind": target.kind,
                    "chance": chance if metric_name == target.primary_metric else np.nan,
                }
                if method != "chosen" and key in chosen.values:
                    difference = estimator.estimate_difference(chosen, own, key)
                    row |= _create_estimate_columns("difference", difference)
                rows.append(row)
    return pd.DataFrame(rows, columns=TARGET_RESULT_COLUMNS)
