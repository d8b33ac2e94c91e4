"""The command `python -m analysis.interpret`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from tune_tae.cli.app import print_messages, run_commands
from tune_tae.core.embedding_options import EmbeddingOptions


class _MatrixOptions(EmbeddingOptions):
    """`EmbeddingOptions` without ``gene_map``, which here maps the model's features to genes."""

    gene_map: Annotated[None, Parameter(parse=False)] = None


def run_interpret_command(
    run: str | None = None,
    /,
    *,
    label: str,
    between: Annotated[tuple[str, str], Parameter(allow_leading_hyphen=True)],
    method: Literal["centroid", "svm"] = "centroid",
    gene_sets: Path | None = None,
    gene_map: Path | None = None,
    top: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    data: str | None = None,
    samples: str | None = None,
    out: Path | None = None,
    options: Annotated[_MatrixOptions | None, Parameter(name="*", group="With --data")] = None,
) -> None:
    """Decode the latent direction between two groups into genes and pathways.

    Parameters
    ----------
    run
        A run directory or a model directory. By default, the newest run.
    label
        A column of the sample sheet, or cluster for the run's latest clusters.
    between
        Two of its groups. Differences are the first minus the second.
    method
        The line between the centroids, or its projection onto a linear SVM's normal.
    gene_sets
        A GMT file to test the gene lists against.
    gene_map
        A table of features, such as CpGs, and their genes.
    top
        The number of features on each side. By default, 0.62% of all.
    data
        A matrix to use in place of the run's samples. A model directory requires it.
    samples
        A sample sheet to use in place of the run's.
    out
        The output directory. By default, one in the run's interpretations directory.
    """
    from analysis.api import interpret_groups
    from analysis.interpretation.page import create_summary_tables, save_interpretation
    from tune_tae.reporting.summary import format_document
    from tune_tae.runs.model_lookup import describe_model_source, find_model

    model, run_directory = find_model(run)
    print_messages([describe_model_source(run, run_directory)])
    result = interpret_groups(
        (model, run_directory),
        label,
        between,
        method=method,
        gene_sets=gene_sets,
        gene_map=gene_map,
        top=top,
        data=data,
        samples=samples,
        **(options.model_dump(exclude_unset=True) if options else {}),
    )
    page_path = save_interpretation(result, out and out.expanduser(), run_directory)
    sentences = [*result.notes, *result.sentences]
    print(format_document(result.title, sentences, create_summary_tables(result), "table"), end="")
    print_messages([f"Wrote the tables and {page_path}"])


if __name__ == "__main__":
    run_commands("python -m analysis.interpret", run_interpret_command)
