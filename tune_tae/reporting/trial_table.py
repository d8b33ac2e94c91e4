"""The ranked table of a run's trials, with every hyperparameter and metric."""

from collections.abc import Sequence

import pandas as pd

from tune_tae.core.errors import UserError
from tune_tae.core.metrics import METRICS, TARGET_SEPARATOR, get_metric_spec
from tune_tae.core.specs import MODELS
from tune_tae.core.trial_config import get_hyperparameter_names
from tune_tae.runs import ranking
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.records import TrialRecord

_LEADING_COLUMNS = [
    *("rank", "trial", "status", "model", "loss", "metric", "latent_dim", "multiplier", "epoch"),
    *("score", "balanced_accuracy", "accuracy", "plain_accuracy", "auc", "f1", "precision"),
    *("recall", "neighbor_recall", "reconstruction_r2", "degenerate"),
]
_TRAILING_COLUMNS = [
    *("plain_one_class", "last_plain_accuracy", "epochs_trained", "seed", "error", "note"),
]


def build_trial_table(
    run: RunDirectory, sort: str | None = None, trials: Sequence[TrialRecord] | None = None
) -> pd.DataFrame:
    """Return a row for each trial, best first, with the validation metrics of its best epoch.

    With several objectives, the column ``pareto`` tells whether the trial is on their front.

    Parameters
    ----------
    run : RunDirectory
    sort : str, optional
        Metric to rank by. By default, the run's objective.
    trials : sequence of TrialRecord, optional
        The run's trials, if they are already loaded.

    Raises
    ------
    UserError
        If no trial reports the metric ``sort``.
    """
    trials = ranking.exclude_replicates(run.load_trials() if trials is None else trials)
    note = " ".join(run.manifest.caveats)
    ranked_trials = ranking.rank_trials(trials, resolve_sort_metric(run, sort, trials))
    rows = [
        {"rank": rank, "note": note, **_build_table_row(trial)}
        for rank, trial in enumerate(ranked_trials, start=1)
    ]
    target_columns = [name for row in rows for name in row if TARGET_SEPARATOR in name]
    columns = [*_LEADING_COLUMNS, *get_hyperparameter_names(), *METRICS, *target_columns]
    table = pd.DataFrame(rows, columns=list(dict.fromkeys([*columns, *_TRAILING_COLUMNS])))
    if len(objectives := run.options.objectives) > 1:
        front = ranking.find_pareto_front(trials, objectives)
        table["pareto"] = table["trial"].isin([trial.number for trial in front])
    return table.astype(dict.fromkeys(["epoch", "active_dims", "supervised_dims"], "Int64"))


def resolve_sort_metric(run: RunDirectory, sort: str | None, trials: Sequence[TrialRecord]) -> str:
    """Return the reported metric that ``sort`` names despite case, or else the run's objective."""
    if not sort:
        return run.options.ranking_metric
    keys = dict.fromkeys(name for trial in trials for name in trial.best_metrics)
    names = [name for name in keys if get_metric_spec(name)] or list(METRICS)
    matches = [name for name in names if name.lower() == sort.lower()]
    if not matches:
        raise UserError(f"--sort must be one of {', '.join(names)}, got {sort!r}")
    return sort if sort in matches else matches[0]


def get_varied_hyperparameters(table: pd.DataFrame) -> list[str]:
    """Return the hyperparameters that have several values in the trial table."""
    return [name for name in get_hyperparameter_names() if table[name].nunique() > 1]


def select_evaluated_trials(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the trials that have metrics and did not fail."""
    return table[table["score"].notna() & (table["status"] != "failed")]


def _build_table_row(trial: TrialRecord) -> dict[str, object]:
    last_metrics = trial.history[-1] if trial.history else {}
    return {
        "trial": trial.number,
        "status": trial.status,
        "loss": getattr(MODELS.get(trial.hyperparameters["model"]), "loss_label", ""),
        "degenerate": "",
        "plain_one_class": False,
        **trial.hyperparameters,
        **trial.best_metrics,
        "last_plain_accuracy": last_metrics.get("plain_accuracy", float("nan")),
        "epochs_trained": last_metrics.get("epoch", 0),
        "seed": trial.seed,
        "error": trial.error,
    }
