"""The tuning stage of a run."""

import math
from contextlib import closing

from tune_tae.core.search_space import SearchSpace
from tune_tae.core.workload import estimate_workload
from tune_tae.runs.directory import RunDirectory
from tune_tae.training.trial_data import TrialData
from tune_tae.tuning.executors import Executor
from tune_tae.tuning.extensions import NO_EXTENSIONS, SearchExtensions
from tune_tae.tuning.progress import SearchCallback
from tune_tae.tuning.resources import ResourceRequest
from tune_tae.tuning.trial_queue import TrialQueue

_PRUNED_FRACTION = 0.25
"""Typical share of `--epochs` that a trial trains under pruning and early stopping."""


def run_pending_trials(
    run: RunDirectory,
    space: SearchSpace,
    data: TrialData,
    executor: Executor,
    *,
    confirm: bool,
    prune: bool,
    callback: SearchCallback,
    deadline: float = math.inf,
    extensions: SearchExtensions = NO_EXTENSIONS,
) -> bool:
    """Train every trial and replicate that the run still lacks, then close the executor.

    Parameters
    ----------
    run : RunDirectory
        Locked run. Its manifest is saved with the status ``"searching"`` before training starts.
    space : SearchSpace
        Hyperparameter space.
    data : TrialData
        Training and validation data of every fold.
    executor : Executor
        Result of `create_executor`.
    confirm : bool
        Whether the top trials are trained again with other seeds.
    prune : bool
        Whether unpromising trials of a sampled space are stopped.
    callback : SearchCallback
        Receiver of messages and progress.
    deadline : float
        Value of `time.monotonic` after which no new configuration starts.
    extensions : SearchExtensions
        The caller's sampler, scheduler and space function.

    Returns
    -------
    bool
        Whether any trial was pending.
    """
    options = run.options
    with closing(executor):
        queue = TrialQueue(
            run,
            space,
            confirm=confirm,
            prune=prune,
            callback=callback,
            deadline=deadline,
            extensions=extensions,
        )
        if queue.is_complete:
            return False
        progress = queue.compute_progress()
        workload = estimate_workload(
            space.get_extreme_configs(),
            data.folds[0].training.rows.inputs.shape,
            math.ceil((options.epochs or 1) * (_PRUNED_FRACTION if data.stops_early else 1)),
            fold_count=data.fold_count,
            trial_count=options.trials or 1,
            thread_count=options.cpus_per_trial,
        )
        request = ResourceRequest(
            trial_count=progress.total_count - progress.ended_count,
            model_bytes=space.estimate_memory(data.input_count) * data.fold_count,
            device=options.device,
            workload=workload,
        )
        resources = executor.allocate_resources(request)
        run.manifest.status = "searching"
        run.save_manifest()
        callback.on_message(
            f"Running {options.trials} trials of up to {options.epochs} epochs, {resources}."
        )
        callback.on_message(f"Run directory: {run.path}")
        callback.on_progress(progress)
        executor.run_trials(queue, data, resources)
    trial_count = len(queue.search_trials)
    if queue.sampler.is_exhausted:
        callback.on_message(f"The sampler has no more configurations after {trial_count} trials.")
    elif trial_count < (options.trials or 0):
        callback.on_message(
            f"--time-budget ended the search after {trial_count} of {options.trials} trials. "
            f"Continue with: {run.resume_command}"
        )
    return True
