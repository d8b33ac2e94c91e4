"""The stages of a locked run. Each is skipped if the run directory shows that it is complete."""

import importlib
import math
from concurrent.futures import ThreadPoolExecutor

from tune_tae.core.threads import configure_threads
from tune_tae.runs import stored_tables
from tune_tae.runs.directory import RunDirectory
from tune_tae.tuning.executors import Executor
from tune_tae.tuning.extensions import SearchExtensions
from tune_tae.tuning.progress import SearchCallback
from tune_tae.workflow import resume
from tune_tae.workflow.checksums import compute_fingerprint
from tune_tae.workflow.load import InMemoryInputs
from tune_tae.workflow.prepare import PreparedData, PreparedFolds, prepare_folds
from tune_tae.workflow.prepare_run import prepare_run


def run_stages(
    run: RunDirectory,
    inputs: InMemoryInputs,
    executor: Executor,
    callback: SearchCallback,
    deadline: float,
    extensions: SearchExtensions,
) -> None:
    """Prepare the data, train the pending trials, and finalize the run.

    Parameters
    ----------
    run : RunDirectory
        Locked run.
    inputs : mapping
        The objects that stand for the options `data` and `samples`.
    executor : Executor
    callback : SearchCallback
    deadline : float
        Value of `time.monotonic` after which no new configuration starts.
    extensions : SearchExtensions
    """
    prepared = prepare_run(run, inputs)
    notes = prepared.dataset.notes
    for message in [*run.manifest.caveats, *notes]:
        callback.on_message(message)
    note_count = len(notes)
    with configure_threads(prepared.dataset.X.size, run.options.cpus):
        folds = prepare_folds(prepared, run.options)
    for message in notes[note_count:]:
        callback.on_message(message)
    space, split = folds.space, prepared.assignment.split
    if not space.is_sampled and (size := len(space.expand_grid())) < (run.options.trials or 0):
        callback.on_message(f"The grid has {size} configurations, so that is the number of trials.")
        run.manifest.options["trials"] = size
    if run.manifest.status == "preparing":
        _save_preparation_metadata(run, prepared, folds)
    else:
        resume.verify_folds(run, folds.trial_data)
    # On a resume, the columns that no trial depends on may have been corrected.
    stored_tables.save_sample_sheet(run, prepared.dataset.obs)

    # Deferred, so that invalid input is rejected before Optuna and torch are imported.
    _import_optuna()
    from tune_tae.tuning.search import run_pending_trials

    options = run.options
    has_trained = run_pending_trials(
        run,
        space,
        folds.trial_data,
        executor,
        # The folds of a cross-validated trial already average over seeds.
        confirm=bool(options.confirm and len(split.test_index) and not split.is_cross_validation),
        prune=options.prune and run.protocol.allows_pruning,
        callback=callback,
        deadline=deadline,
        extensions=extensions,
    )
    if has_trained or not run.is_finished:
        from tune_tae.workflow.finalize import finalize_run

        with configure_threads(prepared.dataset.X.size, options.cpus):
            finalize_run(run, prepared, folds)
    else:
        run.save_manifest()
        callback.on_message("The run has all its trials; raise --trials to extend it.")


def _import_optuna() -> None:
    """Import Optuna on a stack that references no data.

    Optuna stores the ImportError of each missing optional dependency. Its traceback would keep
    the importing frames, and so the data matrices, alive until the process exits.
    """
    with ThreadPoolExecutor(1) as pool:
        pool.submit(importlib.import_module, "optuna").result()


def _save_preparation_metadata(
    run: RunDirectory, prepared: PreparedData, folds: PreparedFolds
) -> None:
    manifest, assignment = run.manifest, prepared.assignment
    table = assignment.tabulate_samples(prepared.dataset.sample_ids)
    stored_tables.save_sample_assignment(run, table)
    manifest.options["folds"] = assignment.config.folds
    manifest.options["test_fraction"] = assignment.config.test_fraction
    manifest.checksums, manifest.notes = prepared.checksums, prepared.dataset.notes
    manifest.preprocessing = prepared.summarize_preprocessing()
    manifest.fingerprint = compute_fingerprint(prepared.final)
    manifest.pca_metrics = {
        str(latent_dim): {name: value for name, value in metrics.items() if math.isfinite(value)}
        for latent_dim, metrics in folds.trial_data.pca_metrics.items()
    }
