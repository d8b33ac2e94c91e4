"""Transfer of a TCGA-BRCA model to two microarray cohorts, and its out-of-distribution flags."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, r2_score

from analysis.validation.result import validate_model
from benchmarks import harness
from tune_tae import LatentModel
from tune_tae.io import read_dataset

MODEL_OPTIONS = {"unsupervised": [], "supervised": ["--supervised"]}
ARRAY_COHORTS = ["nki_veer", "expo_breast"]
SHARED_GENE_COUNTS = [10_000, 2_000, 600, 100]
TIMED_SAMPLE_COUNTS = [1_000, 10_000]


def read_cohort(matrix_path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    sheet_path = matrix_path.with_name(f"{matrix_path.name.split('.')[0]}.samples.tsv")
    dataset = read_dataset(matrix_path, sheet_path)
    return pd.DataFrame(dataset.X, dataset.sample_ids, dataset.feature_names), dataset.obs


def score_array_cohort(run_path: Path, matrix: pd.DataFrame, obs: pd.DataFrame) -> dict:
    validation = validate_model(run_path, matrix, obs[["er"]], align="standardize")
    result = validation.target_results.set_index("metric").loc["balanced_accuracy"]
    table = validation.embedding.table
    is_positive = obs["er"] == "positive"
    positives_alone = validation.model.embed(matrix[is_positive], align="standardize").table
    return {
        "ER balanced accuracy": result["value"],
        "low": result["low"],
        "high": result["high"],
        "flagged": table["out_of_distribution"].mean(),
        "ER+ recall": np.mean(table.loc[is_positive, "prediction"] == "positive"),
        "ER+ recall, ER+ cohort": np.mean(positives_alone["prediction"] == "positive"),
    }


def compute_flag_rates(model: LatentModel, matrix: pd.DataFrame) -> dict:
    genes = model.preprocessor.selected_features
    hidden = np.random.default_rng(0).choice(genes, len(genes) // 10, replace=False)
    variants = {"all genes": matrix, "a tenth removed": matrix.drop(columns=hidden)}
    return {
        name: model.embed(variant).table["out_of_distribution"].mean()
        for name, variant in variants.items()
    }


def compare_imputations(
    model: LatentModel, matrix: pd.DataFrame, er: pd.Series, count: int
) -> dict:
    """Hide all but `count` random genes of held-out samples, and estimate or mean-fill them."""
    preprocessor, names, is_labeled = model.preprocessor, model.dimension_names, er.notna()
    shared = matrix.sample(count, axis="columns", random_state=0)
    raw = shared.reindex(columns=preprocessor.input_features).to_numpy()
    tables = {
        "estimated": model.embed(shared, max_missing=1, min_signal=0, check_scale=False).table,
        "mean fill": model.tabulate_latent(model.encode(preprocessor.transform(raw)), matrix.index),
    }
    expected, row = model.embed(matrix).table[names], {}
    for name, table in tables.items():
        row[f"latent R², {name}"] = r2_score(
            expected, table[names], multioutput="variance_weighted"
        )
        row[f"ER, {name}"] = balanced_accuracy_score(
            er[is_labeled], table["prediction"][is_labeled]
        )
    return row


def time_embedding(model: LatentModel, matrix: pd.DataFrame, count: int) -> dict:
    repeated = matrix.sample(count, replace=True, random_state=0)
    repeated.index = [f"sample{index}" for index in range(count)]
    start = time.process_time()
    model.embed(repeated)
    return {"samples": count, "CPU seconds": time.process_time() - start}


def main() -> None:
    parser = harness.create_parser(__doc__)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--models", nargs="+", choices=MODEL_OPTIONS, default=list(MODEL_OPTIONS))
    parser.add_argument("--timed-sample-counts", nargs="*", type=int, default=TIMED_SAMPLE_COUNTS)
    arguments = parser.parse_args()
    directory = harness.get_results_directory(arguments)
    brca_path, sheet_path = harness.get_cohort_files("brca", arguments.data_dir)
    brca, brca_obs = read_cohort(brca_path)
    luad, _ = read_cohort(harness.get_cohort_files("luad", arguments.data_dir)[0])
    arrays = {name: read_cohort(arguments.data_dir / f"{name}.parquet") for name in ARRAY_COHORTS}
    options = ["--data", brca_path, "--samples", sheet_path, "--label", "er", "--target", "subtype"]
    options += ["--set", "latent_dim=16", "--trials", arguments.trials]
    for name in arguments.models:
        run = harness.ensure_search(directory / f"transfer-{name}", *options, *MODEL_OPTIONS[name])
        model = run.model
        parts = pd.read_csv(run.path / "split.tsv", sep="\t", index_col=0)["part"]
        test = brca.loc[parts.index[parts == "test"]]
        er = brca_obs.loc[test.index, "er"]
        print(f"{name}: {model}")
        sections = [
            {cohort: score_array_cohort(run.path, *data) for cohort, data in arrays.items()},
            {"BRCA test": compute_flag_rates(model, test), "LUAD": compute_flag_rates(model, luad)},
            {f"{n:,} genes": compare_imputations(model, test, er, n) for n in SHARED_GENE_COUNTS},
        ]
        for section in sections:
            harness.print_table(pd.DataFrame(section).T)
    if arguments.timed_sample_counts:
        harness.print_table([time_embedding(model, brca, n) for n in arguments.timed_sample_counts])


if __name__ == "__main__":
    main()
