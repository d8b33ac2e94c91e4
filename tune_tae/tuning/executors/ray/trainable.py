"""The Tune trainable, which runs one `TrialWorker` at a time in a Ray actor."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from tune_tae.core.serialization import deserialize_record
from tune_tae.runs.records import TrialRecord
from tune_tae.tuning.executors.ray.plugins import register_plugins
from tune_tae.tuning.step_result import TrialFailure

if TYPE_CHECKING:
    from tune_tae.training.trial_data import TrialData


class TrialTrainable(tune.Trainable):
    """Return each step's result, failures included; the scheduler decides when a trial ends.

    torch is imported in the methods, so that the driver need not load it.
    """

    def setup(  # type: ignore[override]
        self, config: dict[str, Any], data: "TrialData", plugins: list[Any], thread_count: int
    ) -> None:
        """Prepare the actor, which Tune reuses for later trials."""
        from tune_tae.training.device import resolve_device
        from tune_tae.training.torch_settings import limit_threads

        register_plugins(plugins)
        self._data = data
        self._device = resolve_device("auto" if ray.get_gpu_ids() else "cpu")
        self._is_device_lost = False
        self._exit_stack = ExitStack()
        self._exit_stack.enter_context(limit_threads(thread_count))
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Switch to the trial in `new_config`."""
        from tune_tae.tuning.executors.worker import TrialWorker

        directory = Path(new_config["directory"])
        record = deserialize_record(TrialRecord, json.loads(new_config["record"]), directory)
        self._worker = TrialWorker(record, self._data, directory, self._device)
        return True

    def step(self) -> dict[str, Any]:
        """Train up to the next report."""
        if self._is_device_lost:
            # Tune terminates an actor only after an exception.
            raise RuntimeError("the worker process must be restarted after a CUDA error")
        result = self._worker.run_step()
        self._is_device_lost = isinstance(result, TrialFailure) and result.is_device_lost
        return {"step_result": result}
