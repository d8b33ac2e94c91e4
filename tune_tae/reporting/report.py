"""The report of a run: the verdict first, then the results that support it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tune_tae.inference.latent_model import LatentModel
from tune_tae.io.output_guard import check_output_path
from tune_tae.reporting import search_figures, target_figures
from tune_tae.reporting.latent_map import load_latent_map, plot_latent_map
from tune_tae.reporting.methods import build_methods_paragraph
from tune_tae.reporting.page import PAGE_HEADER, write_page
from tune_tae.reporting.privacy import (
    SAMPLE_ID_COLUMN,
    filter_figures,
    redact_notes,
    select_columns,
    strip_directory_paths,
)
from tune_tae.reporting.retrain_command import build_retrain_command
from tune_tae.reporting.search_tables import list_main_metrics
from tune_tae.reporting.section import Section, load_sections
from tune_tae.reporting.sheet_overview import (
    compute_sample_sheet_overview,
    describe_sample_sheet_overview,
    plot_sample_sheet_overview,
)
from tune_tae.reporting.summary import RunSummary, build_summary
from tune_tae.reporting.wording import get_evaluation_set, get_ranking_set
from tune_tae.runs import ranking, stored_tables
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.held_out import load_held_out_results
from tune_tae.runs.records import TrialRecord
from tune_tae.runs.tensorboard_log import export_to_projector

_SELECTION_NOTE = (
    "The {} also selected the model. The figures of individual targets show its predictions "
    "without a correction for that, so they are slightly optimistic."
)
_COLUMNS_NOTE = (
    "To color the map by a further column, which puts its cells into this file, write the report "
    "with --columns NAME."
)
_SUPERVISION_NOTE = (
    "The supervised coordinates of each training sample were computed without its subject's "
    "targets, so a separation on this map is not an effect of fitting."
)
_RETRAIN_NOTE = (
    "This command, run in a directory that holds the input files, trains the chosen model again. "
    "The result is identical on the same kind of CPU with the same package versions."
)


def write_report(
    run: RunDirectory,
    out: Path | None = None,
    *,
    columns: Sequence[str] = (),
    figure_directory: Path | None = None,
) -> Path:
    """Write the report as one HTML file. An unfinished run gets the sections on its search.

    Parameters
    ----------
    run : RunDirectory
    out : Path, optional
        File to write. By default the run's ``report.html``, and TensorBoard's projector files are
        then renewed with the same columns.
    columns : sequence of str
        Sheet columns to include beside the targets and the batch.
    figure_directory : Path, optional
        Directory to export every figure to.

    Returns
    -------
    Path
        The HTML file.

    Raises
    ------
    UserError
        If a column does not exist, or an output would replace a file of another origin.
    """
    if out is not None:
        check_output_path(out, PAGE_HEADER)
    trials = [
        replace(trial, error=strip_directory_paths(trial.error, run)) for trial in run.load_trials()
    ]
    summary, caveats = build_summary(run, trials), run.manifest.caveats
    sheet = stored_tables.load_sample_sheet(run) if run.sheet_path.exists() else pd.DataFrame()
    sections = _build_search_sections(run, trials, summary)
    if run.is_finished:
        columns = select_columns(run, sheet, columns)
        model = LatentModel.load(run.model_directory)
        latent = stored_tables.load_latent(run, sheet.index, model.dimension_names)
        assignment = stored_tables.load_sample_assignment(run, sheet.index)
        stored_sections = [filter_figures(section, columns) for section in load_sections(run)]
        added_methods = dict.fromkeys(filter(None, (each.methods for each in stored_sections)))
        methods = Section(
            "Methods",
            [build_methods_paragraph(run, trials), *added_methods, _RETRAIN_NOTE],
            command=build_retrain_command(run),
        )
        sections = [
            *_build_result_sections(run, model, summary),
            _build_latent_section(run, latent, sheet, assignment, columns),
            *stored_sections,
            *sections,
            methods,
        ]
    sections.append(Section("Input and preprocessing", redact_notes(run, sheet, columns)))
    if figure_directory is not None:
        from tune_tae.reporting.figure_export import export_figures

        export_figures(sections, figure_directory, caveats)
    if run.is_finished and out is None:
        _write_projector_files(run, latent, sheet.filter(columns), assignment)
    verdict = [strip_directory_paths(sentence, run) for sentence in summary.verdict]
    return write_page(out or run.report_path, f"tune-tae: {run.name}", sections, caveats, verdict)


def _build_result_sections(
    run: RunDirectory, model: LatentModel, summary: RunSummary
) -> list[Section]:
    evaluation_set = get_evaluation_set(run.manifest)
    description, sections = f"{evaluation_set} samples", []
    if model.targets:
        _, samples, results = load_held_out_results(run, model)
        figures = [
            figure
            for target, y, predictions in samples.get_predicted_targets(results)
            for figure in target_figures.plot_target(
                target, y, predictions, description, samples.fold_ids
            )
        ]
        target_results = stored_tables.load_target_results(run)
        if target_results is not None and summary.target_tables:
            figures.insert(0, target_figures.plot_target_metrics(target_results, description))
        sentences = [] if evaluation_set == "test" else [_SELECTION_NOTE.format(description)]
        sections.append(Section("Targets", sentences, figures, summary.target_tables))
    if (test_results := stored_tables.load_test_results(run)) is not None:
        figure = target_figures.plot_geometry_differences(test_results, description)
        sections.append(Section("Geometry", [], [figure], summary.method_tables))
    return sections


def _build_latent_section(
    run: RunDirectory,
    latent: np.ndarray,
    sheet: pd.DataFrame,
    assignment: pd.DataFrame,
    columns: list[str],
) -> Section:
    coordinates = load_latent_map(run, sheet.index, latent)
    includes_ids = SAMPLE_ID_COLUMN in columns and SAMPLE_ID_COLUMN not in sheet
    colorings = [sheet[name] for name in columns if name in sheet]
    partitions = assignment["part"]
    if "fold" in assignment:
        partitions = partitions.mask(partitions != "test", "fold " + assignment["fold"].astype(str))
    colorings.append(partitions.rename("part of the split"))
    maps = [
        replace(
            plot_latent_map(
                coordinates,
                values,
                sample_ids=sheet.index if includes_ids else None,
                is_categorical=values.name == run.manifest.preprocessing["batch"],
            ),
            selector_label=f"the map by {values.name}",
        )
        for values in colorings
    ]
    overview = compute_sample_sheet_overview(latent, sheet, assignment["group"].to_numpy())
    figures = [*maps, *plot_sample_sheet_overview(overview)]
    sentences = describe_sample_sheet_overview(overview)
    if set(overview.variance["column"]) - set(columns):
        sentences.append(_COLUMNS_NOTE)
    if run.manifest.selected_trial["settings"].get("supervised_dims"):
        sentences.append(_SUPERVISION_NOTE)
    return Section("The latent space and the sheet", sentences, figures)


def _build_search_sections(
    run: RunDirectory, trials: list[TrialRecord], summary: RunSummary
) -> list[Section]:
    table, objective = summary.trial_table, run.options.ranking_metric
    ranking_set = get_ranking_set(run.manifest)
    # The objective, the first target and neighbor recall.
    metrics = [
        name for name in list_main_metrics(table, objective)[:2] if name != "neighbor_recall"
    ]
    metrics.append("neighbor_recall")
    ranked_trials = ranking.rank_trials(ranking.exclude_replicates(trials), objective)
    figures = [
        *search_figures.plot_pareto_front(table, run.options.objectives, ranking_set),
        *search_figures.plot_hyperparameter_effects(table, metrics, ranking_set),
        *search_figures.plot_learning_curves(ranked_trials, [*metrics, "kl_loss"], ranking_set),
        *search_figures.plot_hyperparameter_importance(table, objective),
    ]
    sections = [Section("The search", [], figures, summary.search_tables)]
    if summary.study_tables:
        sections.append(Section("The COAST study's tables", tables=summary.study_tables))
    return sections


def _write_projector_files(
    run: RunDirectory, latent: np.ndarray, sheet: pd.DataFrame, assignment: pd.DataFrame
) -> None:
    labels = assignment[["part"]].reset_index(names=SAMPLE_ID_COLUMN)
    export_to_projector(run, latent, pd.concat([labels, sheet.reset_index(drop=True)], axis=1))
