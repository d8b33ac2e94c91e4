"""A right-censored survival target, with a ridge Cox probe."""

import re
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError, format_names
from tune_tae.evaluation.concordance import compute_c_index
from tune_tae.evaluation.cox import compute_martingale_residuals, fit_cox_probe
from tune_tae.evaluation.intervals import compute_degrees_of_freedom, count_subjects
from tune_tae.evaluation.probe import Probe
from tune_tae.evaluation.targets.base import (
    MISSING_STRATUM,
    Target,
    describe_missing_values,
    get_observed_mask,
    register_target,
)
from tune_tae.evaluation.targets.columns import get_text_cells, parse_numbers

_MIN_EVENT_COUNT = 10
_INDICATOR_CODES = {
    **dict.fromkeys(["1", "true", "t", "yes", "y"], 1),
    **dict.fromkeys(["0", "false", "f", "no", "n"], 0),
}
_STATUS_CODES = {
    **dict.fromkeys(["dead", "deceased", "died", "death", "event"], 1),
    **dict.fromkeys(["alive", "living", "censored", "no event"], 0),
}
_INVERTED_HEADER_PATTERN = re.compile(r"censor|cnsr|alive|living|survived", re.IGNORECASE)
_EVENT_HEADER_PATTERN = re.compile(r"dead|death|deceased|event", re.IGNORECASE)


@register_target
@dataclass
class SurvivalTarget(Target):
    """A time to an event, named after its event column.

    `y` holds the time and the event indicator. The prediction is a log relative hazard, so a
    greater value means an earlier event.
    """

    kind = "survival"
    primary_metric = "c_index"
    metric_ranges: ClassVar = {"c_index": (0, 1)}

    @classmethod
    def from_columns(
        cls, table: pd.DataFrame, groups: np.ndarray, min_group_count: int, notes: list[str]
    ) -> Self:
        if table.shape[1] != 2:
            raise UserError(
                f"a survival target requires two columns, got {format_names(table.columns)}; pass "
                "--survival TIME,EVENT"
            )
        target = super().from_columns(table, groups, min_group_count, notes)
        y, option = target.encode_values(table), f"--survival {','.join(target.columns)}"
        statuses = _parse_events(table.iloc[:, 1])
        if (event_count := count_subjects(groups[y[:, 1] == 1])) < _MIN_EVENT_COUNT:
            raise UserError(
                f"{option} has too few events: {event_count} subjects have an event with a "
                f"non-missing time, expected at least {_MIN_EVENT_COUNT}; choose an endpoint with "
                "more events"
            )
        lacks_time = ~np.isnan(statuses) & ~get_observed_mask(y)
        if np.any(statuses == 0) and lacks_time[statuses == 0].mean() > 0.5:
            raise UserError(
                f"{option}: {np.sum(lacks_time[statuses == 0]):,} of {np.sum(statuses == 0):,} "
                "censored samples have a missing survival time, and excluding them would bias the "
                f"result; set {target.columns[0]!r} to their last follow-up time"
            )
        if lacks_time.any():
            notes.append(
                f"Samples with a status in {target.name} but no time, which count as missing: "
                f"{lacks_time.sum():,}."
            )
        return target

    def encode_values(self, obs: pd.DataFrame) -> np.ndarray:
        time_column, event_column = self.columns
        events = _parse_events(obs[event_column])
        times = parse_numbers(obs[time_column], "--survival TIME,EVENT")
        if (is_negative := times < 0).any():
            raise UserError(
                f"--survival: the column {time_column!r} contains negative times (minimum "
                f"{np.nanmin(times):g}, in {format_names(obs.index[is_negative], 3)}), expected "
                "values >= 0; correct or clear these cells"
            )
        y = np.column_stack([times, events])
        y[np.isnan(y).any(axis=1)] = np.nan
        return y

    def get_strata(self, y: np.ndarray) -> np.ndarray:
        return np.nan_to_num(y[:, 1], nan=MISSING_STRATUM).astype(int)

    def get_regression_response(self, y: np.ndarray) -> np.ndarray:
        observed, response = get_observed_mask(y), np.full((len(y), 1), np.nan)
        response[observed, 0] = compute_martingale_residuals(*y[observed].T)
        return response

    def fit_probe(self, Z: np.ndarray, y: np.ndarray) -> Probe:
        if not np.any(y[:, 1] == 1):
            return Probe(np.zeros((1, Z.shape[1])), np.zeros(1))
        observed = get_observed_mask(y)
        return fit_cox_probe(Z[observed], y[observed, 0], y[observed, 1] == 1)

    def compute_primary_metric(
        self,
        y: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray,
        fold_ids: np.ndarray | None = None,
    ) -> np.ndarray:
        return compute_c_index(y[:, 0], y[:, 1], predictions[:, 0], weights, fold_ids)

    def get_chance_level(self, y: np.ndarray) -> float:
        return 0.5

    def count_degrees_of_freedom(self, y: np.ndarray, groups: np.ndarray) -> float:
        return compute_degrees_of_freedom(groups[y[:, 1] == 1])

    def tabulate_predictions(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{self.name}_risk": predictions[:, 0]}

    def describe_values(self, y: np.ndarray) -> str:
        return (
            f"{self.name} (survival, with times in {self.columns[0]}: {np.sum(y[:, 1] == 1):,} "
            f"events, {np.sum(y[:, 1] == 0):,} censored{describe_missing_values(y)})"
        )


def _parse_events(column: pd.Series) -> np.ndarray:
    """Return 1 for an event, 0 for a censored sample, and NaN for a missing cell."""
    name, original = str(column.name), get_text_cells(column)
    # cBioPortal writes "1:DECEASED", and a spreadsheet may write "1.0" or "1,0".
    cells = (
        original.str.strip().str.lower().str.replace(r"^([01])([.,]0*|\s*:.*)$", r"\1", regex=True)
    )
    events = cells.map(_INDICATOR_CODES | _STATUS_CODES).astype(float)
    if events.isna().any():
        raise UserError(
            f"--survival TIME,EVENT: the event column {name!r} contains "
            f"{format_names(sorted(original.unique()), 6)}, which is an ambiguous coding; expected "
            "1/0, TRUE/FALSE, Dead/Alive or 1:DECEASED/0:LIVING; recode it with 1 for an event "
            "and 0 for a censored sample"
        )
    is_bare_indicator = cells.isin(list(_INDICATOR_CODES)) & ~original.str.contains(":")
    is_inverted = _INVERTED_HEADER_PATTERN.search(name) and not _EVENT_HEADER_PATTERN.search(name)
    if is_inverted and is_bare_indicator.any():
        raise UserError(
            f"--survival TIME,EVENT: the name of the event column {name!r} suggests that 1 or TRUE "
            "means no event, which is ambiguous; pass a column named 'event' with 1 for an event "
            "and 0 for a censored sample"
        )
    return events.reindex(range(len(column))).to_numpy()
