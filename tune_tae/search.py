"""The command `python -m tune_tae.search`."""

import shlex
from contextlib import closing
from typing import Annotated

from cyclopts import Parameter

from tune_tae.cli.app import run_commands
from tune_tae.core.options import SearchOptions


def run_search_command(
    *, options: Annotated[SearchOptions | None, Parameter(name="*")] = None
) -> None:
    """Search for a latent space, compare the selected model with its baselines, and save it."""
    from tune_tae.cli.progress import ProgressBarCallback
    from tune_tae.workflow.search import describe_search, execute_search

    options = options or SearchOptions()
    with closing(ProgressBarCallback()) as callback:
        if options.dry_run:
            for message in [*describe_search(options, {}), "Dry run: nothing was written."]:
                callback.on_message(message)
            return
        run = execute_search(options, {}, callback)

    from tune_tae.reporting.summary import format_summary

    path = shlex.quote(str(run.path))
    print(f"\n{format_summary(run, 'table', brief=True)}\nNext:")
    print(f"  python -m analysis.summarize {path}")
    print(f"  tensorboard --logdir {shlex.quote(str(run.path.parent))}")
    print(f"  python -m analysis.cluster {path} --out clusters")
    print(f"  python -m analysis.interpret {path} --label COLUMN --between A B")
    print(f"  python -m tune_tae.embed {path} --data MATRIX --out latent.tsv")
    print(f"The report is {run.report_path}")


if __name__ == "__main__":
    run_commands("python -m tune_tae.search", run_search_command)
