"""Asynchronous successive halving (ASHA), shared by all executors."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from tune_tae.core.metrics import REPORT_INTERVAL, get_signed_metric
from tune_tae.runs.ranking import get_ranking_key
from tune_tae.runs.records import TrialRecord

# The rungs are closer than the usual factor of 3, since a typical trial ends at epoch 30.
_REDUCTION_FACTOR, _RUNG_RATIO = 3, 2


class Pruner(Protocol):
    """Rule that stops unpromising trials."""

    def should_prune(self, trial: TrialRecord) -> bool:
        """Record the reports of `trial` that are new to this pruner, and decide on them.

        A resume calls this once for every stored trial, which restores the pruner's state.
        """


class AshaPruner:
    """Continue the best third of the trials at epochs 10, 20, 40 and so on.

    A trial is judged once per rung, by its best epoch up to that rung, and never after half of
    `max_epochs`. With several objectives, it continues if it is in the best third for any of
    them, or if no other trial at the rung dominates it.

    Parameters
    ----------
    max_epochs : int
        Length of an unpruned trial.
    objectives : sequence of str
        Metric names. The first selects the best epoch.
    """

    def __init__(self, max_epochs: int, objectives: Sequence[str]) -> None:
        self._last_prunable_epoch, self._objectives = max_epochs // 2, objectives
        self._rungs: dict[int, dict[int, list[float]]] = {}
        epoch = REPORT_INTERVAL
        while epoch <= self._last_prunable_epoch:
            self._rungs[epoch] = {}
            epoch *= _RUNG_RATIO

    def should_prune(self, trial: TrialRecord) -> bool:
        """Record `trial` at each rung that it has newly reached, and decide on those rungs."""
        is_inferior = False
        for report_count, report in enumerate(trial.history, start=1):
            rung = self._rungs.get(report["epoch"])
            if rung is None or trial.number in rung:
                continue
            best = max(
                trial.history[:report_count],
                key=lambda metrics: get_ranking_key(metrics, self._objectives[0]),
            )
            values = [get_signed_metric(best, name) for name in self._objectives]
            # On a resume, ended trials are only recorded.
            if rung and trial.status == "running":
                is_inferior |= _is_below_rung_cutoffs(np.array(values), np.array([*rung.values()]))
            if np.isfinite(values).all():
                rung[trial.number] = values
        return is_inferior and trial.history[-1]["epoch"] <= self._last_prunable_epoch


def _is_below_rung_cutoffs(values: np.ndarray, other_values: np.ndarray) -> bool:
    cutoffs = np.quantile(other_values, 1 - 1 / _REDUCTION_FACTOR, axis=0)
    is_dominated = (other_values >= values).all(axis=1).any()
    return bool(is_dominated and (values < cutoffs).all())
