"""The command `python -m analysis.summarize`."""

from typing import Literal

from tune_tae.cli.app import print_messages, run_commands


def run_summarize_command(
    run: str | None = None,
    /,
    *,
    format: Literal["table", "markdown", "csv", "json"] = "table",
    sort: str | None = None,
) -> None:
    """Rank the trials of a finished or running search.

    Parameters
    ----------
    run
        The run directory, or a directory of runs. By default, the newest run.
    format
        csv and json give a row for each trial, with every metric. The others add the verdict and
        the held-out results.
    sort
        The metric to rank by. By default, the run's objective.
    """
    from tune_tae.reporting.summary import format_summary
    from tune_tae.runs.directory import find_run

    run_directory = find_run(run)
    summary = format_summary(run_directory, format, sort=sort)
    if format != "table":  # The table format starts with this line.
        print_messages([f"Run {run_directory.path}"])
    print(summary, end="")


if __name__ == "__main__":
    run_commands("python -m analysis.summarize", run_summarize_command)
