"""Supervised latent spaces: accuracy on public cohorts, calibration, and cost at scale."""

import argparse
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness
from tune_tae import SearchResult, open_run, run_search
from tune_tae.core.chunks import iterate_chunks
from tune_tae.io.datasets.simulated import simulate_dataset
from tune_tae.preprocessing.component_basis import fit_component_basis
from tune_tae.preprocessing.supervised import fit_supervised_coordinates
from tune_tae.preprocessing.target_regression import TargetRegression

# Matrix, sample sheet, class and continuous targets, and survival targets. The method was designed
# on the first two cohorts, and frozen before it was run on the others.
COHORTS = {
    "brca": ("tcga_brca.tsv.gz", "clinical", "subtype er tp53 purity age", "PFI.time,PFI"),
    "luad": ("tcga_luad.parquet", "clinical", "subtype sex tp53 purity", "OS.time,OS"),
    "leukemia": ("all_leukemia.parquet", "samples", "lineage subtype sex age relapse", ""),
    "nki": ("nki_veer.parquet", "samples", "er pr grade age", "followup_years,metastasis"),
    "methylation": ("tcga_brca_meth450k_chr1.parquet", "samples", "er_status pam50", ""),
}
MIN_MEANS = {"brca": 0.70, "luad": 0.76}
CHANCE_LEVELS = {"balanced_accuracy": 0.5, "r2": 0.0, "c_index": 0.5}
FOLD_OPTIONS = ["--folds", 5, "--test-fraction", 0, "--set", "latent_dim=16"]


def get_primary_results(result: SearchResult) -> pd.DataFrame:
    table = result.target_results
    return table[table["metric"].isin(CHANCE_LEVELS)]


def compare_on_cohort(name: str, arguments: argparse.Namespace, directory: Path) -> None:
    """Print each method's primary metrics and geometry, and the margins to the goals."""
    matrix, sheet_kind, targets, survival = COHORTS[name]
    options = ["--data", arguments.data_dir / matrix, *FOLD_OPTIONS, "--trials", arguments.trials]
    options += ["--samples", arguments.data_dir / f"{matrix.split('.')[0]}.{sheet_kind}.tsv"]
    options += [word for target in targets.split() for word in ("--target", target)]
    options += ["--survival", survival] if survival else []
    rows = {}
    for model in arguments.models:
        flags = ["--supervised"] if model == "supervised" else []
        start = time.perf_counter()
        result = harness.ensure_search(directory / f"targets-{name}-{model}", *options, *flags)
        hyperparameters = result.run.manifest.selected_trial["settings"]
        print(f"{name}, {model} ({time.perf_counter() - start:.0f} s): {hyperparameters}")
        results = get_primary_results(result)
        values = results.pivot_table("value", index="method", columns="target", sort=False)
        table = values.assign(mean=values.mean(axis=1)).join(
            result.test_results[["neighbor_recall", "distance_correlation", "reconstruction_r2"]]
        )
        rows[model] = table.loc["chosen"]
        rows |= {method: table.loc[method] for method in ("pca", "pls", "all_features")}
    table = pd.DataFrame(rows).T
    harness.print_table(table)
    if name in MIN_MEANS and "supervised" in rows:
        versus_pca = rows["supervised"] - rows["pca"]
        mean = rows["supervised"]["mean"]
        goals = {
            "mean": (mean, MIN_MEANS[name]),
            "mean − all features": (mean - rows["all_features"]["mean"], -0.015),
            "lowest target − PCA": (versus_pca[values.columns].min(), -0.02),
            "neighbor recall − PCA": (versus_pca["neighbor_recall"], -0.01),
        }
        margins = pd.DataFrame(goals, index=["value", "goal"]).T
        harness.print_table(margins.assign(met=margins["value"] >= margins["goal"]))


