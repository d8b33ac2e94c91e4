"""The COAST study's configurations on TCGA-BRCA, changing one step of its procedure at a time."""

import pandas as pd

from benchmarks import harness

STUDY, COMBAT, LOG_ALL = ["--protocol", "study"], ["--batch", "site"], ["--values", "linear"]
CONDITIONS = {
    "study": [*STUDY, *COMBAT],
    "study-no-combat": STUDY,
    "study-log-all": [*STUDY, *COMBAT, *LOG_ALL],
    "default": ["--test-fraction", 0, "--folds", 1],
}
BEST_MULTIPLIER = 45708.8
PUBLISHED_ROWS_SPACE = f"""
[[grid]]  # The study's best configuration.
loss = "coast"
metric = "cosine"
multiplier = {BEST_MULTIPLIER}

[[grid]]  # Its baseline, and one configuration that it stars.
loss = "mse"
metric = ["euclidean", "pearson"]
"""
ACCURACY_COLUMNS = {"saved epoch": "plain_accuracy", "last epoch": "last_plain_accuracy"}


def summarize_trials(table: pd.DataFrame) -> dict[str, float]:
    """Return the figures of docs/study.md for one condition's trial table."""
    is_baseline = (table["loss"] == "mse") & (table["metric"] != "cosine")
    is_published = (table["latent_dim"] == 16) & (
        is_baseline | (table["multiplier"] == BEST_MULTIPLIER)
    )
    published = table[is_published].set_index(["loss", "metric"]).sort_index()
    by_loss, figures = table.groupby("loss"), {}
    for epoch, column in ACCURACY_COLUMNS.items():
        values = {
            f"{loss}, {metric}, 16": value for (loss, metric), value in published[column].items()
        }
        values |= {"minimum": table[column].min(), "maximum": table[column].max()}
        values |= by_loss[column].mean().add_prefix("mean with ").to_dict()
        figures |= {f"plain accuracy, {epoch}: {name}": value for name, value in values.items()}
    coast = table[table["loss"] == "coast"]
    return figures | {
        "balanced accuracy: minimum": table["balanced_accuracy"].min(),
        "balanced accuracy: maximum": table["balanced_accuracy"].max(),
        **by_loss["neighbor_recall"].mean().add_prefix("neighbor recall: mean with ").to_dict(),
        "trials that predict one class": table["plain_one_class"].sum(),
        "degenerate trials": (table["degenerate"] != "").sum(),
        **coast[["reconstruction_weight", "topology_weight", "sigma"]].mean().to_dict(),
    }


def main() -> None:
    parser = harness.create_parser(__doc__)
    parser.add_argument("--on-genes", action="store_true", help="three configurations only")
    parser.add_argument("--conditions", nargs="+", default=[*CONDITIONS], choices=CONDITIONS)
    arguments = parser.parse_args()
    results_directory = harness.get_results_directory(arguments)
    options = harness.get_cohort_options("brca", arguments.data_dir)
    options += ["--exclude-genes", arguments.data_dir / "bad_genes.txt"]
    results_directory.mkdir(parents=True, exist_ok=True)
    space_path = results_directory / "published-rows.toml"
    space_path.write_text(PUBLISHED_ROWS_SPACE)
    gene_options = ["--space", space_path, "--components", 0]
    options += gene_options if arguments.on_genes else ["--space", "study"]
    suffix = "-genes" * arguments.on_genes
    results = {
        name: harness.ensure_search(
            results_directory / f"{name}{suffix}", *options, *CONDITIONS[name]
        )
        for name in arguments.conditions
    }
    harness.print_table({name: summarize_trials(result.table) for name, result in results.items()})


if __name__ == "__main__":
    main()
