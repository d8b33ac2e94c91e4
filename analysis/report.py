"""The command `python -m analysis.report`."""

from pathlib import Path

from tune_tae.cli.app import print_messages, run_commands


def run_report_command(
    run: str | None = None,
    /,
    *,
    out: Path | None = None,
    figures: Path | None = None,
    columns: list[str] | None = None,
) -> None:
    """Write the report of a run as one HTML file that works offline.

    Parameters
    ----------
    run
        The run directory. By default, the newest run.
    out
        The file to write. By default, report.html in the run directory.
    figures
        A directory that receives every figure as SVG and PDF, with its data as TSV.
    columns
        Sheet columns to include beside the targets and the batch, as A,B or repeated. The name
        sample adds the sample ids.
    """
    from tune_tae.reporting.report import write_report
    from tune_tae.runs.directory import find_run

    out, figures = (path and path.expanduser() for path in (out, figures))
    run_directory = find_run(run)
    print_messages([f"Run {run_directory.path}", *run_directory.manifest.caveats])
    path = write_report(run_directory, out, columns=columns or (), figure_directory=figures)
    print_messages([f"Wrote {path}" + (f" and the figures in {figures}" if figures else "")])


if __name__ == "__main__":
    run_commands("python -m analysis.report", run_report_command)