def measure_random_targets(arguments: argparse.Namespace, directory: Path) -> None:
    """Search simulated cohorts of 60 for a random class, number and survival time each."""
    tables = []
    for seed in range(arguments.repeats):
        path, rng = directory / f"random-{seed}", np.random.default_rng(seed)
        if not (path.exists() and open_run(path).run.is_finished):
            dataset = simulate_dataset(60, 1000, seed)
            ids = pd.Index([f"s{index}" for index in range(60)], name="sample")
            columns = {
                "class": rng.permutation(["a", "b"] * 30),
                "number": rng.normal(size=60),
                "time": rng.exponential(size=60),
                "event": rng.permutation([0, 1, 1] * 20),
            }
            run_search(
                data=pd.DataFrame(dataset.X, ids, dataset.feature_names),
                samples=pd.DataFrame(columns, ids),
                target=["class", "number"],
                survival="time,event",
                supervised=True,
                folds=5,
                test_fraction=0,
                set={"latent_dim": 16},
                trials=arguments.random_trials,
                epochs=20,
                executor="in-process",
                results=directory,
                name=path.name,
                resume=path.exists(),
                verbose=False,
            )
        tables.append(get_primary_results(open_run(path)))
    table = pd.concat(tables).query("method != 'majority'")
    chance = table["metric"].map(CHANCE_LEVELS)
    table = table.assign(excess=table["value"] - chance, is_above=table["low"] > chance)
    print(f"{arguments.repeats} simulated cohorts of 60; goals for chosen: 0 ± 0.02, at most 0.075")
    summary = table.groupby(["method", "metric"]).agg(
        mean_minus_chance=("excess", "mean"),
        standard_error=("excess", "sem"),
        interval_above_chance=("is_above", "mean"),
    )
    harness.print_table(summary)


def measure_supervised_fit(sample_count: int, feature_count: int) -> dict:
    """Fit three targets of simulated subjects with two samples each, and trace the allocations."""
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((sample_count, 40), dtype=np.float32)
    loadings = rng.standard_normal((40, feature_count), dtype=np.float32)
    loadings *= np.geomspace(1, 0.05, 40, dtype=np.float32)[:, None]
    features = rng.standard_normal((sample_count, feature_count), dtype=np.float32)
    for rows in iterate_chunks(*features.shape):
        features[rows] += factors[rows] @ loadings
    signals = factors[:, -3:] + rng.normal(size=(sample_count, 3))
    responses = [np.eye(4)[np.digitize(signals[:, 0], [-1, 0, 1])], *np.hsplit(signals[:, 1:], 2)]
    responses[1][::10] = np.nan
    tracemalloc.start()
    start = time.process_time()
    basis = fit_component_basis(features)
    regression = TargetRegression(basis, responses, np.arange(sample_count) // 2)
    coordinates = fit_supervised_coordinates(regression, features, [(16, 3)])[16, 3]
    seconds, peak_bytes = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    residuals = np.linalg.lstsq(coordinates.train_coordinates, factors[:, -3:])[1]
    return {
        "simulated samples": sample_count,
        "features": feature_count,
        "matrix GB": features.nbytes / 1e9,
        "further peak GB": peak_bytes / 1e9,
        "CPU seconds": seconds,
        "R² of the factors": 1 - residuals.mean() / sample_count,
    }


def main() -> None:
    parser = harness.create_parser(__doc__)
    parts, models = ["cohorts", "random", "scale"], ["supervised", "unsupervised"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--cohorts", nargs="+", choices=COHORTS, default=list(COHORTS))
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=100, help="sets of random targets")
    parser.add_argument("--random-trials", type=int, default=6)
    parser.add_argument("--shapes", nargs="+", default=["12000x22000", "100000x2000"])
    arguments = parser.parse_args()
    directory = harness.get_results_directory(arguments)
    if "cohorts" in arguments.parts:
        for name in arguments.cohorts:
            compare_on_cohort(name, arguments, directory)
    if "random" in arguments.parts:
        measure_random_targets(arguments, directory)
    if "scale" in arguments.parts:
        shapes = [map(int, shape.split("x")) for shape in arguments.shapes]
        harness.print_table([measure_supervised_fit(*shape) for shape in shapes], 2)


if __name__ == "__main__":
    main()
