"""False-positive rate, result on TCGA-BRCA, and time of the cluster command.

The exit status is 1 if more than 10% of the simulated runs without clusters report some, or if no
supported count separates BRCA's normal, Basal and luminal samples.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from analysis.clustering.selection import select_clusters
from benchmarks import harness
from tune_tae import run_search
from tune_tae.io.datasets.simulated import simulate_dataset

MAX_FALSE_POSITIVE_RATE, MIN_RECALL = 0.1, 0.8
SAMPLE_COUNT, FEATURE_COUNT, LATENT_DIM = 200, 500, 16
SHORT_SEARCH = {"trials": 1, "confirm": 0, "verbose": False, "executor": "in-process"}


def simulate_gaussian(rng: np.random.Generator, is_correlated: bool) -> np.ndarray:
    """Return independent noise, with ten factors of decaying variance if `is_correlated`."""
    factors = rng.standard_normal((SAMPLE_COUNT, 10)) / np.arange(1, 11) * is_correlated
    noise = rng.standard_normal((SAMPLE_COUNT, FEATURE_COUNT))
    return noise + factors @ rng.standard_normal((10, FEATURE_COUNT))


def check_false_positives(arguments: argparse.Namespace, results: Path) -> bool:
    is_passed = True
    for name, is_correlated in [("Gaussian noise", False), ("correlated Gaussian", True)]:
        no_cluster_counts = {"PCA": 0, "autoencoder": 0}
        for seed in range(arguments.runs):
            values = simulate_gaussian(np.random.default_rng(seed), is_correlated)
            matrix = pd.DataFrame(values).add_prefix("gene").add_prefix("sample", axis=0)
            search = run_search(
                **SHORT_SEARCH,
                data=matrix,
                orientation="samples-in-rows",
                space=arguments.space,
                set={"latent_dim": LATENT_DIM},
                seed=seed,
                results=results,
            )
            latent = pd.read_csv(search.path / "latent.tsv", sep="\t").filter(regex=r"^z\d+$")
            scores = PCA(LATENT_DIM, random_state=0).fit_transform(values)
            for source, points in {"PCA": scores, "autoencoder": latent.to_numpy()}.items():
                selection = select_clusters(points, np.arange(SAMPLE_COUNT))
                no_cluster_counts[source] += selection.cluster_count == 1
        print(f"Simulated {name}, runs of {arguments.runs} with no clusters: {no_cluster_counts}")
        min_count = (1 - MAX_FALSE_POSITIVE_RATE) * arguments.runs
        is_passed &= min(no_cluster_counts.values()) >= min_count
    return is_passed


def measure_command(run_path: Path, output_directory: Path, *options: object) -> None:
    command = harness.build_command(
        "analysis.cluster", run_path, "--out", output_directory, *options
    )
    measured = harness.measure_command(command)
    print(f"cluster on {run_path.name}: {measured.seconds:.1f} s, {measured.peak_gb:.1f} GB")


def check_brca(arguments: argparse.Namespace, results: Path) -> bool:
    matrix_path, sheet_path = harness.get_cohort_files("brca", arguments.data_dir)
    run_path, output_directory = arguments.run or results / "brca-unlabeled", results / "clusters"
    if arguments.run is None:
        harness.ensure_search(run_path, "--data", matrix_path, "--samples", sheet_path)
    gmt_path = arguments.data_dir / "gene_sets" / "h.all.v7.0.symbols.gmt"
    measure_command(run_path, output_directory, "--gene-sets", gmt_path)
    clusters, alternatives, counts = (
        pd.read_csv(output_directory / f"{name}.tsv", sep="\t", index_col=0)
        for name in ("clusters", "alternatives", "counts")
    )
    sheet = pd.read_csv(sheet_path, sep="\t", index_col="sample").loc[clusters.index]
    classes = sheet["subtype"].map({"Basal": "Basal", "LumA": "luminal", "LumB": "luminal"})
    classes = classes.mask(sheet["tissue"] == "normal", "normal")
    recalls = {}
    for count in counts.query("supported").index:
        table = pd.crosstab(alternatives[f"k{count}"], classes)
        is_majority = table.eq(table.max(axis=1), axis=0)
        recalls[count] = table[is_majority].sum() / table.sum()
    print(f"Selected count: {clusters['cluster'].max()}")
    print("Fraction of each class in clusters where it is the majority, by supported count:")
    harness.print_table(recalls, digits=2)
    return any(recall.min() >= MIN_RECALL for recall in recalls.values())


def measure_large_cohort(arguments: argparse.Namespace, results: Path) -> bool:
    dataset = simulate_dataset(arguments.samples, 2000)
    search = run_search(
        **SHORT_SEARCH,
        data=pd.DataFrame(dataset.X, dataset.obs.index, dataset.feature_names),
        samples=dataset.obs,
        orientation="samples-in-rows",
        epochs=5,
        set={"latent_dim": LATENT_DIM},
        results=results,
    )
    print(f"Simulated cohort of {arguments.samples:,} samples:")
    measure_command(search.path, results / "large-clusters", "--clusters", 4)
    return True


def main() -> int:
    parts = {"null": check_false_positives, "brca": check_brca, "scale": measure_large_cohort}
    parser = harness.create_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--runs", type=int, default=20, help="simulations of each null model")
    parser.add_argument("--space", default="full", help="search space of those simulations")
    parser.add_argument("--run", type=Path, help="a finished search of BRCA; by default a new one")
    parser.add_argument("--samples", type=int, default=12_000, help="size of the large cohort")
    arguments = parser.parse_args()
    results = harness.get_results_directory(arguments)
    outcomes = [parts[name](arguments, results) for name in arguments.parts]
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
