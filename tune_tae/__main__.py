"""The `tune-tae` console script: every command, from the same definitions."""

from collections.abc import Sequence

from analysis.cluster import run_cluster_command
from analysis.compare import run_compare_command
from analysis.interpret import run_interpret_command
from analysis.report import run_report_command
from analysis.summarize import run_summarize_command
from analysis.validate import run_validate_command
from tune_tae.cli.app import Command, run_commands
from tune_tae.embed import run_embed_command
from tune_tae.export import run_export_command
from tune_tae.sample import run_sample_command
from tune_tae.search import run_search_command

COMMANDS: dict[str, Command] = {
    "search": run_search_command,
    "summarize": run_summarize_command,
    "report": run_report_command,
    "compare": run_compare_command,
    "interpret": run_interpret_command,
    "cluster": run_cluster_command,
    "embed": run_embed_command,
    "validate": run_validate_command,
    "export": run_export_command,
    "sample": run_sample_command,
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the subcommand that `arguments`, by default those of the process, name."""
    run_commands("tune-tae", COMMANDS, arguments)


if __name__ == "__main__":
    main()
