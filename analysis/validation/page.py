"""The output directory of a validation, and its section of the run's report."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.output_directory import add_report_section
from analysis.validation.result import Validation
from tune_tae.core.errors import UserError
from tune_tae.evaluation.result_tables import TARGET_RESULT_COLUMNS
from tune_tae.inference.alignment import STANDARDIZATION_ASSUMPTION
from tune_tae.inference.output import write_embedding_table
from tune_tae.io.output_guard import check_output_path
from tune_tae.io.table_writer import write_table
from tune_tae.reporting.figure import Figure
from tune_tae.reporting.page import PAGE_HEADER, write_page
from tune_tae.reporting.plots import plot_scatter
from tune_tae.reporting.result_tables import create_target_table
from tune_tae.reporting.section import Section
from tune_tae.reporting.target_figures import plot_target, select_primary_rows
from tune_tae.reporting.verdict import describe_target

PAGE_NAME = "validation.html"
_RESULTS_NAME, _EMBEDDING_NAME = "target_results.csv", "embedding.tsv"
_HEADER_PATTERNS = {
    PAGE_NAME: PAGE_HEADER,
    _RESULTS_NAME: re.escape("\t".join(TARGET_RESULT_COLUMNS[:7])),
    _EMBEDDING_NAME: r"sample\tz1\t.*\tin_training\n",
}
_TRAINING_LEVEL = "training cohort"


def check_validation_output(directory: Path) -> None:
    """Raise a `UserError` if writing to `directory` would replace anything but a validation."""
    if directory.is_file():
        raise UserError(f"--out {directory} is a file, expected a directory; choose another --out")
    if (directory / _RESULTS_NAME).resolve().with_name("run.json").exists():
        raise UserError(
            f"--out {directory} is a run directory, whose {_RESULTS_NAME} would be overwritten; "
            "choose another --out"
        )
    for name, pattern in _HEADER_PATTERNS.items():
        check_output_path(directory / name, pattern)


def describe_validation_results(validation: Validation) -> list[str]:
    """Return one sentence per target, with its primary metric and 95% interval."""
    rows = select_primary_rows(validation.target_results)
    return [describe_target(row, "external") for _, row in rows.groupby("target", sort=False)]


def save_validation(validation: Validation, directory: str | Path) -> Path:
    """Write the tables and the page, and add a section to the report of the model's run.

    Returns
    -------
    Path
        The page.
    """
    directory = Path(directory).expanduser()
    check_validation_output(directory)
    section = _create_report_section(validation)
    write_table(directory / _RESULTS_NAME, validation.target_results)
    write_embedding_table(directory / _EMBEDDING_NAME, validation.embedding.table)
    write_page(directory / PAGE_NAME, section.title, [section], validation.model.caveats)
    if validation.run is not None:
        digest = hashlib.sha256(section.title.encode()).hexdigest()[:12]
        add_report_section(validation.run, f"validation-{digest}", section)
    return directory / PAGE_NAME


def _create_report_section(validation: Validation) -> Section:
    samples = validation.samples
    figures = _plot_cohorts(validation)
    for target in samples.targets:
        values, predictions = (
            samples.target_values[target.name],
            validation.predictions[target.name],
        )
        figures += plot_target(target, values, predictions, "external samples")
    alignment = "with the training preprocessing"
    if validation.options.align == "standardize":
        alignment = "after each feature was standardized to its training mean and variance"
    methods = (
        f"The model was applied without retraining to {len(samples.groups):,} samples of "
        f"{len(np.unique(samples.groups)):,} subjects from {validation.name}, {alignment}. "
        "Intervals are 95% intervals by subject."
    )
    if validation.options.align == "standardize":
        methods += f" {STANDARDIZATION_ASSUMPTION}"
    return Section(
        title=f"Validation on {validation.name} ({len(validation.embedding.table):,} samples)",
        sentences=[*describe_validation_results(validation), *validation.summary],
        figures=figures,
        tables=[create_target_table(validation.target_results)],
        methods=methods,
    )


def _plot_cohorts(validation: Validation) -> list[Figure]:
    """Plot the new cohort on the top two principal axes of the training samples' latent space."""
    training, table = validation.training_latent, validation.embedding.table
    if training is None:
        return []
    latent = np.vstack([training, table[validation.model.dimension_names]]) - training.mean(axis=0)
    axes = np.linalg.svd(latent[: len(training)], full_matrices=False)[2][:2]
    levels = np.where(
        table["out_of_distribution"].fillna(False), "new, out of distribution", "new cohort"
    )
    points = pd.DataFrame(latent @ axes.T).reindex(columns=[0, 1], fill_value=0.0)
    points = points.set_axis(["x", "y"], axis="columns")
    return [
        plot_scatter(
            "The new cohort over the training samples",
            points.assign(cohort=[*[_TRAINING_LEVEL] * len(training), *levels]),
            "x",
            "y",
            "cohort",
            background=_TRAINING_LEVEL,
            x_title="latent principal component 1",
            y_title="latent principal component 2",
            caption="The axes are fitted on the training cohort. An outlier can fall among the "
            "training samples here, since the latent space drops what the model has not seen.",
        )
    ]
