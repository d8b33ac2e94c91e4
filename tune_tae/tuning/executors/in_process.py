"""An executor for notebooks, debuggers and tests, which does not import Ray."""

from dataclasses import replace
from typing import TYPE_CHECKING

from tune_tae.core.config import ResourceConfig
from tune_tae.core.errors import UserError
from tune_tae.core.threads import count_available_cpus
from tune_tae.tuning.memory import get_available_memory
from tune_tae.tuning.resources import (
    NodeResources,
    ResourceAllocation,
    ResourceRequest,
    allocate_resources,
)
from tune_tae.tuning.step_result import TrialFailure

if TYPE_CHECKING:
    from tune_tae.training.trial_data import TrialData
    from tune_tae.tuning.trial_queue import TrialQueue


class InProcessExecutor:
    """Train one trial at a time in the calling process."""

    def __init__(self, config: ResourceConfig) -> None:
        self._config = config

    def allocate_resources(self, request: ResourceRequest) -> ResourceAllocation:
        """Allocate `cpus_per_trial` threads, and a whole GPU if the request selects one."""
        from tune_tae.training.device import resolve_device

        gpu_count = int(resolve_device(request.device) == "cuda")
        node = NodeResources(count_available_cpus(), gpu_count, get_available_memory())
        config = replace(self._config, trials_per_gpu=1)
        return allocate_resources(config, replace(request, trial_count=1), [node])

    def run_trials(
        self, queue: "TrialQueue", data: "TrialData", resources: ResourceAllocation
    ) -> None:
        """Train the trials of `queue` in order.

        Raises
        ------
        UserError
            If a CUDA error has made the device unusable in this process.
        """
        from tune_tae.training.torch_settings import limit_threads
        from tune_tae.tuning.executors.worker import TrialWorker

        device = "cuda" if resources.gpus_per_trial else "cpu"
        with limit_threads(resources.cpus_per_trial):
            while trial := queue.start_next_trial():
                worker = TrialWorker(trial, data, queue.run.get_trial_directory(trial), device)
                while queue.record_step(trial.name, result := worker.run_step()):
                    pass
                if isinstance(result, TrialFailure) and result.is_device_lost:
                    raise UserError(
                        f"the GPU failed in trial {trial.number} ({result.message}); resume in a "
                        f"new process with: {queue.run.resume_command}"
                    )

    def close(self) -> None:
        """Do nothing, as there is no other process."""
