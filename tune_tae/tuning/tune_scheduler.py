"""Using a Ray Tune scheduler as the pruner of a trial queue."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ray.tune import schedulers
from ray.tune.experiment import Trial

from tune_tae.core.errors import UserError
from tune_tae.core.metrics import METRICS, get_metric_spec, select_metrics
from tune_tae.runs.records import TrialRecord

_PAUSING_SCHEDULERS = (
    schedulers.HyperBandScheduler,
    schedulers.PopulationBasedTraining,
    schedulers.PopulationBasedTrainingReplay,
    schedulers.ResourceChangingScheduler,
)
# Wall time is not stored, so a resume could not replay it.
_TIME_ATTRIBUTES = ("epoch", "training_iteration")


@dataclass(eq=False)
class _TrialStub:
    """The attributes of `ray.tune.experiment.Trial` that stopping rules read."""

    trial_id: str
    config: dict[str, Any]
    status: str = Trial.RUNNING
    last_result: dict[str, Any] = field(default_factory=dict)


def validate_scheduler(scheduler: Any) -> None:
    """Raise a `UserError` unless `scheduler` is a Tune scheduler that only stops trials."""
    if not isinstance(scheduler, schedulers.TrialScheduler):
        raise UserError(
            "scheduler must be an instance of ray.tune.schedulers.TrialScheduler, "
            f"got {scheduler!r}"
        )
    if isinstance(scheduler, _PAUSING_SCHEDULERS) or not getattr(scheduler, "_hard_stop", True):
        raise _create_pause_error(scheduler)
    time_attribute = getattr(scheduler, "_time_attr", "epoch")
    if time_attribute not in _TIME_ATTRIBUTES:
        raise UserError(
            "the scheduler's time_attr must be 'epoch' or 'training_iteration', "
            f"got {time_attribute!r}"
        )
    if scheduler.metric and get_metric_spec(scheduler.metric) is None:
        raise UserError(
            f"the scheduler's metric must be None or one of {', '.join(METRICS)}, "
            f"got {scheduler.metric!r}"
        )


class SchedulerPruner:
    """Show each report to a copy of `scheduler`, in the role of Tune's controller.

    Parameters
    ----------
    scheduler : ray.tune.schedulers.TrialScheduler
        Scheduler that passes `validate_scheduler`.
    objectives : sequence of str
        The first is the scheduler's metric, unless it has its own.
    """

    def __init__(self, scheduler: Any, objectives: Sequence[str]) -> None:
        self._scheduler = copy.deepcopy(scheduler)
        self._metric_name = scheduler.metric or objectives[0]
        spec = get_metric_spec(self._metric_name)
        mode = "min" if spec and not spec.greater_is_better else "max"
        self._scheduler.set_search_properties(
            None if scheduler.metric else self._metric_name,
            None if getattr(scheduler, "_mode", None) else mode,
        )
        self._stubs: dict[int, _TrialStub] = {}

    def get_trials(self) -> list[_TrialStub]:
        """Return all trials, as `TuneController` does."""
        return list(self._stubs.values())

    def get_live_trials(self) -> set[_TrialStub]:
        """Return the running trials, as `TuneController` does."""
        return {stub for stub in self._stubs.values() if stub.status == Trial.RUNNING}

    def should_prune(self, trial: TrialRecord) -> bool:
        """Pass the new reports of `trial` to the scheduler, and return whether it stops there."""
        if trial.number not in self._stubs:
            self._stubs[trial.number] = _TrialStub(trial.name, trial.hyperparameters)
            self._scheduler.on_trial_add(self, self._stubs[trial.number])
        stub, is_stopped = self._stubs[trial.number], False
        seen_count = stub.last_result.get("training_iteration", 0)
        for iteration, report in enumerate(trial.history[seen_count:], start=seen_count + 1):
            stub.last_result = select_metrics(report)
            stub.last_result |= {"epoch": report["epoch"], "training_iteration": iteration}
            decision = self._scheduler.on_trial_result(self, stub, stub.last_result)
            if decision not in (self._scheduler.CONTINUE, self._scheduler.STOP):
                raise _create_pause_error(self._scheduler)
            is_stopped |= decision == self._scheduler.STOP
        if is_stopped or trial.status != "running":
            stub.status = Trial.TERMINATED
        return is_stopped


def _create_pause_error(scheduler: Any) -> UserError:
    return UserError(
        f"scheduler must only stop trials, got a {type(scheduler).__name__} that pauses them; use "
        "ASHAScheduler, or MedianStoppingRule with hard_stop=True"
    )
