import shutil

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from tests.support import SMALL, create_small_cohort
from tune_tae import open_run, run_search
from tune_tae.runs.held_out import load_held_out_results
from tune_tae.training.trainer import Trainer

MATRIX, SHEET = create_small_cohort(90, 120)
RNG = np.random.default_rng(0)
SIGNAL = np.log1p(MATRIX.iloc[:, :5]).mean(axis=1)
SHEET = SHEET.assign(
    Age=50 + 3 * SIGNAL + RNG.normal(size=90),
    days=RNG.exponential(1000 * np.exp(-SIGNAL + SIGNAL.mean())).round(),
    status=np.where(RNG.random(90) < 0.8, "Dead", "Alive"),
    coin=RNG.choice(["heads", "tails"], 90),
)
SHEET.loc[SHEET.index[:7], "Age"] = np.nan
OPTIONS = {
    "data": MATRIX,
    "samples": SHEET,
    "label": "kind",
    "target": ["Age", "coin"],
    "survival": ("days", "status"),
    "space": "mse",
    "set": SMALL | {"metric": ["euclidean", "cosine"], "pca_skip": True},
    "values": "linear",
    "epochs": 20,
    "device": "cpu",
    "verbose": False,
}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return run_search(**OPTIONS, results=tmp_path_factory.mktemp("runs"), name="folds")


def read_split(result):
    return pd.read_csv(result.path / "split.tsv", sep="\t", index_col=0)


def test_small_cohort_defaults_to_grouped_folds_without_a_test_set(result):
    split = read_split(result)
    assert list(split.columns) == ["part", "fold"]
    assert (set(split["part"]), set(split["fold"])) == ({"train"}, {1, 2, 3, 4, 5})
    assert split["fold"].groupby(SHEET["patient"]).nunique().max() == 1
    assert (result.run.options.folds, result.run.options.test_fraction) == (5, 0)


def test_target_results_compare_each_target_with_each_baseline(result):
    table = result.target_results.set_index(["target", "metric", "method"]).sort_index()
    primary = {"kind": "balanced_accuracy", "Age": "r2", "status": "c_index"}
    for (target, metric), minimum in zip(primary.items(), (0.9, 0.7, 0.7), strict=True):
        rows = table.loc[(target, metric)]
        assert set(rows.index) == {"chosen", "pca", "pls", "all_features"}
        assert (rows["value"] > minimum).all()
        assert (rows["low"] <= rows["value"]).all()
        assert (rows["value"] <= rows["high"]).all()
    assert table.loc[("Age", "r2", "chosen"), "sample_count"] == 83
    assert table.loc[("coin", "balanced_accuracy", "chosen"), "low"] < 0.5


def test_one_unpredictable_target_is_flagged_without_flagging_the_trial(result):
    metrics = result.run.load_trials()[0].best_metrics
    assert metrics["coin/degenerate"]
    assert metrics["degenerate"] == metrics["Age/degenerate"] == ""


def test_score_is_the_mean_over_targets_plus_differences_from_pca(result):
    metrics, pca = result.run.load_trials()[0].best_metrics, result.run.manifest.pca_metrics["4"]
    keys = ["balanced_accuracy", "Age/r2", "coin/balanced_accuracy", "status/c_index"]
    geometry = sum(metrics[name] - pca[name] for name in ("neighbor_recall", "reconstruction_r2"))
    assert metrics["score"] == pytest.approx(np.mean([metrics[key] for key in keys]) + geometry)


def test_ranking_uses_the_pooled_out_of_fold_predictions(result):
    sample_ids, samples, results = load_held_out_results(result.run)
    assert sorted(sample_ids) == sorted(MATRIX.index)
    assert (samples.fold_ids + 1).tolist() == read_split(result)["fold"][sample_ids].tolist()
    predicted = np.array(samples.targets[2].classes)[results.predictions["coin"].argmax(axis=1)]
    expected = balanced_accuracy_score(SHEET["coin"][sample_ids], predicted)
    assert result.table["coin/balanced_accuracy"][0] == pytest.approx(expected)


def test_saved_model_is_refitted_on_all_folds_and_predicts_each_target(result):
    model = result.model
    assert model.preprocessor.feature_means == pytest.approx(np.log1p(MATRIX).mean(), abs=1e-4)
    table = model.embed(MATRIX).table
    assert {"prediction", "Age_prediction", "coin_probability_heads", "status_risk"} <= {*table}


def test_interrupted_folds_resume_to_the_same_results(result, monkeypatch, tmp_path):
    train_until_epoch = Trainer.train_until_epoch

    def interrupt_second_report(trainer, epoch):
        if epoch == 20:
            raise KeyboardInterrupt
        return train_until_epoch(trainer, epoch)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "train_until_epoch", interrupt_second_report)
        with pytest.raises(KeyboardInterrupt):
            run_search(**OPTIONS, results=tmp_path, name="folds")
    resumed = run_search(**OPTIONS, results=tmp_path, name="folds", resume=True)
    pd.testing.assert_frame_equal(resumed.table, result.table)
    pd.testing.assert_frame_equal(resumed.target_results, result.target_results)


def test_export_refits_a_cross_validated_trial(result, tmp_path):
    other_trial = result.table["trial"][1]
    copy = open_run(shutil.copytree(result.path, tmp_path / "copy"))
    model = copy.export(other_trial, data=MATRIX, samples=SHEET)
    assert model.origin["trial"] == other_trial
    assert joblib.hash(model.preprocessor.feature_means) == joblib.hash(
        result.model.preprocessor.feature_means
    )
    assert model.hyperparameters["metric"] != result.model.hyperparameters["metric"]


def test_export_reuses_the_inputs_of_a_search_in_memory(result):
    other_trial = result.table["trial"][1]
    assert result.export(other_trial).origin["trial"] == other_trial


def test_test_set_with_folds_is_unused_until_refit(tmp_path):
    options = OPTIONS | {"folds": 3, "test_fraction": 0.25, "trials": 1, "epochs": 2}
    options |= {"survival": None, "target": "Age", "objective": "Age/R2"}
    result = run_search(**options, results=tmp_path)
    is_test = read_split(result)["part"][MATRIX.index] == "test"
    assert read_split(result)["fold"][MATRIX.index].isna().equals(is_test)
    assert result.test_results.loc["chosen", "sample_count"] == is_test.sum()
    expected_means = np.log1p(MATRIX[~is_test]).mean()
    assert result.model.preprocessor.feature_means == pytest.approx(expected_means, abs=1e-4)
    refitted = result.export(refit=True, data=MATRIX, samples=SHEET)
    assert refitted.preprocessor.feature_means == pytest.approx(np.log1p(MATRIX).mean(), abs=1e-4)
    assert "no held-out figure" in " ".join(refitted.caveats)


def test_verdict_states_the_cost_of_batch_correction_under_folds(tmp_path):
    options = OPTIONS | {"survival": None, "target": None, "trials": 1, "epochs": 1, "folds": 3}
    result = run_search(**options, batch="lab", results=tmp_path)
    uncorrected = run_search(**options, results=tmp_path).test_results["balanced_accuracy"]["pca"]
    assert f"PCA's probe from {uncorrected:.3f} to" in result.verdict
