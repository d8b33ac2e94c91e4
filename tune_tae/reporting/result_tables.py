"""Tables of the selected model on held-out samples: its targets and its geometry."""

import pandas as pd

from tune_tae.reporting.table import Table, create_table
from tune_tae.reporting.wording import METHOD_TITLES, format_estimate, format_metric_name

PRIMARY_METRICS = ("balanced_accuracy", "r2", "c_index")
GEOMETRY_METRICS = ("neighbor_recall", "distance_correlation", "reconstruction_r2")
_INTERVAL_SUFFIXES = ("", "_low", "_high")


def select_primary_rows(target_results: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of ``target_results`` that hold each target's primary metric."""
    return target_results[target_results["chance"].notna()]


def create_target_table(
    target_results: pd.DataFrame, title: str = "Targets", flags: dict[str, str] | None = None
) -> Table:
    """Tabulate each target's primary metric, with a column for each method.

    Parameters
    ----------
    target_results : DataFrame
        Contents of ``target_results.csv``.
    title : str
    flags : dict of str to str, optional
        Degeneracy reason of the selected trial by target name.
    """
    rows = []
    for target, results in select_primary_rows(target_results).groupby("target", sort=False):
        methods = {row["method"]: row for row in results.to_dict("records")}
        chosen = methods.pop("chosen")
        rows.append(
            {
                "target": target,
                "metric": format_metric_name(chosen["metric"]),
                "samples": int(chosen["sample_count"]),
                "chosen": format_estimate(chosen["value"], chosen["low"], chosen["high"]),
                **{METHOD_TITLES.get(name, name): row["value"] for name, row in methods.items()},
                "chance": chosen["chance"],
                "flag": (flags or {}).get(str(target), ""),
            }
        )
    table = pd.DataFrame(rows)
    table = table if table["flag"].any() else table.drop(columns="flag")
    footnote = "Parentheses hold 95% intervals over subjects."
    if "flag" in table:
        footnote += " A flag refers to the samples on which the trials were ranked."
    return create_table(title, table, footnote)


def create_target_difference_table(target_results: pd.DataFrame) -> Table:
    """Tabulate the paired difference of the selected model from each baseline, by target."""
    rows: dict[str, dict[str, str]] = {}
    for row in select_primary_rows(target_results).to_dict("records"):
        if row["method"] != "chosen":
            difference = (row[f"difference{suffix}"] for suffix in _INTERVAL_SUFFIXES)
            column = f"chosen − {METHOD_TITLES.get(row['method'], row['method'])}"
            cells = rows.setdefault(row["target"], {"target": row["target"]})
            cells[column] = format_estimate(*difference, spec="+.3f")
    return create_table("Paired differences from the baselines", pd.DataFrame(rows.values()))


def create_method_table(test_results: pd.DataFrame, title: str, seed_count: int) -> Table:
    """Tabulate ``test_results.csv``: the geometry and the first target, a row for each method."""
    metrics = [
        name
        for name in (*PRIMARY_METRICS, *GEOMETRY_METRICS)
        if name in test_results and test_results[name].notna().any()
    ]

    def format_row(row: pd.Series, suffix: str = "", spec: str = "z.3f") -> dict[str, str]:
        return {
            metric: format_estimate(
                *row.reindex([f"{metric}{suffix}{end}" for end in _INTERVAL_SUFFIXES]), spec=spec
            )
            for metric in metrics
        }

    chosen = test_results.loc["chosen"]
    rows = [{"method": method} | format_row(row) for method, row in test_results.iterrows()]
    rows.append({"method": "chosen − pca"} | format_row(chosen, "_vs_pca", "+.3f"))
    footnote = "Parentheses hold 95% intervals over subjects, and the difference is paired."
    if f"{metrics[0]}_seed_sd" in chosen:
        spreads = {
            metric: f"{chosen[f'{metric}_seed_mean']:.3f} ± {chosen[f'{metric}_seed_sd']:.3f}"
            for metric in metrics
        }
        rows.append({"method": f"over {seed_count} seeds"} | spreads)
        footnote += " Over seeds, the mean ± the standard deviation."
    return create_table(title, pd.DataFrame(rows), footnote)
