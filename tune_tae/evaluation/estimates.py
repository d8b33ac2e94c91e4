"""A method's metrics with their intervals, and paired differences between two methods."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from tune_tae.evaluation.intervals import (
    SubjectResampler,
    WeightedMetrics,
    compute_degrees_of_freedom,
    count_subjects,
)
from tune_tae.evaluation.samples import (
    GEOMETRY_METRIC_RANGES,
    EvaluationSamples,
    SampleResults,
    get_metric_key,
)
from tune_tae.evaluation.targets.base import get_observed_mask


class Estimate(NamedTuple):
    """A value with the ends of its 95% interval. An unbounded end is NaN."""

    value: float
    low: float
    high: float


@dataclass
class MetricSupport:
    """The samples that a metric is computed on, and the range of its values."""

    sample_count: int
    subject_count: int
    degrees_of_freedom: float
    value_range: tuple[float, float]


@dataclass
class ResampledMetrics:
    """A method's metrics by key: on all samples, under each weighting, and Wilson intervals."""

    values: dict[str, float]
    resampled: WeightedMetrics
    minimum_intervals: dict[str, tuple[float, float]]


class IntervalEstimator:
    """Intervals on one set of held-out samples, with the same weightings for every method.

    Attributes
    ----------
    resampler : SubjectResampler
    supports : dict of MetricSupport
        By metric key; detail metrics have none.
    """

    def __init__(self, samples: EvaluationSamples) -> None:
        self._samples, groups = samples, samples.groups
        self.resampler = SubjectResampler.from_groups(
            groups, cross_validated=samples.fold_ids is not None
        )
        self.supports: dict[str, MetricSupport] = {}
        for target in samples.targets:
            y = samples.target_values[target.name]
            observed_groups = groups[get_observed_mask(y)]
            counts = len(observed_groups), count_subjects(observed_groups)
            degrees_of_freedom = target.count_degrees_of_freedom(y, groups)
            for name, value_range in target.metric_ranges.items():
                key = get_metric_key(samples.targets, target, name)
                self.supports[key] = MetricSupport(*counts, degrees_of_freedom, value_range)
        counts = len(groups), count_subjects(groups)
        for name, value_range in GEOMETRY_METRIC_RANGES.items():
            sample_weights = samples.squared_norms if name == "reconstruction_r2" else None
            degrees_of_freedom = compute_degrees_of_freedom(groups, sample_weights)
            self.supports[name] = MetricSupport(*counts, degrees_of_freedom, value_range)

    def resample_metrics(self, results: SampleResults) -> ResampledMetrics:
        """Compute all metrics of `results`, on all samples and under each weighting."""
        samples = self._samples
        compute_metrics = partial(samples.compute_weighted_metrics, results, details=True)
        unweighted = compute_metrics(np.ones((1, len(samples.groups))))
        minimum_intervals = {
            get_metric_key(samples.targets, target, name): interval
            for target, y, predictions in samples.get_predicted_targets(results)
            for name, interval in target.compute_minimum_intervals(
                y, predictions, samples.groups
            ).items()
        }
        return ResampledMetrics(
            {key: float(values[0]) for key, values in unweighted.items()},
            self.resampler.evaluate_metrics(compute_metrics),
            minimum_intervals,
        )

    def estimate_metric(self, metrics: ResampledMetrics, key: str) -> Estimate:
        """Return one metric with its interval. A detail metric has its closed-form one only."""
        value = metrics.values[key]
        low, high = metrics.minimum_intervals.get(key, (value, value))
        if key not in self.supports:
            return _clip_estimate(value, low, high, (0, 1))
        support = self.supports[key]
        margin = self.resampler.compute_margin_of_error(
            metrics.resampled[key], support.degrees_of_freedom
        )
        low, high = min(low, value - margin), max(high, value + margin)
        return _clip_estimate(value, low, high, support.value_range)

    def estimate_difference(
        self, metrics: ResampledMetrics, baseline: ResampledMetrics, key: str
    ) -> Estimate:
        """Return the paired difference, `metrics` minus `baseline`, with its interval."""
        support, value = self.supports[key], metrics.values[key] - baseline.values[key]
        differences = metrics.resampled[key] - baseline.resampled[key]
        margin = self.resampler.compute_margin_of_error(differences, support.degrees_of_freedom)
        width = support.value_range[1] - support.value_range[0]
        return _clip_estimate(value, value - margin, value + margin, (-width, width))


def compute_paired_differences(
    samples: EvaluationSamples, results: SampleResults, baseline: SampleResults
) -> pd.DataFrame:
    """Compare two methods on the same held-out samples.

    Parameters
    ----------
    samples : EvaluationSamples
    results, baseline : SampleResults

    Returns
    -------
    DataFrame
        Indexed by the key of each metric that both have, with the columns `value`, `baseline`,
        `difference` (their difference), its `low` and `high`, `sample_count` and `subject_count`.
    """
    estimator = IntervalEstimator(samples)
    first, second = estimator.resample_metrics(results), estimator.resample_metrics(baseline)
    rows = {
        key: (
            first.values[key],
            second.values[key],
            *estimator.estimate_difference(first, second, key),
            support.sample_count,
            support.subject_count,
        )
        for key, support in estimator.supports.items()
        if key in first.values and key in second.values
    }
    columns = ["value", "baseline", "difference", "low", "high", "sample_count", "subject_count"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("metric")


def _clip_estimate(
    value: float, low: float, high: float, value_range: tuple[float, float]
) -> Estimate:
    clipped = np.clip([value, low, high], *value_range)
    is_defined = np.isfinite(clipped) & ~np.isnan(value)
    return Estimate(*np.where(is_defined, clipped, np.nan).tolist())
