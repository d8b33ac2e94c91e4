"""Balanced accuracy on TCGA-BRCA, with and without the label as a covariate of ComBat.

Besides the real label, there are random labels whose class probability depends only on the
sample's site. After the sites are removed, a pipeline without leakage is at chance on those.
"""

import numpy as np
import pandas as pd

from benchmarks import harness

CONDITIONS = {
    "no ComBat": ["--test-fraction", 0],
    "ComBat without the label": ["--test-fraction", 0, "--batch", "site"],
    "ComBat with the label": ["--protocol", "study", "--values", "linear", "--batch", "site"],
}
RANDOM_LABEL_PROBABILITIES = {"coin80": 0.8, "coin98": 0.98}


def main() -> None:
    arguments = harness.create_parser(__doc__).parse_args()
    directory = harness.get_results_directory(arguments)
    directory.mkdir(parents=True, exist_ok=True)
    matrix, sheet_path = harness.get_cohort_files("brca", arguments.data_dir)
    sheet = pd.read_csv(sheet_path, sep="\t", dtype=str)
    is_even_site = sheet["site"].isin(sheet["site"].value_counts().index[::2])
    draws = np.random.default_rng(0).random(len(sheet))
    for name, probability in RANDOM_LABEL_PROBABILITIES.items():
        is_heads = draws < np.where(is_even_site, probability, 1 - probability)
        sheet[name] = np.where(is_heads, "heads", "tails")
    sheet.to_csv(labels_path := directory / "random_labels.tsv", sep="\t", index=False)
    options = ["--data", matrix, "--samples", labels_path, "--space", "mse"]
    options += ["--set", "metric=euclidean", "--set", "latent_dim=16,64"]
    accuracies = {
        (label, name): harness.ensure_search(
            directory / f"{label} {name}", *options, *condition, "--label", label
        )
        .table.set_index("latent_dim")["balanced_accuracy"]
        .sort_index()
        for label in [*RANDOM_LABEL_PROBABILITIES, "tissue"]
        for name, condition in CONDITIONS.items()
    }
    harness.print_table(pd.DataFrame(accuracies).T)


if __name__ == "__main__":
    main()
