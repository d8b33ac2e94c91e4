"""The comparisons of the COAST study, for runs of its search space or its protocol."""

import pandas as pd

from tune_tae.core.options import SearchOptions
from tune_tae.reporting.search_tables import ONE_CLASS_NOTE, format_plain_accuracy
from tune_tae.reporting.table import Table, create_table, format_value
from tune_tae.reporting.trial_table import select_evaluated_trials

_PROBE_METRICS = ["plain_accuracy", "last_plain_accuracy", "auc", "f1", "precision", "recall"]
_LEARNED_VALUES = ["reconstruction_weight", "topology_weight", "sigma"]
_MULTIPLIER_BOUNDS = {"under 200": 200, "200 to 1,000": 1000, "over 1,000": float("inf")}
_LAST_EPOCH_NOTE = (
    "The study's code reports the plain accuracy at the last epoch. The other columns are from "
    "the epoch whose weights are saved."
)


def create_study_tables(options: SearchOptions, table: pd.DataFrame) -> list[Table]:
    """Return the study's tables for which ``table`` has trials; none for an unrelated run."""
    if "study" not in (options.protocol, options.space):
        return []
    evaluated = select_evaluated_trials(table)
    probed = evaluated[evaluated["plain_accuracy"].notna()]
    probed = probed.sort_values("plain_accuracy", ascending=False, kind="stable")
    tables = [
        _create_ranking_table(probed),
        _create_baseline_table(probed),
        _create_metric_effect_table(probed),
        _create_coast_effect_table(probed),
        _create_best_coast_table(probed),
        *_create_learned_weight_tables(evaluated),
        _create_degeneracy_table(probed),
    ]
    return [candidate for candidate in tables if candidate and candidate.rows]


def _create_probe_table(title: str, rows: pd.DataFrame, columns: list[str]) -> Table:
    view = rows.assign(plain_accuracy=format_plain_accuracy(rows))[[*columns, *_PROBE_METRICS]]
    notes = [_LAST_EPOCH_NOTE] + [ONE_CLASS_NOTE] * bool(rows["plain_one_class"].any())
    return create_table(title, view, "\n".join(notes))


def _select_baselines(probed: pd.DataFrame) -> pd.DataFrame:
    return probed[(probed["loss"] == "mse") & (probed["metric"] == "euclidean")]


def _create_ranking_table(probed: pd.DataFrame) -> Table:
    rank = probed["plain_accuracy"].rank(method="min", ascending=False).astype(int)
    columns = ["rank", "latent_dim", "metric", "loss", "multiplier"]
    return _create_probe_table(
        "The study's ranking, ties shared", probed.assign(rank=rank), columns
    )


def _create_baseline_table(probed: pd.DataFrame) -> Table:
    best = _select_baselines(probed).drop_duplicates("latent_dim").sort_values("latent_dim")
    return _create_probe_table("Baselines: Euclidean with MSE", best, ["latent_dim"])


def _create_metric_effect_table(probed: pd.DataFrame) -> Table | None:
    best = probed[probed["loss"] == "mse"].drop_duplicates(["metric", "latent_dim"])
    if best["metric"].nunique() < 2:
        return None
    cells = best.assign(cell=format_plain_accuracy(best))
    grid = cells.pivot(index="metric", columns="latent_dim", values="cell")
    title = "Effect of the metric: plain accuracy with MSE"
    return create_table(title, grid.add_prefix("dim ").reset_index())


def _create_coast_effect_table(probed: pd.DataFrame) -> Table:
    keys = ["metric", "latent_dim"]
    best = probed.assign(cell=format_plain_accuracy(probed)).drop_duplicates(["loss", *keys])
    mse, coast = (best[best["loss"] == loss].set_index(keys) for loss in ("mse", "coast"))
    mse, coast = mse.align(coast, join="inner", axis=0)
    view = pd.DataFrame(
        {
            "MSE": mse["cell"],
            "COAST": coast["cell"],
            "multiplier": coast["multiplier"],
            "gain": coast["plain_accuracy"] - mse["plain_accuracy"],
            "gain at last epoch": coast["last_plain_accuracy"] - mse["last_plain_accuracy"],
            "gain in nbr. recall": coast["neighbor_recall"] - mse["neighbor_recall"],
        }
    )
    title = "Effect of COAST: plain accuracy at its best multiplier"
    return create_table(title, view.sort_index().reset_index())


def _create_best_coast_table(probed: pd.DataFrame) -> Table | None:
    baselines, coast = _select_baselines(probed), probed[probed["loss"] == "coast"]
    if baselines.empty or coast.empty:
        return None
    metrics = [*_PROBE_METRICS, "neighbor_recall", "reconstruction_r2"]
    baseline, best = (rows[metrics].iloc[0] for rows in (baselines, coast))
    view = pd.DataFrame({"baseline": baseline, "best COAST": best, "difference": best - baseline})
    title = (
        f"Best COAST trial ({coast['trial'].iloc[0]}) against the best baseline "
        f"({baselines['trial'].iloc[0]})"
    )
    return create_table(title, view.reset_index(names="metric"))


def _create_learned_weight_tables(evaluated: pd.DataFrame) -> list[Table]:
    coast = evaluated[evaluated["loss"] == "coast"]
    if coast.empty:
        return []
    names = ["multiplier", "epoch", "total_loss", "reconstruction_loss", "topology_loss"]
    names += _LEARNED_VALUES
    (best,) = coast.head(1).to_dict("records")
    values = pd.DataFrame({"name": names, "value": [format_value(n, best[n]) for n in names]})
    bins = pd.cut(
        coast["multiplier"], [-1, *_MULTIPLIER_BOUNDS.values()], labels=[*_MULTIPLIER_BOUNDS]
    )
    groups = coast.groupby(bins, observed=True)
    means = groups[_LEARNED_VALUES].mean().assign(trials=groups.size()).reset_index()
    return [
        create_table(f"The first-ranked COAST trial ({best['trial']})", values),
        create_table("Learned weights by multiplier, as means", means),
    ]


def _create_degeneracy_table(probed: pd.DataFrame) -> Table:
    groups = probed.assign(is_degenerate=probed["degenerate"] != "").groupby(["loss", "metric"])
    counts = groups.agg(
        trials=("trial", "size"),
        starred=("plain_one_class", "sum"),
        degenerate=("is_degenerate", "sum"),
    )
    return create_table("Which conditions degenerate", counts.reset_index())
