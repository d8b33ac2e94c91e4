"""An interpretation as files, and as a section of its own page and of the run's report."""

import hashlib
import re
from pathlib import Path

import pandas as pd

from analysis.interpretation.gene_map import format_feature_labels, format_top_features
from analysis.interpretation.pathways import PERMUTATION_COUNT
from analysis.interpretation.result import Interpretation
from analysis.output_directory import add_report_section, write_output_directory
from tune_tae.reporting.figure import Figure
from tune_tae.reporting.plots import plot_bars, plot_histograms
from tune_tae.reporting.section import Section
from tune_tae.reporting.table import Table, create_table
from tune_tae.runs.directory import RunDirectory

_BARS_PER_GROUP, _PATHWAYS_PER_GROUP = 10, 6
_SIGNIFICANCE_LEVEL = 0.05
_VECTOR_METHODS = (
    "Groups were compared along an attribute vector (Liu and Heer), fitted on the training "
    "samples; features were ranked by the difference between its two decoded ends."
)
_PATHWAY_METHODS = (
    " Each gene set took the larger of an over-representation p-value and that of "
    f"{PERMUTATION_COUNT:,} label permutations by subject, with Benjamini-Hochberg adjustment."
)
_LEADING_COLUMNS = {
    "genes": ("gene", "difference", "side"),
    "all_genes": ("gene", "difference", "side"),
    "samples": ("sample", "group", "held_out", "position"),
    "separation": ("direction", "auc"),
    "overlap": ("side", "vector_genes"),
    "pathways": ("side", "gene_set", "p", "q"),
}


def save_interpretation(
    result: Interpretation, output_directory: Path | None, run: RunDirectory | None
) -> Path:
    """Write the tables and the page, and add the section to the report of `run`.

    Parameters
    ----------
    result : Interpretation
    output_directory : Path or None
        By default, a directory named after the title, in the run's ``interpretations`` directory
        or, without a run, in the working directory.
    run : RunDirectory or None

    Returns
    -------
    Path
        The page.
    """
    # The title holds user text, which must not affect the path; the digest keeps names distinct.
    words = "-".join(re.findall(r"[A-Za-z0-9]+", result.title))[:80]
    name = f"{words}-{hashlib.sha256(result.title.encode()).hexdigest()[:6]}"
    directory = output_directory or (run.interpretations_directory if run else Path()) / name
    page_path, section = directory / "interpretation.html", _build_report_section(result)
    tables = {table_name: getattr(result, table_name) for table_name in _LEADING_COLUMNS}
    write_output_directory(page_path, section, tables, _LEADING_COLUMNS, result.notes)
    if run is not None:
        add_report_section(run, name, section)
    return page_path


def create_summary_tables(result: Interpretation) -> list[Table]:
    """Return the top genes, the top pathways and the overlap, for the terminal and the page."""
    genes = format_top_features(result.genes, "side").rename(columns={"side": "higher in"})
    tables = [create_table("Genes", genes)]
    if result.pathways is not None:
        tables.append(_create_pathway_table(result.pathways))
    return [*tables, create_table("Overlap with the single-dimension method", result.overlap)]


def _create_pathway_table(pathways: pd.DataFrame) -> Table:
    top_rows = pathways[pathways["overlap"] > 0].groupby("side").head(_PATHWAYS_PER_GROUP)
    significant_count = (pathways["q"] < _SIGNIFICANCE_LEVEL).sum()
    footnote = (
        f"{significant_count:,} of {len(pathways):,} tests reached q < "
        f"{_SIGNIFICANCE_LEVEL}. Each p is the larger of the overlap test's and that of "
        f"{PERMUTATION_COUNT:,} label permutations by subject."
    )
    columns = ["side", "gene_set", "overlap", "set_size", "p", "q"]
    return create_table("Pathways", top_rows[columns], footnote)


def _build_report_section(result: Interpretation) -> Section:
    vector_name, single_name = result.separation["direction"]
    genes = result.genes.groupby("side").head(_BARS_PER_GROUP)
    genes = genes.assign(gene=format_feature_labels(genes))[["gene", "difference", "side"]]
    figures = [
        _plot_vector_projections(result, "position", f"the {vector_name}"),
        _plot_vector_projections(result, "single_dimension_position", single_name),
        plot_bars(
            "The largest decoded differences",
            genes.sort_values("difference", ascending=False),
            "difference",
            "gene",
            "side",
            color_title="higher in",
        ),
    ]
    methods = _VECTOR_METHODS + _PATHWAY_METHODS * (result.pathways is not None)
    tables = create_summary_tables(result)
    return Section(result.title, result.sentences, figures, tables, methods=methods)


def _plot_vector_projections(result: Interpretation, column: str, direction_name: str) -> Figure:
    """Plot the held-out samples if there are any, as a fitted vector separates even noise."""
    held_out = result.samples[result.samples["held_out"]]
    samples, kind = (held_out, "Held-out") if len(held_out) else (result.samples, "All")
    # Group A comes first, so that it has the same color as in the bar chart.
    samples = samples.sort_values("group", key=lambda names: names != result.groups[0])
    title, x_title = f"{kind} samples along {direction_name}", "distance from the midpoint"
    return plot_histograms(title, samples, column, "group", x_title=x_title)
