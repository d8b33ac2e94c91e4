"""Kill an unpruned grid at random times, resume it, and compare with an uninterrupted run."""

import contextlib
import json
import random
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks import harness
from tune_tae import open_run

SIGNALS = [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]
RESULT_FILES = ["test_results.csv", "target_results.csv", "latent.tsv"]


def read_ended_trials(run_path: Path) -> dict[str, bytes]:
    """Return the content of trial.json for each trial that is not running."""
    records = {path.parent.name: path.read_bytes() for path in run_path.glob("trials/*/trial.json")}
    return {name: raw for name, raw in records.items() if json.loads(raw)["status"] != "running"}


def restore_sigint_handler() -> None:
    """Undo the SIG_IGN that a shell sets for background jobs, which subprocesses would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def stop_process(process: psutil.Popen, signal_number: int) -> list[psutil.Process]:
    """Send the signal, and return the descendants that still run 10 s after the process exits."""
    descendants = []
    with contextlib.suppress(psutil.NoSuchProcess):
        descendants = process.children(recursive=True)
        process.send_signal(signal_number)
    process.wait(60)
    deadline = time.monotonic() + 10
    while (orphans := list(filter(_is_running, descendants))) and time.monotonic() < deadline:
        time.sleep(0.1)
    return orphans


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _get_stage(run_path: Path) -> str:
    if not run_path.exists():
        return "starting"
    run = open_run(run_path).run
    trials = run.load_trials()
    if run.manifest.status != "searching":
        return run.manifest.status
    if not any(trial.is_replicate for trial in trials):
        return "searching"
    return "confirming" if any(trial.status == "running" for trial in trials) else "saving"


def _has_equal_results(run_path: Path, reference_path: Path) -> bool:
    return open_run(run_path).table.equals(open_run(reference_path).table) and all(
        (run_path / name).read_bytes() == (reference_path / name).read_bytes()
        for name in RESULT_FILES
    )


def main() -> None:
    parser = harness.create_parser(
        f"{__doc__} Further options, such as --folds 5, go to the search."
    )
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments, search_options = parser.parse_known_args()
    restore_sigint_handler()
    results_directory, rng = harness.get_results_directory(arguments), random.Random(arguments.seed)
    options = [*harness.get_cohort_options("luad", arguments.data_dir), "--space", "mse"]
    options += search_options
    reference_path = results_directory / "uninterrupted"
    reference_seconds = harness.measure_command(
        harness.build_search_command(reference_path, *options)
    ).seconds
    kills_by_stage: Counter[str] = Counter()
    run_count = changed_count = orphan_count = differing_count = 0
    while kills_by_stage.total() < arguments.kills:
        run_path, ended_before, exit_status = results_directory / f"killed-{run_count}", {}, None
        run_count += 1
        while exit_status is None:
            is_resumed = run_path.exists()
            command = harness.build_search_command(
                run_path, *(["--resume"] if is_resumed else options)
            )
            process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            # The first kill of a run comes early, or the short preparation would seldom get one.
            timeout = rng.uniform(0.5, reference_seconds * (0.6 if is_resumed else 0.15))
            if kills_by_stage.total() >= arguments.kills or _get_stage(run_path) == "finished":
                timeout = None
            try:
                exit_status = process.wait(timeout)
            except psutil.TimeoutExpired:
                orphan_count += len(stop_process(process, rng.choice(SIGNALS)))
                kills_by_stage[_get_stage(run_path)] += 1
            ended = read_ended_trials(run_path)
            changed_count += sum(ended.get(name) != raw for name, raw in ended_before.items())
            ended_before = ended
        if exit_status:
            raise subprocess.CalledProcessError(exit_status, command)
        differing_count += not _has_equal_results(run_path, reference_path)
    print(f"{kills_by_stage.total()} kills in {run_count} runs, by stage: {dict(kills_by_stage)}")
    print(f"Ended trials that were lost or changed: {changed_count}")
    print(f"Runs that differ from the uninterrupted run: {differing_count}")
    print(f"Orphaned processes: {orphan_count}")


if __name__ == "__main__":
    main()
