"""A clustering as files, and as a section of its own page and of the run's report."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from analysis.clustering.result import SIGNIFICANCE_LEVEL, Clustering
from analysis.clustering.selection import (
    MAX_SUPPORTED_P,
    MIN_SEPARATED_STABILITY_RATIO,
    MIN_STABILITY_RATIO,
    NULL_COUNT,
    RESAMPLE_COUNT,
)
from analysis.interpretation.gene_map import format_top_features
from analysis.output_directory import add_report_section, is_writable, write_output_directory
from analysis.stored_clusters import save_clusters
from tune_tae.reporting.figure import Figure
from tune_tae.reporting.latent_map import plot_latent_map
from tune_tae.reporting.plots import plot_heatmap, plot_lines
from tune_tae.reporting.section import Section
from tune_tae.reporting.table import Table, create_table
from tune_tae.reporting.target_figures import plot_survival_curves
from tune_tae.runs.directory import RunDirectory

_PATHWAYS_PER_CLUSTER, _MAX_ASSOCIATION_ROWS = 3, 20
_MAX_HEATMAPS, _MAX_SURVIVAL_FIGURES = 4, 2
_MAX_PLOTTED_LEVELS, _MIN_PLOTTED_LEVEL_SIZE = 12, 5
_METHODS = (
    f"Latent coordinates were clustered by consensus k-means over {RESAMPLE_COUNT} bootstrap "
    f"resamples of the subjects. Each cluster count was compared with {NULL_COUNT} draws from a "
    "Gaussian of the same covariance, in compactness, separation and stability."
)
_ASSOCIATION_METHODS = (
    " Associations with sample annotations were tested on one random sample of each subject "
    "(chi-square, Kruskal-Wallis or log-rank test), with Benjamini-Hochberg adjustment."
)
_LEADING_COLUMNS = {
    "clusters": ("sample", "cluster", "stability"),
    "counts": ("cluster_count", "stability"),
    "alternatives": ("sample", "k2"),
    "associations": ("column", "test", "p", "q"),
    "profiles": ("column", "cluster", "statistic"),
    "map": ("sample", "x", "y"),
    "markers": ("cluster", "gene", "difference"),
    "pathways": ("cluster", "gene_set", "overlap"),
}


def save_clustering(result: Clustering, output_directory: Path | None, run: RunDirectory) -> Path:
    """Write the tables and the page, and store the clusters and the section in `run`.

    Parameters
    ----------
    result : Clustering
    output_directory : Path or None
        By default, the directory ``clustering`` in the run.
    run : RunDirectory

    Returns
    -------
    Path
        The page.
    """
    page_path = (output_directory or run.path / "clustering") / "clusters.html"
    figures, summary_tables = _plot_figures(result), create_summary_tables(result)
    methods = _METHODS + _ASSOCIATION_METHODS * bool(len(result.associations))
    section = Section("Clusters", result.sentences, figures, summary_tables, methods=methods)
    tables = {name: getattr(result, name) for name in _LEADING_COLUMNS}
    write_output_directory(page_path, section, tables, _LEADING_COLUMNS, result.notes)
    if is_writable(run):
        save_clusters(run, result.clusters.set_index("sample")["cluster"])
    add_report_section(run, "clusters", section)
    return page_path


def create_summary_tables(result: Clustering) -> list[Table]:
    """Return the clusters, pathways, associations and counts, for the terminal and the page."""
    tables = []
    if result.markers is not None:
        sizes = result.clusters.groupby("cluster")["stability"].agg(
            samples="size", stability="mean"
        )
        markers = format_top_features(result.markers, "cluster").set_index("cluster")
        footnote = (
            "Stability is the mean fraction of resamples that keep a sample in its cluster. "
            "Markers are descriptive, as the clusters come from the same features."
        )
        clusters = sizes.assign(markers=markers["top features"]).reset_index()
        tables.append(create_table("Clusters and their markers", clusters, footnote))
    if result.pathways is not None:
        pathways = result.pathways.groupby("cluster").head(_PATHWAYS_PER_CLUSTER)
        tables.append(create_table("Gene sets among the markers", pathways.drop(columns="genes")))
    if len(result.associations):
        footnote = "Each test uses one random sample of each subject."
        if result.associations["test"].str.contains("Monte Carlo").any():
            footnote += " A Monte Carlo p-value is at least 0.0001."
        if (hidden_count := len(result.associations) - _MAX_ASSOCIATION_ROWS) > 0:
            footnote += f" associations.tsv has {hidden_count:,} more columns."
        columns = ["column", "q", "effect_size", "effect_measure", "test", "subject_count"]
        associations = result.associations[columns].head(_MAX_ASSOCIATION_ROWS)
        tables.append(create_table("Associations with the sample sheet", associations, footnote))
    columns = ["cluster_count", "supported", "stability", "null_stability", "stability_ratio"]
    columns += ["compactness_p", "separation_p"]
    footnote = (
        "Stability is the mean Jaccard index of a cluster and its match in a resample. The ratio "
        "divides the null model's instability by the data's. A supported count has a compactness "
        f"p of at most {MAX_SUPPORTED_P} and a ratio of at least {MIN_STABILITY_RATIO}, or of "
        f"{MIN_SEPARATED_STABILITY_RATIO} with a separation p of at most {MAX_SUPPORTED_P}."
    )
    return [*tables, create_table("Cluster counts", result.counts[columns], footnote)]


def _plot_figures(result: Clustering) -> list[Figure]:
    coordinates = result.map[["x", "y"]].to_numpy()
    stability = result.counts.rename(
        columns={"stability": "data", "null_stability": "single Gaussian"}
    ).melt("cluster_count", ["data", "single Gaussian"], "source", "stability")
    figures = [
        plot_latent_map(coordinates, result.clusters["cluster"], is_categorical=True),
        plot_lines(
            "Stability by cluster count",
            stability,
            "cluster_count",
            "stability",
            "source",
            y_domain=(0, 1),
        ),
    ]
    significant = result.associations[result.associations["q"] < SIGNIFICANCE_LEVEL]
    by_effect = significant.sort_values("effect_size", ascending=False)["column"]
    counts = [
        result.profiles.query("column == @name and statistic == 'count'") for name in by_effect
    ]
    counts = [table for table in counts if 0 < table["level"].nunique() <= _MAX_PLOTTED_LEVELS]
    figures += map(_plot_composition, counts[:_MAX_HEATMAPS])
    for samples in result.survival_times[:_MAX_SURVIVAL_FIGURES]:
        time, event = samples.columns
        curves = {str(cluster): members.to_numpy() for cluster, members in samples.groupby(level=0)}
        title = f"{event}: Kaplan-Meier curves by cluster"
        figure = plot_survival_curves(title, curves, time, "cluster")
        figures.append(replace(figure, sheet_column=event))
    return figures


def _plot_composition(counts: pd.DataFrame) -> Figure:
    """Plot the level counts of one column. Rare levels are pooled, as they may identify people."""
    name = counts["column"].iloc[0]
    is_frequent = counts.groupby("level")["value"].transform("sum") >= _MIN_PLOTTED_LEVEL_SIZE
    levels = counts["level"].where(is_frequent, "(rare levels)")
    data = (
        counts.groupby(["cluster", levels])["value"].sum().astype(int).reset_index(name="samples")
    )
    data["fraction"] = data["samples"] / data.groupby("cluster")["samples"].transform("sum")
    data["cluster"] = pd.Categorical(
        data["cluster"].astype(str), data["cluster"].astype(str).unique()
    )
    figure = plot_heatmap(
        f"Composition of the clusters by {name}",
        data,
        "cluster",
        "level",
        "fraction",
        "samples",
        color_domain=(0, 1),
        y_title=name,
        color_title="fraction of the cluster",
        caption="The cells give sample counts.",
    )
    return replace(figure, sheet_column=name)
