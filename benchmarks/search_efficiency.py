"""The epochs that TPE with ASHA needs to reach the best score of an unpruned random search."""

import math

import pandas as pd

from benchmarks import harness
from tune_tae import SearchResult


def count_epochs_to_score(result: SearchResult, target_score: float) -> float:
    """Count the epochs of all trials, in order, up to the first report of `target_score`."""
    epoch_count = 0
    for trial in result.run.load_trials():
        for report in trial.history:
            if report["score"] >= target_score and not report["degenerate"]:
                return epoch_count + report["epoch"]
        epoch_count += trial.history[-1]["epoch"] if trial.history else 0
    return math.inf


def main() -> None:
    parser = harness.create_parser(__doc__)
    parser.add_argument("--cohort", default="luad", choices=harness.COHORTS)
    parser.add_argument("--space", default="full")
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    results_directory, rows = harness.get_results_directory(arguments), []
    options = harness.get_cohort_options(arguments.cohort, arguments.data_dir)
    options += ["--space", arguments.space, "--confirm", 0, "--trials", arguments.trials]
    for seed in range(arguments.seeds):
        name = f"{arguments.cohort}-{arguments.space}-{seed}"
        random_options = [*options, "--seed", seed, "--sampler", "random", "--no-prune"]
        random_table = harness.ensure_search(
            results_directory / f"random-{name}", *random_options
        ).table
        tpe_result = harness.ensure_search(
            results_directory / f"tpe-{name}", *options, "--seed", seed
        )
        epoch_count = count_epochs_to_score(tpe_result, random_table["score"].iloc[0])
        rows.append(
            {
                "random best score": random_table["score"].iloc[0],
                "TPE best score": tpe_result.table["score"].iloc[0],
                "TPE epochs": epoch_count,
                "fraction of random epochs": epoch_count / random_table["epochs_trained"].sum(),
            }
        )
    table = pd.DataFrame(rows).rename_axis("seed")
    harness.print_table(pd.concat([table, table.median().to_frame("median").T]))


if __name__ == "__main__":
    main()
