"""Executors run the trials of a queue. Importing this package loads neither Ray nor torch."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Protocol

from tune_tae.core.errors import UserError

if TYPE_CHECKING:
    from tune_tae.runs.directory import RunDirectory
    from tune_tae.training.trial_data import TrialData
    from tune_tae.tuning.resources import ResourceAllocation, ResourceRequest
    from tune_tae.tuning.trial_queue import TrialQueue

EXECUTOR_ENV_VAR = "TUNE_TAE_EXECUTOR"


class Executor(Protocol):
    """Backend that trains trials."""

    def allocate_resources(self, request: "ResourceRequest") -> "ResourceAllocation":
        """Connect to the workers and decide how many trials run concurrently."""

    def run_trials(
        self, queue: "TrialQueue", data: "TrialData", resources: "ResourceAllocation"
    ) -> None:
        """Train the trials of `queue` on `data` until the queue is complete."""

    def close(self) -> None:
        """Release all processes and connections. Further calls have no effect."""


@contextmanager
def create_executor(run: "RunDirectory") -> Iterator[Executor]:
    """Create the executor that `--executor` or `EXECUTOR_ENV_VAR` names, and close it on exit.

    Enter this before reading the data: a local Ray node then starts in the background, and its
    workers import torch, while the caller preprocesses.

    Parameters
    ----------
    run : RunDirectory
        Locked run.
    """
    # Deferred: the process of a local Ray node imports this package, and needs none of these.
    from tune_tae.core.config import ResourceConfig
    from tune_tae.tuning.executors.in_process import InProcessExecutor
    from tune_tae.tuning.executors.ray.executor import RayExecutor

    config = ResourceConfig.from_options(run.options)
    name = config.executor or os.environ.get(EXECUTOR_ENV_VAR) or "ray"
    if name not in ("ray", "in-process"):
        raise UserError(f"{EXECUTOR_ENV_VAR} must be 'ray' or 'in-process', got {name!r}")
    executor: Executor = RayExecutor(run) if name == "ray" else InProcessExecutor(config)
    with closing(executor):
        yield executor
