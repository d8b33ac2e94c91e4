"""The Python interface of the ``interpret``, ``cluster`` and ``compare`` commands."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, get_args

from analysis.clustering.result import Clustering, compute_clustering
from analysis.interpretation.contrast import create_contrast
from analysis.interpretation.enrichment import GeneSetIndex
from analysis.interpretation.gene_map import GeneMap
from analysis.interpretation.result import Interpretation, compute_interpretation
from analysis.interpretation.vectors import Method
from analysis.latent_samples import embed_new_samples, list_target_columns, load_run_samples
from analysis.stored_clusters import CLUSTER_COLUMN, load_clusters
from analysis.validation.page import save_validation
from analysis.validation.result import validate_model
from tune_tae.api import SearchResult
from tune_tae.core.embedding_options import EmbeddingOptions
from tune_tae.core.errors import UserError
from tune_tae.inference.latent_model import LatentModel, Table
from tune_tae.io import find_column, read_gene_map, read_gene_sets
from tune_tae.reporting import run_comparison
from tune_tae.reporting.report import write_report
from tune_tae.runs.directory import RunDirectory, find_run
from tune_tae.runs.model_lookup import find_model

ModelSource = str | Path | tuple[LatentModel, RunDirectory | None] | None
_CIRCULARITY_WARNING = (
    "These clusters were derived from the same latent space, so the separation and any q-values "
    "describe them and are no evidence that they exist."
)

__all__ = [
    "cluster_samples",
    "compare_runs",
    "interpret_groups",
    "save_validation",
    "validate_model",
]


def create_report(
    run: str | Path | SearchResult | None = None,
    *,
    out: str | Path | None = None,
    figures: str | Path | None = None,
    columns: Sequence[str] = (),
) -> Path:
    """Write the report of a run, as the ``report`` command does.

    Parameters
    ----------
    run : str, Path, SearchResult or None
        None opens the newest run.
    out : str or Path, optional
        The file to write. By default, ``report.html`` in the run directory.
    figures : str or Path, optional
        A directory that receives every figure as SVG and PDF, with its data as TSV.
    columns : sequence of str
        Sheet columns to include beside the targets and the batch.

    Returns
    -------
    Path
        The HTML file.
    """
    out, figures = (None if path is None else Path(path).expanduser() for path in (out, figures))
    columns = [columns] if isinstance(columns, str) else columns
    return write_report(_open_run(run), out, columns=columns, figure_directory=figures)


def compare_runs(*runs: str | Path | SearchResult) -> run_comparison.RunComparison:
    """Compare finished runs, with paired differences on the held-out samples that they share.

    Parameters
    ----------
    *runs : str, Path or SearchResult
        Two or more runs. The first is the reference.

    Returns
    -------
    RunComparison
        With the DataFrames ``table`` and ``models``, and the sentences ``notes``.
    """
    return run_comparison.compare_runs([_open_run(run) for run in runs])


def _open_run(run: str | Path | SearchResult | None) -> RunDirectory:
    return find_run(run.path if isinstance(run, SearchResult) else run)


def interpret_groups(
    source: ModelSource,
    label: str,
    between: tuple[str, str],
    *,
    method: Method = "centroid",
    gene_sets: str | Path | None = None,
    gene_map: str | Path | None = None,
    top: int | None = None,
    data: Table | None = None,
    samples: Table | None = None,
    **embedding_options: Any,
) -> Interpretation:
    """Decode the latent direction between two groups into genes and pathways.

    Parameters
    ----------
    source : str, Path or None
        A run directory or a model directory. None opens the newest run.
    label : str
        A column of the sample sheet, or ``"cluster"`` for the run's latest clusters.
    between : tuple of str
        Groups A and B. Differences are A minus B.
    method : {"centroid", "svm"}
        The line between the centroids, or its projection onto a linear SVM's normal.
    gene_sets : str or Path, optional
        GMT file to test the gene lists against.
    gene_map : str or Path, optional
        Table of features, such as CpGs, and their genes.
    top : int, optional
        Number of features on each side. By default, 0.62% of all.
    data : str, Path or DataFrame, optional
        Matrix to use in place of the run's samples. A model directory requires it.
    samples : str, Path or DataFrame, optional
        Sample sheet to use in place of the run's.
    **embedding_options
        Fields of `EmbeddingOptions`, for `data` and `samples`.

    Returns
    -------
    Interpretation

    Raises
    ------
    UserError
        If an argument or a file is invalid.
    """
    if method not in get_args(Method):
        raise UserError(f"method must be 'centroid' or 'svm', got {method!r}")
    if not isinstance(between, tuple | list) or len(between) != 2:
        raise UserError(f"between must be a pair of group names, got {between!r}")
    _validate_integer_option("top", top, minimum=1)
    options = EmbeddingOptions.parse_values(embedding_options)
    model, run = source if isinstance(source, tuple) else find_model(source)
    if data is not None:
        latent_samples = embed_new_samples(model, run, data, samples, options, [label])
    elif run is not None:
        latent_samples = load_run_samples(model, run, samples, options, [label])
    else:
        raise UserError(
            "a model directory contains no samples; pass them with --data and --samples"
        )
    obs = latent_samples.obs
    is_stored_cluster = label == CLUSTER_COLUMN and label not in obs.columns.str.lower()
    if is_stored_cluster and run is not None and data is None:
        column = load_clusters(run, obs.index)
    else:
        column = obs[find_column(obs, label)]
    contrast = create_contrast(
        latent_samples,
        column,
        between,
        is_target=column.name in list_target_columns(model),
        supervised_dims=model.hyperparameters.get("supervised_dims", 0),
    )
    feature_genes, gene_set_index = _load_annotations(model, gene_sets, gene_map)
    result = compute_interpretation(
        model,
        contrast,
        method=method,
        top=top,
        gene_map=feature_genes,
        gene_sets=gene_set_index,
        source_names=[
            Path(table).name if isinstance(table, str | Path) else "a table"
            for table in (gene_sets, gene_map, data, samples)
            if table is not None
        ],
    )
    if is_stored_cluster or (column.name == CLUSTER_COLUMN and "stability" in obs):
        result.sentences.append(_CIRCULARITY_WARNING)
    return result


def cluster_samples(
    run: str | Path | None = None,
    *,
    clusters: int | None = None,
    survival: str | Sequence[str] = (),
    gene_sets: str | Path | None = None,
    gene_map: str | Path | None = None,
    top: int | None = None,
    samples: Table | None = None,
    seed: int = 0,
    **reading_options: Any,
) -> Clustering:
    """Find consensus clusters in the latent space of a run, and describe them.

    Parameters
    ----------
    run : str or Path, optional
        A run directory. By default, the newest run.
    clusters : int, optional
        Number of clusters. By default it is selected by stability, and is 1 if there are none.
    survival : str or sequence of str
        Each ``"TIME,EVENT"``: columns to test by log-rank, in addition to the run's survival
        targets and to pairs named like ``OS.time`` and ``OS``.
    gene_sets : str or Path, optional
        GMT file to compare each cluster's markers with.
    gene_map : str or Path, optional
        Table of features, such as CpGs, and their genes.
    top : int, optional
        Number of markers of each cluster. By default, 0.62% of the features and at least 10.
    samples : str, Path or DataFrame, optional
        Sample sheet to use in place of the run's.
    seed : int
        Seed of the resamples and of the null model.
    **reading_options
        Fields of `LayoutHints`, for `samples`.

    Returns
    -------
    Clustering

    Raises
    ------
    UserError
        If an argument or a file is invalid, or the run has fewer than 10 subjects.
    """
    _validate_integer_option("clusters", clusters, minimum=2)
    _validate_integer_option("top", top, minimum=1)
    _validate_integer_option("seed", seed, minimum=0)
    hints = EmbeddingOptions.parse_values(reading_options)
    model, run_directory = find_model(run)
    if run_directory is None:
        raise UserError(
            f"{run} is a model directory, expected a run directory with samples; pass the run "
            "directory"
        )
    feature_genes, gene_set_index = _load_annotations(model, gene_sets, gene_map)
    return compute_clustering(
        model,
        run_directory,
        load_run_samples(model, run_directory, samples, hints, []),
        cluster_count=clusters,
        survival=[survival] if isinstance(survival, str) else survival,
        top=top,
        gene_map=feature_genes,
        gene_sets=gene_set_index,
        seed=seed,
    )


def _validate_integer_option(name: str, value: object, minimum: int) -> None:
    if value is not None and (not isinstance(value, Integral) or int(value) < minimum):
        raise UserError(f"{name} must be an integer >= {minimum}, got {value!r}")


def _load_annotations(
    model: LatentModel, gene_sets: str | Path | None, gene_map: str | Path | None
) -> tuple[GeneMap | None, GeneSetIndex | None]:
    pairs = None if gene_map is None else read_gene_map(gene_map)
    feature_genes = GeneMap.from_pairs(model.preprocessor.selected_features, pairs)
    return (
        None if gene_map is None else feature_genes,
        None if gene_sets is None else GeneSetIndex(read_gene_sets(gene_sets), feature_genes),
    )
