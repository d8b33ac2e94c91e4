"""The command `python -m analysis.compare`."""

from typing import Literal

from tune_tae.cli.app import print_messages, run_commands


def run_compare_command(
    *runs: str, format: Literal["table", "markdown", "csv", "json"] = "table"
) -> None:
    """Show finished runs side by side, with paired differences on shared held-out samples.

    Parameters
    ----------
    runs
        Two or more run directories. The first is the reference.
    format
        csv and json give a row for each run and metric.
    """
    from tune_tae.reporting.run_comparison import compare_runs, format_comparison
    from tune_tae.runs.directory import find_run

    run_directories = [find_run(run) for run in runs]
    comparison = compare_runs(run_directories)
    print_messages([f"Run {run_directory.path}" for run_directory in run_directories])
    if format in ("csv", "json"):
        print_messages(comparison.notes)
    print(format_comparison(comparison, format), end="")


if __name__ == "__main__":
    run_commands("python -m analysis.compare", run_compare_command)
