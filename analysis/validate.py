"""The command `python -m analysis.validate`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tune_tae.cli.app import print_messages, run_commands
from tune_tae.core.embedding_options import EmbeddingOptions


def run_validate_command(
    run: str | None = None,
    /,
    *,
    data: str,
    out: Path,
    samples: str | None = None,
    column: list[str] | None = None,
    class_map: list[str] | None = None,
    group: str | None = None,
    keep_training_samples: Annotated[bool, Parameter(negative=())] = False,
    options: Annotated[EmbeddingOptions | None, Parameter(name="*")] = None,
) -> None:
    """Score a saved model on another cohort, with intervals by subject.

    Parameters
    ----------
    run
        A run directory or a model directory. Default: the newest run.
    data
        The matrix of the other cohort.
    out
        The directory for target_results.csv, embedding.tsv and validation.html.
    samples
        Its sample sheet, with a column for each target to score.
    column
        TARGET=COLUMN, or TARGET=TIME,EVENT, where the sheet has another heading; repeatable.
    class_map
        TARGET:VALUE=CLASS, where the sheet has another class name; repeatable. An empty CLASS
        leaves the value out.
    group
        A sheet column of subjects, in addition to the detected ones; none disables grouping.
    keep_training_samples
        Also score the samples that the model was trained or selected on.
    """
    from analysis.validation.page import (
        check_validation_output,
        describe_validation_results,
        save_validation,
    )
    from analysis.validation.result import validate_model
    from tune_tae.reporting.result_tables import create_target_table
    from tune_tae.reporting.summary import format_document
    from tune_tae.runs.model_lookup import describe_model_source, find_model

    check_validation_output(out.expanduser())
    model, opened_run = find_model(run)
    print_messages([describe_model_source(run, opened_run)])
    validation = validate_model(
        (model, opened_run),
        data,
        samples,
        column=column or (),
        class_map=class_map or (),
        group=group,
        keep_training_samples=keep_training_samples,
        **(options.model_dump() if options else {}),
    )
    page_path = save_validation(validation, out)
    print_messages(validation.embedding.notes)
    title, table = (
        f"Validation on {validation.name}",
        create_target_table(validation.target_results),
    )
    print(format_document(title, describe_validation_results(validation), [table], "table"), end="")
    print_messages([f"Wrote the tables and {page_path}"])


if __name__ == "__main__":
    run_commands("python -m analysis.validate", run_validate_command)
