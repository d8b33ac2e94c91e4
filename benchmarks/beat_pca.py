"""The model that `full` chooses minus PCA, on the test samples, at 16 dimensions."""

import pandas as pd

from benchmarks import harness

METRICS = ["neighbor_recall", "reconstruction_r2", "balanced_accuracy"]


def main() -> None:
    parser = harness.create_parser(__doc__)
    parser.add_argument("--cohorts", nargs="+", default=["brca", "luad"], choices=harness.COHORTS)
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    directory, differences = harness.get_results_directory(arguments), {}
    for cohort in arguments.cohorts:
        for split in range(arguments.splits):
            options = harness.get_cohort_options(cohort, arguments.data_dir)
            options += ["--space", "full", "--set", "latent_dim=16", "--split-seed", split]
            results = harness.ensure_search(
                directory / f"full-{cohort}-{split}", *options
            ).test_results
            differences[cohort, split] = (
                results.loc["chosen", METRICS] - results.loc["pca", METRICS]
            )
    table = pd.DataFrame(differences).T.astype(float)
    harness.print_table(table)
    harness.print_table(table.groupby(level=0).mean())


if __name__ == "__main__":
    main()
