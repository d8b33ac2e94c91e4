"""Tables of the search: the ranking, the confirmation, and the best trial of each kind."""

import numpy as np
import pandas as pd

from tune_tae.core.metrics import TARGET_SEPARATOR
from tune_tae.core.trial_config import get_hyperparameter_names
from tune_tae.reporting.result_tables import GEOMETRY_METRICS, PRIMARY_METRICS
from tune_tae.reporting.table import Table, create_table, format_value
from tune_tae.reporting.trial_table import get_varied_hyperparameters, select_evaluated_trials
from tune_tae.reporting.wording import format_metric_name, get_ranking_set, join_phrases
from tune_tae.runs import ranking
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.records import TrialRecord

ONE_CLASS_NOTE = (
    "* The plain probe predicts one class. Its threshold is misplaced; the latent space has not "
    "collapsed."
)
MAX_SINKHORN_ERROR = 0.1
"""Marginal error above which the summaries report that the solver did not converge."""
_BRIEF_HYPERPARAMETERS = ("loss", "metric", "latent_dim", "supervised_dims")
TARGET_FLAG_SUFFIX = f"{TARGET_SEPARATOR}degenerate"


def create_ranking_table(
    run: RunDirectory, table: pd.DataFrame, metric: str, max_row_count: int | None = None
) -> Table:
    """Tabulate the trials with their varied hyperparameters, main metrics and flags.

    Parameters
    ----------
    run : RunDirectory
    table : DataFrame
        Output of `build_trial_table`.
    metric : str
        Metric by which ``table`` is sorted.
    max_row_count : int, optional
        Makes the table brief: of many varied hyperparameters, only the main ones are shown.
    """
    is_study = run.options.protocol == "study"
    metrics = ["score", *run.options.objectives, *list_main_metrics(table, metric), "active_dims"]
    metrics += ["plain_accuracy"] * is_study
    metrics = [name for name in dict.fromkeys(metrics) if _is_metric_reported(table, name)]
    varied = get_varied_hyperparameters(table)
    if max_row_count and len(varied) > len(_BRIEF_HYPERPARAMETERS):
        varied = [name for name in varied if name in _BRIEF_HYPERPARAMETERS]
    view = table[["rank", "trial", "status", *varied, "epoch", *metrics]]
    constants = [
        f"{name} {format_value(name, table[name].dropna().tolist()[0])}"
        for name in get_hyperparameter_names()
        if table[name].nunique() == 1
    ]
    notes = [f"Shared hyperparameters: {', '.join(constants)}."] * bool(constants)
    if "plain_accuracy" in view:
        view = view.assign(plain_accuracy=format_plain_accuracy(table))
        notes += [ONE_CLASS_NOTE] * bool(table["plain_one_class"].any())
    if "pareto" in table:
        view = view.assign(pareto=table["pareto"].map({True: "yes", False: ""}))
        objectives = join_phrases([format_metric_name(name) for name in run.options.objectives])
        notes.append(f"The pareto column marks the Pareto front of {objectives}.")
    if any(flags := [_format_flags(row) for row in table.to_dict("records")]):
        view = view.assign(flag=flags)
    if max_row_count and len(view) > max_row_count:
        notes.append(f"The first {max_row_count} of {len(view)} trials; summarize lists all.")
    title = f"Trials by {get_ranking_set(run.manifest)} {format_metric_name(metric)}"
    return create_table(title, view.head(max_row_count), "\n".join(notes))


def create_confirmation_table(run: RunDirectory, trials: list[TrialRecord]) -> Table | None:
    """Tabulate the top trials' objective by seed; None if no trial was replicated."""
    if not any(trial.is_replicate for trial in trials):
        return None
    metric, selected, rows = run.options.ranking_metric, run.manifest.selected_trial, []
    for top_trial in ranking.select_top_trials(trials, run.options):
        values = [
            trial.best_metrics.get(metric, np.nan) if trial.has_result else np.nan
            for trial in ranking.get_replicates(top_trial, trials)
        ]
        is_selected = run.is_finished and selected["trial"] == top_trial.number
        rows.append(
            {
                "trial": top_trial.number,
                "by seed": ", ".join(format_value(metric, value) or "none" for value in values),
                "mean": np.mean(values),
                "chosen": "seed {seed}, epoch {epoch}".format(**selected) if is_selected else "",
            }
        )
    title = f"Confirmation: {get_ranking_set(run.manifest)} {format_metric_name(metric)} by seed"
    return create_table(title, pd.DataFrame(rows))


def create_best_trial_table(run: RunDirectory, table: pd.DataFrame, metric: str) -> Table | None:
    """Tabulate the best trial for each dimension, distance metric and loss, beside PCA."""
    evaluated = select_evaluated_trials(table)
    if evaluated.empty:
        return None
    metrics = list_main_metrics(evaluated, metric)
    rows = [
        {"best with": f"{name} {row[name]}", "trial": row["trial"]}
        | {column: row[column] for column in metrics}
        | {"flag": row["degenerate"]}
        for name in ("latent_dim", "metric", "loss")
        for row in evaluated.drop_duplicates(name).sort_values(name).to_dict("records")
    ]
    rows += [{"best with": f"PCA of {dim}"} | pca for dim, pca in run.manifest.pca_metrics.items()]
    view = pd.DataFrame(rows, columns=list(rows[0])).astype({"trial": "Int64"})
    view = view if view["flag"].any() else view.drop(columns="flag")
    return create_table("Best per dimension, metric and loss", view)


def list_main_metrics(table: pd.DataFrame, metric: str) -> list[str]:
    """Return ``metric``, each target's primary metric and the geometry metrics, if reported."""
    primary = [name for name in table if name.rpartition(TARGET_SEPARATOR)[2] in PRIMARY_METRICS]
    names = dict.fromkeys([metric, *primary, *GEOMETRY_METRICS])
    return [name for name in names if _is_metric_reported(table, name)]


def format_plain_accuracy(table: pd.DataFrame) -> pd.Series:
    """Return the plain accuracies as text, with a star where that probe predicts one class."""
    stars = table["plain_one_class"].map({True: "*", False: ""})
    return table["plain_accuracy"].map(lambda value: format_value("", value)).astype(str) + stars


def _is_metric_reported(table: pd.DataFrame, metric: str) -> bool:
    return metric in table and bool(table[metric].notna().any())


def _format_flags(row: dict) -> str:
    flags = [row["error"] or row["degenerate"]]
    targets_by_reason: dict[str, list[str]] = {}
    for name, reason in row.items():
        if name.endswith(TARGET_FLAG_SUFFIX) and isinstance(reason, str) and reason:
            targets_by_reason.setdefault(reason, []).append(name.removesuffix(TARGET_FLAG_SUFFIX))
    flags += [f"{', '.join(names)}: {reason}" for reason, names in targets_by_reason.items()]
    if row["sinkhorn_error"] > MAX_SINKHORN_ERROR:
        flags.append(f"Sinkhorn error {row['sinkhorn_error']:.2f}")
    return "; ".join(filter(None, flags))
