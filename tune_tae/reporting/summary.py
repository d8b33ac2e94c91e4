"""The summary of a run: its verdict and tables, and their text formats."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from tune_tae.core.errors import escape_control_characters
from tune_tae.core.metrics import EpochMetrics
from tune_tae.io.table_writer import format_delimited_table
from tune_tae.reporting import result_tables, search_tables
from tune_tae.reporting.study_tables import create_study_tables
from tune_tae.reporting.table import Table
from tune_tae.reporting.text import (
    escape_line,
    escape_markdown,
    format_markdown_table,
    format_text_table,
    wrap_sentence,
)
from tune_tae.reporting.trial_table import build_trial_table, resolve_sort_metric
from tune_tae.reporting.wording import get_evaluation_set
from tune_tae.runs import stored_tables
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.records import TrialRecord

_BRIEF_ROW_COUNT = 10


@dataclass(frozen=True)
class RunSummary:
    """What the terminal summary and the report have in common.

    Attributes
    ----------
    trial_table : DataFrame
        Output of `build_trial_table`.
    verdict : list of str
        The stored verdict and any warning, or the progress of an unfinished run.
    target_tables, method_tables : list of Table
        Held-out results of the selected model, by target and by method.
    search_tables, study_tables : list of Table
    """

    trial_table: pd.DataFrame
    verdict: list[str]
    target_tables: list[Table]
    method_tables: list[Table]
    search_tables: list[Table]
    study_tables: list[Table]


def build_summary(
    run: RunDirectory, trials: list[TrialRecord], sort: str | None = None, brief: bool = False
) -> RunSummary:
    """Summarize ``trials``, ranked by the metric ``sort``; ``brief`` keeps the main tables only."""
    table, metric = build_trial_table(run, sort, trials), resolve_sort_metric(run, sort, trials)
    max_row_count = _BRIEF_ROW_COUNT if brief else None
    tables = [
        search_tables.create_ranking_table(run, table, metric, max_row_count),
        search_tables.create_confirmation_table(run, trials),
        None if brief else search_tables.create_best_trial_table(run, table, metric),
    ]
    return RunSummary(
        table,
        verdict=_get_verdict(run, trials, table),
        target_tables=_create_target_tables(run, trials, brief),
        method_tables=_create_method_tables(run),
        search_tables=[candidate for candidate in tables if candidate and candidate.rows],
        study_tables=[] if brief else create_study_tables(run.options, table),
    )


def format_summary(
    run: RunDirectory, output_format: str, *, sort: str | None = None, brief: bool = False
) -> str:
    """Return the output of the ``summarize`` command.

    Parameters
    ----------
    run : RunDirectory
    output_format : {"table", "markdown", "csv", "json"}
        The last two give the trial table only.
    sort : str, optional
        Metric to rank by. By default, the run's objective.
    brief : bool
        Whether to give the shorter summary that a search prints.
    """
    if output_format in ("csv", "json"):
        return format_records(build_trial_table(run, sort), output_format)
    summary = build_summary(run, run.load_trials(), sort, brief)
    sentences = [*run.manifest.caveats, *summary.verdict]
    search_details = [*summary.search_tables, *summary.study_tables]
    if output_format == "markdown":
        tables = [*summary.target_tables, *summary.method_tables, *search_details]
        return format_document(run.name, sentences, tables, output_format)
    # A terminal shows the end of the output, so the results come last.
    tables = [*search_details, *summary.method_tables, *summary.target_tables]
    return format_document(f"Run {run.path}", sentences, tables, output_format)


def format_records(table: pd.DataFrame, output_format: str) -> str:
    """Return ``table`` in the ``output_format`` "csv" or "json"."""
    if output_format == "csv":
        return escape_control_characters(format_delimited_table(table, ","))
    return table.to_json(orient="records", indent=1, double_precision=15) + "\n"


def format_document(
    title: str, sentences: list[str], tables: list[Table], output_format: str
) -> str:
    """Return Markdown with the sentences first, or else terminal text with the sentences last."""
    if output_format == "markdown":
        blocks = [f"# {escape_markdown(title)}", *map(escape_markdown, sentences)]
        blocks += map(format_markdown_table, tables)
    else:
        blocks = [escape_line(title), *map(format_text_table, tables)]
        blocks += map(wrap_sentence, sentences)
    return "\n\n".join(blocks) + "\n"


def _get_verdict(run: RunDirectory, trials: list[TrialRecord], table: pd.DataFrame) -> list[str]:
    if not run.is_finished:
        return [
            f"Unfinished: {(table['status'] != 'running').sum()} of {run.options.trials} trials "
            f"have ended. If the search is not running, continue it with: {run.resume_command}"
        ]
    sentences = list(run.manifest.verdict)
    error = _get_selected_metrics(run, trials).get("sinkhorn_error", 0)
    if error > search_tables.MAX_SINKHORN_ERROR:
        sentences.append(
            f"The Sinkhorn solver of the chosen model did not converge (sinkhorn_error "
            f"{error:.2f}, expected at most {search_tables.MAX_SINKHORN_ERROR}), so it was trained "
            "on a rough approximation of the COAST loss. Raise epsilon."
        )
    return sentences


def _get_selected_metrics(run: RunDirectory, trials: list[TrialRecord]) -> EpochMetrics:
    selected = run.manifest.selected_trial
    matches = (t for t in trials if (t.number, t.seed) == (selected["trial"], selected["seed"]))
    return next((trial.best_metrics for trial in matches), {})


def _create_target_tables(run: RunDirectory, trials: list[TrialRecord], brief: bool) -> list[Table]:
    results = stored_tables.load_target_results(run)
    if results is None or result_tables.select_primary_rows(results).empty:
        return []
    metrics = _get_selected_metrics(run, trials)
    flags: dict[str, Any] = {
        name: metrics.get(
            f"{name}{search_tables.TARGET_FLAG_SUFFIX}", metrics.get("degenerate", "")
        )
        for name in results["target"]
    }
    title = f"Targets on the {get_evaluation_set(run.manifest)} samples"
    tables = [result_tables.create_target_table(results, title, flags)]
    return tables if brief else [*tables, result_tables.create_target_difference_table(results)]


def _create_method_tables(run: RunDirectory) -> list[Table]:
    results = stored_tables.load_test_results(run)
    if results is None:
        return []
    title = f"The methods on the {get_evaluation_set(run.manifest)} samples"
    return [result_tables.create_method_table(results, title, run.manifest.selected_trial["seeds"])]
