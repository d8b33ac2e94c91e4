"""The interface of a target, and the registry of target kinds."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
from pydantic import Field, PlainSerializer, PlainValidator

from tune_tae.core.metrics import AT_CHANCE, METRICS, MetricSpec, register_metric
from tune_tae.core.registry import Registry
from tune_tae.core.serialization import deserialize_record, serialize_record
from tune_tae.evaluation.intervals import (
    SubjectResampler,
    WeightedMetrics,
    compute_degrees_of_freedom,
)
from tune_tae.evaluation.probe import Probe

MISSING_STRATUM = -1
_FLAG_RESAMPLE_COUNT = 100


@dataclass
class Target(ABC):
    """Sample sheet columns that a linear probe predicts from the latent space.

    Throughout, `y` is the output of `encode_values`, `Z` has shape (n_samples, n_dimensions),
    `predictions` is the output of `predict`, `groups` holds each sample's subject id, and
    `fold_ids` the fold that held it out (None without cross-validation).

    Attributes
    ----------
    name : str
    columns : list of str
        The sample sheet columns that `encode_values` reads.
    kind : str
        Key in the registry and in stored files.
    primary_metric : str
        The metric that enters the score. Greater is better.
    metric_ranges : dict
        The least and the greatest value of each metric that `compute_metrics` returns.
    """

    name: Annotated[str, Field(alias="name")]
    columns: Annotated[list[str], Field(alias="columns")]

    kind: ClassVar[str]
    primary_metric: ClassVar[str]
    metric_ranges: ClassVar[Mapping[str, tuple[float, float]]]

    @classmethod
    def from_columns(
        cls, table: pd.DataFrame, groups: np.ndarray, min_group_count: int, notes: list[str]
    ) -> Self:
        """Create the target of the columns of `table`, or raise a `UserError` if they are unfit.

        Parameters
        ----------
        table : DataFrame of shape (n_samples, n_columns)
        groups : ndarray of shape (n_samples,)
        min_group_count : int
            Subjects that a stratum needs to reach every partition or fold.
        notes : list of str
            Receives remarks for the user.
        """
        return cls(str(table.columns[-1]), list(table.columns))

    @abstractmethod
    def encode_values(self, obs: pd.DataFrame) -> np.ndarray:
        """Return `y`: floats of shape (n_samples, n_columns), with a NaN row where missing."""

    @abstractmethod
    def get_strata(self, y: np.ndarray) -> np.ndarray:
        """Return integers of shape (n_samples,) to stratify a split by; -1 where missing."""

    def get_regression_response(self, y: np.ndarray) -> np.ndarray:
        """Return what a supervised ridge regression fits: (n_samples, n_responses), or NaN rows."""
        return y

    @abstractmethod
    def fit_probe(self, Z: np.ndarray, y: np.ndarray) -> Probe:
        """Fit the linear probe on the samples that have a value."""

    def predict(self, probe: Probe, Z: np.ndarray) -> np.ndarray:
        """Return the predictions, of shape (n_samples, n_outputs)."""
        return (Z @ probe.weights.T).astype(np.float64) + probe.intercepts

    @abstractmethod
    def compute_primary_metric(
        self,
        y: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray,
        fold_ids: np.ndarray | None = None,
    ) -> np.ndarray:
        """Compute the primary metric for each row of `weights` (n_weightings, n_samples).

        Samples without a value are ignored. The result is NaN where the metric is undefined.
        """

    def compute_metrics(
        self,
        y: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray,
        fold_ids: np.ndarray | None = None,
    ) -> WeightedMetrics:
        """Compute every metric of `metric_ranges`, as `compute_primary_metric` does one."""
        return {self.primary_metric: self.compute_primary_metric(y, predictions, weights, fold_ids)}

    def compute_detail_metrics(
        self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray
    ) -> WeightedMetrics:
        """Compute figures that only the final results show, such as each class's recall."""
        return {}

    def compute_minimum_intervals(
        self, y: np.ndarray, predictions: np.ndarray, groups: np.ndarray
    ) -> dict[str, tuple[float, float]]:
        """Compute closed-form intervals, by metric, that the resampled ones are widened to."""
        return {}

    @abstractmethod
    def get_chance_level(self, y: np.ndarray) -> float:
        """Return the primary metric of predictions that carry no information."""

    def count_degrees_of_freedom(self, y: np.ndarray, groups: np.ndarray) -> float:
        """Count the degrees of freedom of a t interval over the subjects that have a value."""
        return compute_degrees_of_freedom(groups[get_observed_mask(y)])

    def detect_degenerate_probe(
        self,
        y: np.ndarray,
        predictions: np.ndarray,
        groups: np.ndarray,
        fold_ids: np.ndarray | None = None,
    ) -> str:
        """Return the reason why the held-out predictions show no skill, or "" if they do."""
        compute_metric = partial(self.compute_primary_metric, y, predictions, fold_ids=fold_ids)
        resampler = SubjectResampler.from_groups(
            groups, cross_validated=fold_ids is not None, resample_count=_FLAG_RESAMPLE_COUNT
        )
        resampled = resampler.evaluate_metrics(lambda weights: {"value": compute_metric(weights)})
        margin = resampler.compute_margin_of_error(
            resampled["value"], self.count_degrees_of_freedom(y, groups)
        )
        low = compute_metric(np.ones((1, len(y))))[0] - margin
        if interval := self.compute_minimum_intervals(y, predictions, groups).get(
            self.primary_metric
        ):
            low = min(low, interval[0])
        return "" if low > self.get_chance_level(y) else AT_CHANCE

    @abstractmethod
    def tabulate_predictions(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns of an output table, each named ``NAME_...``."""

    @abstractmethod
    def describe_values(self, y: np.ndarray) -> str:
        """Return the kind and the distribution of the values, for the start of a search."""


TargetType = TypeVar("TargetType", bound=type[Target])
TARGET_KINDS: Registry[type[Target]] = Registry("target kind")


def register_target(target_type: TargetType) -> TargetType:
    """Make a `Target` subclass available as ``--target COLUMN:KIND`` and in stored models.

    Its primary metric is registered too; any further metric needs `register_metric`.
    """
    if target_type.primary_metric not in METRICS:
        register_metric(MetricSpec(target_type.primary_metric, target_kind=target_type.kind))
    TARGET_KINDS.register_entry(target_type.kind, target_type)
    return target_type


def get_observed_mask(y: np.ndarray) -> np.ndarray:
    """Return which rows of `y` have a value."""
    return ~np.isnan(y[:, 0])


def describe_missing_values(y: np.ndarray) -> str:
    """Return a clause that counts the samples without a value, or "" if there are none."""
    missing_count = np.sum(~get_observed_mask(y))
    return f"; {missing_count:,} without a value" if missing_count else ""


def _serialize_target(target: Target) -> dict[str, Any]:
    return {"kind": target.kind, **serialize_record(target)}


def _deserialize_target(content: Any) -> Target:
    if isinstance(content, Target):
        return content
    if not isinstance(content, Mapping):
        raise ValueError(f"expected a Target instance or its serialized mapping, got {content!r}")
    return deserialize_record(
        TARGET_KINDS.get_entry(str(content.get("kind"))), content, "the target"
    )


StoredTarget = Annotated[
    Target, PlainValidator(_deserialize_target), PlainSerializer(_serialize_target)
]
"""Annotation of a stored field that holds any registered target."""
