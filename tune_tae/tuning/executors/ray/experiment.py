"""Running a trial queue as one Tune experiment."""

import importlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from tune_tae.core.serialization import serialize_record
from tune_tae.training.trial_data import TrialData
from tune_tae.tuning.executors.ray.compat import customize_tune_controller
from tune_tae.tuning.executors.ray.plugins import list_plugins, pickle_user_modules_by_value
from tune_tae.tuning.executors.ray.trainable import TrialTrainable
from tune_tae.tuning.resources import ResourceAllocation
from tune_tae.tuning.step_result import TrialFailure
from tune_tae.tuning.trial_queue import TrialQueue


class _QueueAbort(BaseException):
    """Carries the queue's exception past Tune, which would wrap it or fail a trial for it."""


@contextmanager
def _abort_on_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _QueueAbort(error) from None


class _QueueSearcher(Searcher):
    """Turn each trial of the queue into a Tune trial."""

    def __init__(self, queue: TrialQueue) -> None:
        super().__init__()
        self._queue = queue

    def suggest(self, trial_id: str) -> Any:
        with _abort_on_error():
            trial = self._queue.start_next_trial()
        if trial is None:
            return Searcher.FINISHED if self._queue.is_complete else None
        return {
            "name": trial.name,
            "record": json.dumps(serialize_record(replace(trial, history=[]))),
            "directory": str(self._queue.run.get_trial_directory(trial).resolve()),
        }

    def on_trial_complete(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing, as the scheduler has informed the queue."""


class _QueueScheduler(FIFOScheduler):
    """Pass each result to the queue, and the queue's decision to Tune."""

    def __init__(self, queue: TrialQueue) -> None:
        super().__init__()
        self._queue = queue

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict) -> str:
        step_result = result["step_result"]
        with _abort_on_error():
            is_running = self._queue.record_step(trial.config["name"], step_result)
        # The next step raises an exception, which makes Tune replace the worker.
        is_device_lost = isinstance(step_result, TrialFailure) and step_result.is_device_lost
        return self.CONTINUE if is_running or is_device_lost else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        with _abort_on_error():
            self._queue.record_worker_failure(trial.config["name"])


def run_experiment(
    queue: TrialQueue,
    data: TrialData,
    resources: ResourceAllocation,
    trial_resources: Mapping[str, float],
    *,
    keep_idle_workers: bool,
) -> None:
    """Train the trials of `queue` on the connected Ray cluster, until the queue is complete.

    Parameters
    ----------
    queue : TrialQueue
        Source of trials and receiver of their results.
    data : TrialData
        Placed once in Ray's object store, from which workers read its arrays without copying.
    resources : ResourceAllocation
        Concurrency and thread count.
    trial_resources : mapping of str to float
        Ray resources that each trial reserves.
    keep_idle_workers : bool
        Whether workers keep their resources while the queue waits for running trials.
    """
    # The driver needs torch after the search, and is otherwise idle while the workers start.
    importlib.import_module("torch")
    with pickle_user_modules_by_value():
        trainable = tune.with_parameters(
            TrialTrainable,
            data=data,
            plugins=list_plugins(),
            thread_count=resources.cpus_per_trial,
        )
    scratch_directory = queue.run.scratch_directory.resolve()
    shutil.rmtree(scratch_directory, ignore_errors=True)
    try:
        with customize_tune_controller(resources.max_concurrent_trials * keep_idle_workers):
            tune.run(
                trainable,
                name="tune",
                search_alg=_QueueSearcher(queue),
                scheduler=_QueueScheduler(queue),
                num_samples=-1,
                max_concurrent_trials=resources.max_concurrent_trials,
                resources_per_trial=tune.PlacementGroupFactory([dict(trial_resources)]),
                reuse_actors=True,
                raise_on_failed_trial=False,
                storage_path=str(scratch_directory),
                trial_name_creator=lambda trial: trial.config["name"],
                trial_dirname_creator=lambda trial: trial.trial_id,
                verbose=0,
            )
    except _QueueAbort as abort:
        raise abort.args[0] from None
    finally:
        shutil.rmtree(scratch_directory, ignore_errors=True)
