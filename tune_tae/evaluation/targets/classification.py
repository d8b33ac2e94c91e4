"""A target of classes, with a class-balanced logistic probe."""

import re
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field

from tune_tae.core.errors import UserError, format_names
from tune_tae.core.metrics import CLASSIFICATION_METRICS, ONE_CLASS
from tune_tae.evaluation import class_metrics
from tune_tae.evaluation.intervals import (
    WeightedMetrics,
    compute_degrees_of_freedom,
    compute_wilson_interval,
)
from tune_tae.evaluation.linear_probes import fit_logistic_probe
from tune_tae.evaluation.probe import Probe
from tune_tae.evaluation.targets.base import (
    MISSING_STRATUM,
    Target,
    describe_missing_values,
    get_observed_mask,
    register_target,
)
from tune_tae.evaluation.targets.columns import get_text_cells

_MAX_CLASS_COUNT = 200
_POSITIVE_CLASS_PATTERN = re.compile(
    r"tumou?r|cancer|case|disease|pos(itive)?|yes|true|1|\+|mutant|mutated|treated|event",
    re.IGNORECASE,
)


@register_target
@dataclass
class ClassificationTarget(Target):
    """Classes. `y` holds the index into `classes`, and predictions are class probabilities.

    Attributes
    ----------
    classes : list of str
        Sorted, except that of two classes the positive one is second. A sample of any other
        class counts as missing.
    """

    classes: Annotated[list[str], Field(alias="classes")]

    kind = "class"
    primary_metric = "balanced_accuracy"
    metric_ranges: ClassVar = dict.fromkeys(CLASSIFICATION_METRICS, (0, 1)) | {"mcc": (-1, 1)}

    @classmethod
    def from_columns(
        cls, table: pd.DataFrame, groups: np.ndarray, min_group_count: int, notes: list[str]
    ) -> Self:
        name, cells = str(table.columns[0]), get_text_cells(table.iloc[:, 0])
        subject_counts = pd.Series(groups[cells.index]).groupby(cells.to_numpy()).nunique()
        is_rare = subject_counts < min_group_count
        classes, rare_classes = sorted(is_rare.index[~is_rare]), sorted(is_rare.index[is_rare])
        is_mostly_rare = len(rare_classes) > 4 and cells.isin(rare_classes).mean() > 0.5
        if len(classes) > _MAX_CLASS_COUNT or is_mostly_rare:
            raise UserError(
                f"the target {name!r} has {len(is_rare):,} unique values among {len(cells):,} "
                f"samples and may be an identifier column; expected at most {_MAX_CLASS_COUNT} "
                f"classes, with most samples in classes of {min_group_count} or more subjects; "
                "choose another column"
            )
        if len(classes) < 2:
            too_rare = (
                f"; {format_names(rare_classes)} have too few subjects" if rare_classes else ""
            )
            raise UserError(
                f"the target {name!r} requires 2 classes of at least {min_group_count} subjects, "
                f"got {len(classes)} ({format_names(classes)}{too_rare}); choose another column "
                "for --label or --target, merge classes, or use a --group column that defines "
                "more groups"
            )
        if rare_classes:
            notes.append(
                f"Left out of the target {name}, for having fewer than {min_group_count} "
                f"subjects: {format_names(rare_classes, 20)}. Their samples still train the "
                "latent space."
            )
        if len(classes) == 2:
            classes.sort(key=lambda value: bool(_POSITIVE_CLASS_PATTERN.fullmatch(value)))
        return cls(name, [name], classes)

    def select_positive_class(self, positive: str) -> Self:
        """Return a copy whose second class is `positive`; an exact match precedes one by case."""
        positive = positive.strip()
        matches = [value for value in self.classes if value.lower() == positive.lower()]
        matches = [positive] if positive in matches else matches
        if len(self.classes) != 2 or len(matches) != 1:
            raise UserError(
                f"--positive must specify one of exactly two classes, got {positive!r}; the "
                f"classes of {self.name!r} are {format_names(self.classes)}"
            )
        return replace(self, classes=sorted(self.classes, key=lambda value: value in matches))

    def encode_values(self, obs: pd.DataFrame) -> np.ndarray:
        cells = get_text_cells(obs[self.columns[0]])
        codes = cells.map({value: code for code, value in enumerate(self.classes)})
        return codes.reindex(range(len(obs))).to_numpy(float)[:, None]

    def get_strata(self, y: np.ndarray) -> np.ndarray:
        return np.nan_to_num(y[:, 0], nan=MISSING_STRATUM).astype(int)

    def get_regression_response(self, y: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(y), np.nan, y == np.arange(len(self.classes)))

    def fit_probe(self, Z: np.ndarray, y: np.ndarray, *, plain: bool = False) -> Probe:
        """Fit the probe; if `plain`, the COAST study's, without standardization or balancing."""
        observed = get_observed_mask(y)
        codes = self.get_strata(y)[observed]
        return fit_logistic_probe(Z[observed], codes, len(self.classes), plain=plain)

    def predict(self, probe: Probe, Z: np.ndarray) -> np.ndarray:
        # Deferred, to keep SciPy out of the start-up of commands that only read results.
        from scipy.special import softmax

        return softmax(super().predict(probe, Z), axis=1)

    def compute_primary_metric(
        self,
        y: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray,
        fold_ids: np.ndarray | None = None,
    ) -> np.ndarray:
        return class_metrics.compute_balanced_accuracy(self.get_strata(y), predictions, weights)

    def compute_metrics(
        self,
        y: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray,
        fold_ids: np.ndarray | None = None,
    ) -> WeightedMetrics:
        return class_metrics.compute_class_metrics(self.get_strata(y), predictions, weights)

    def compute_detail_metrics(
        self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray
    ) -> WeightedMetrics:
        codes = self.get_strata(y)
        recalls = class_metrics.compute_class_recalls(codes, predictions, weights)
        present = np.unique(codes[codes != MISSING_STRATUM])
        return {f"recall[{self.classes[code]}]": recalls[:, code] for code in present}

    def compute_minimum_intervals(
        self, y: np.ndarray, predictions: np.ndarray, groups: np.ndarray
    ) -> dict[str, tuple[float, float]]:
        """Compute Wilson intervals, since resampling finds no uncertainty in 22 correct of 22."""
        observed = get_observed_mask(y)
        if not observed.any():
            return {}
        codes, groups = self.get_strata(y)[observed], groups[observed]
        predicted = predictions[observed].argmax(axis=1)
        recalls = class_metrics.compute_recall_intervals(codes, predicted, groups)
        balanced = class_metrics.compute_balanced_accuracy_interval(codes, predicted, groups)
        return {
            "balanced_accuracy": balanced,
            "accuracy": compute_wilson_interval(codes == predicted, groups),
            "recall": recalls.get(1, (0.0, 1.0)) if len(self.classes) == 2 else balanced,
            **{f"recall[{self.classes[code]}]": interval for code, interval in recalls.items()},
        }

    def get_chance_level(self, y: np.ndarray) -> float:
        return 1 / max(len(np.unique(y[get_observed_mask(y)])), 1)

    def count_degrees_of_freedom(self, y: np.ndarray, groups: np.ndarray) -> float:
        observed = get_observed_mask(y)
        class_count = len(np.unique(y[observed]))
        return compute_degrees_of_freedom(groups[observed], parameter_count=class_count)

    def detect_degenerate_probe(
        self,
        y: np.ndarray,
        predictions: np.ndarray,
        groups: np.ndarray,
        fold_ids: np.ndarray | None = None,
    ) -> str:
        if len(np.unique(predictions[get_observed_mask(y)].argmax(axis=1))) == 1:
            return ONE_CLASS
        return super().detect_degenerate_probe(y, predictions, groups, fold_ids)

    def tabulate_predictions(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        names = [f"{self.name}_probability_{value}" for value in self.classes]
        return {
            f"{self.name}_prediction": np.array(self.classes)[predictions.argmax(axis=1)],
            **dict(zip(names, predictions.T, strict=True)),
        }

    def describe_values(self, y: np.ndarray) -> str:
        counts = ", ".join(
            f"{value} {np.sum(y == code):,}" for code, value in enumerate(self.classes)
        )
        is_binary = len(self.classes) == 2
        scoring = f"{self.classes[1]} is positive" if is_binary else "metrics are macro averages"
        return f"{self.name} (classes: {counts}{describe_missing_values(y)}); {scoring}"
