"""Validation metrics after training on principal components, minus those on all genes."""

import pandas as pd

from benchmarks import harness

METRICS = ["balanced_accuracy", "neighbor_recall", "reconstruction_r2"]
STUDY_SUBSET = """
[[grid]]
loss = "coast"
metric = "cosine"
latent_dim = 16
multiplier = 31.6

[[grid]]
loss = "coast"
metric = "pearson"
latent_dim = 64
multiplier = 55.0

[[grid]]
loss = "mse"
metric = "euclidean"
latent_dim = 32
"""


def main() -> None:
    arguments = harness.create_parser(__doc__).parse_args()
    directory = harness.get_results_directory(arguments)
    directory.mkdir(parents=True, exist_ok=True)
    (space := directory / "study_subset.toml").write_text(STUDY_SUBSET)
    options = harness.get_cohort_options("luad", arguments.data_dir)
    options += ["--space", space, "--test-fraction", 0]
    tables = {
        (inputs, seed): harness.ensure_search(
            directory / f"{inputs}-{seed}", *options, *input_options, "--seed", seed
        ).table.set_index(["loss", "metric", "latent_dim"])[METRICS]
        for inputs, input_options in {"components": [], "genes": ["--components", 0]}.items()
        for seed in (0, 1)
    }
    means = pd.concat(tables).groupby(level=[0, 2, 3, 4]).mean()
    harness.print_table(means)
    difference = means.loc["components"] - means.loc["genes"]
    harness.print_table(difference)
    harness.print_table(difference.mean().to_frame("components − genes"))


if __name__ == "__main__":
    main()
