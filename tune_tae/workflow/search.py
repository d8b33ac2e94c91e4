"""A whole search, from options to the report, or its dry run."""

import math
import shutil
import time
from typing import TYPE_CHECKING

from tune_tae.core.errors import SearchInterrupted, UserError
from tune_tae.core.options import SearchOptions
from tune_tae.runs.directory import RunDirectory
from tune_tae.tuning.executors import create_executor
from tune_tae.tuning.extensions import NO_EXTENSIONS, SearchExtensions
from tune_tae.tuning.progress import SearchCallback
from tune_tae.workflow.start import create_manifest, create_run, merge_resume_options, reopen_run

if TYPE_CHECKING:
    from tune_tae.workflow.load import InMemoryInputs


def execute_search(
    options: SearchOptions,
    inputs: "InMemoryInputs",
    callback: SearchCallback,
    extensions: SearchExtensions = NO_EXTENSIONS,
) -> RunDirectory:
    """Create or resume a run, and take it to its report.

    Parameters
    ----------
    options : SearchOptions
    inputs : mapping
        The objects that stand for the options `data` and `samples`.
    callback : SearchCallback
        Receives the decisions and the progress.
    extensions : SearchExtensions
        The caller's sampler, scheduler and space.

    Raises
    ------
    UserError
        For invalid input; a new run that has no trial yet is deleted.
    SearchInterrupted
        After SIGINT or SIGTERM.
    """
    deadline = time.monotonic() + 60 * (options.time_budget or math.inf)
    run = reopen_run(options) if options.resume else create_run(options, extensions)
    try:
        with run.acquire_lock():
            if options.resume:
                run.manifest.options = merge_resume_options(run, options)
                extensions.validate_resume(run)
                callback.on_message(f"Resuming {run.path}")
            try:
                with create_executor(run) as executor:
                    # Deferred: the run is resumable, and Ray is starting, before the slow imports.
                    from tune_tae.workflow.stages import run_stages

                    run_stages(run, inputs, executor, callback, deadline, extensions)
            except Exception:
                if not options.resume and not run.load_trials():
                    shutil.rmtree(run.path, ignore_errors=True)
                raise
            from tune_tae.reporting.report import write_report

            write_report(run)
    except (KeyboardInterrupt, SystemExit):
        raise SearchInterrupted(f"Interrupted. Continue with: {run.resume_command}") from None
    except OSError as error:
        if not run.path.exists():
            raise
        raise UserError(
            f"cannot access {error.filename or run.path} ({error.strerror}); the saved trials are "
            f"intact, so resolve the file system error and resume with: {run.resume_command}"
        ) from None
    return run


def describe_search(
    options: SearchOptions, inputs: "InMemoryInputs", extensions: SearchExtensions = NO_EXTENSIONS
) -> list[str]:
    """Return the layout, targets, groups, split and preprocessing that a search would use.

    It starts no Ray and writes nothing. The parameters are those of `execute_search`.
    """
    from tune_tae.workflow.prepare_run import prepare_run, prepare_search

    if options.resume:
        run = reopen_run(options)
        run.manifest.options = merge_resume_options(run, options)
        manifest, prepared = run.manifest, prepare_run(run, inputs)
    else:
        manifest = create_manifest(options, extensions)
        resolved = SearchOptions.parse_values(manifest.options)
        prepared = prepare_search(resolved, manifest.search_space, inputs)
    dataset = prepared.dataset
    return list(dict.fromkeys([*manifest.caveats, *dataset.layout_summary, *dataset.notes]))
