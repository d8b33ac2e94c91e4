"""The command `python -m analysis.cluster`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from tune_tae.cli.app import print_messages, run_commands
from tune_tae.core.layout_hints import LayoutHints


def run_cluster_command(
    run: str | None = None,
    /,
    *,
    clusters: Annotated[int | None, Parameter(validator=validators.Number(gte=2))] = None,
    survival: list[str] | None = None,
    gene_sets: Path | None = None,
    gene_map: Path | None = None,
    top: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    samples: str | None = None,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    out: Path | None = None,
    hints: Annotated[LayoutHints | None, Parameter(name="*")] = None,
) -> None:
    """Find consensus clusters in a run's latent space, and describe them.

    Parameters
    ----------
    run
        The run directory. By default, the newest run.
    clusters
        The number of clusters. By default it is selected by stability, and may be none.
    survival
        TIME,EVENT columns to test by log-rank, beside the run's and those named like OS.time,OS.
    gene_sets
        A GMT file to compare each cluster's markers with.
    gene_map
        A table of features, such as CpGs, and their genes.
    top
        The number of markers of each cluster. By default, 0.62% of the features and at least 10.
    samples
        A sample sheet to use in place of the run's.
    seed
        The seed of the resamples and of the null model.
    out
        The output directory. By default, the directory clustering in the run.
    """
    from analysis.api import cluster_samples
    from analysis.clustering.page import create_summary_tables, save_clustering
    from tune_tae.reporting.summary import format_document
    from tune_tae.runs.directory import find_run
    from tune_tae.runs.model_lookup import describe_model_source

    run_directory = find_run(run)
    print_messages([describe_model_source(run, run_directory)])
    result = cluster_samples(
        run_directory.path,
        clusters=clusters,
        survival=survival or (),
        gene_sets=gene_sets,
        gene_map=gene_map,
        top=top,
        samples=samples,
        seed=seed,
        **(hints.model_dump(exclude_unset=True) if hints else {}),
    )
    page_path = save_clustering(result, out and out.expanduser(), run_directory)
    sentences = [*result.notes, *result.sentences]
    print(format_document("Clusters", sentences, create_summary_tables(result), "table"), end="")
    print_messages([f"Wrote the tables and {page_path}"])


if __name__ == "__main__":
    run_commands("python -m analysis.cluster", run_cluster_command)
