"""Memory, time per trial and disk use over a long search, and the latency of commands on it."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness
from tune_tae import open_run

BIN_COUNT = 6


def measure_search(run_path: Path, options: list[object], trial_count: int) -> None:
    """Print the time per trial and the memory for each sixth of the search."""
    memory_samples, bin_size = [], max(1, trial_count // BIN_COUNT)

    def record_memory(gigabytes: float) -> None:
        memory_samples.append((len(list(run_path.glob("trials/*"))), gigabytes))

    command = harness.build_search_command(run_path, *options, "--trials", trial_count)
    seconds = harness.measure_command(command, interval=2, on_sample=record_memory).seconds
    end_times = np.sort([path.stat().st_mtime for path in run_path.glob("trials/*/trial.json")])
    first_trials = np.arange(1, trial_count) // bin_size * bin_size
    memory = pd.DataFrame(memory_samples, columns=["trials", "GB"])
    memory = memory[memory["trials"].between(3, trial_count - 1)]
    columns = {
        "seconds per trial": pd.Series(np.diff(end_times)).groupby(first_trials).mean(),
        "GB": memory.groupby(memory["trials"] // bin_size * bin_size)["GB"].median(),
    }
    harness.print_table(pd.DataFrame(columns).rename_axis("first trial"))
    megabytes = sum(path.stat().st_size for path in run_path.rglob("*") if path.is_file()) / 1e6
    print(f"{len(open_run(run_path).table)} trials in {seconds:.0f} s, {megabytes:.0f} MB on disk")


def measure_commands(run_path: Path, repeat_count: int) -> None:
    """Print the latency of the commands that read a run, beside that of importing pandas."""
    commands = {
        "import pandas": [sys.executable, "-c", "import pandas"],
        "search --help": harness.build_command("tune_tae.search", "--help"),
        "tune-tae --help": harness.build_command("tune_tae", "--help"),
        "summarize --help": harness.build_command("analysis.summarize", "--help"),
        "summarize": harness.build_command("analysis.summarize", run_path),
        "summarize, csv": harness.build_command("analysis.summarize", run_path, "--format", "csv"),
        "report": harness.build_command("analysis.report", run_path),
    }
    run_silently = partial(subprocess.run, check=True, capture_output=True)
    jobs = {name: partial(run_silently, command) for name, command in commands.items()}
    seconds = pd.Series(harness.measure_best_seconds(jobs, repeat_count))
    harness.print_table(
        {"seconds": seconds, "× import pandas": seconds / seconds["import pandas"]}, 2
    )


def main() -> None:
    parser = harness.create_parser(__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    run_path = harness.get_results_directory(arguments) / "long"
    # All trials have the same cost, so any trend in their duration is overhead.
    options = [*harness.get_cohort_options("luad", arguments.data_dir), "--space", "coast_cosine"]
    options += ["--set", "latent_dim=16", "--epochs", 20, "--no-prune", "--confirm", 0]
    measure_search(run_path, options, arguments.trials)
    measure_commands(run_path, arguments.repeats)


if __name__ == "__main__":
    main()
