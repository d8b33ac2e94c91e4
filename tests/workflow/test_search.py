import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

from tests.support import SMALL, create_small_cohort
from tune_tae import load_model
from tune_tae.core.options import SearchOptions
from tune_tae.reporting.retrain_command import build_retrain_command
from tune_tae.runs import ranking
from tune_tae.runs.records import TrialRecord

MATRIX, SHEET = create_small_cohort()


def load_partitions(result):
    return pd.read_csv(result.path / "split.tsv", sep="\t", index_col=0)["part"]


def create_record(number, score, seed=0, degenerate="", status="finished"):
    history = [{"epoch": 10, "score": score, "degenerate": degenerate}]
    return TrialRecord(number, {}, seed, 10, seed > 0, status, history, 10)


def test_selection_uses_mean_score_across_seeds():
    scores = {0: [0.9, 0.5, 0.5], 1: [0.7, 0.8, 0.7]}
    trials = [
        create_record(n, s, seed) for n, each in scores.items() for seed, s in enumerate(each)
    ]
    chosen = ranking.select_best_replicates(trials, SearchOptions())[0]
    assert (chosen.number, chosen.seed) == (1, 1)


def test_degenerate_trials_rank_last_and_collapsed_trial_is_never_selected():
    trials = [
        create_record(0, 2.0, status="failed"),
        create_record(1, 1.5, degenerate="latent collapsed"),
        create_record(2, 1.0, degenerate="probe predicts one class"),
        create_record(3, 0.1),
    ]
    assert [trial.number for trial in ranking.rank_trials(trials, "score")] == [3, 2, 1, 0]
    assert ranking.select_best_replicates(trials[:3], SearchOptions())[0].number == 2
    assert ranking.select_best_replicates(trials[:2], SearchOptions()) == []


def test_results_list_each_baseline_and_pca_matches_scikit_learn(finished_run):
    results = finished_run.test_results
    assert [*results.index] == ["chosen", "pca", "pls", "all_features", "majority", "batch_only"]
    assert results.loc["majority", "balanced_accuracy"] == 0.5
    assert results.loc["chosen", "neighbor_recall_seed_sd"] > 0
    assert results.loc["all_features", "recall[up]"] == 1
    assert results.loc["all_features", "recall[up]_low"] < 0.85
    parts = load_partitions(finished_run)[MATRIX.index]
    features = finished_run.model.preprocessor.transform(MATRIX.to_numpy(), SHEET["lab"].to_numpy())
    pca, test = PCA(4, svd_solver="full").fit(features[parts == "train"]), features[parts == "test"]
    error = np.square(pca.inverse_transform(pca.transform(test)) - test).sum()
    expected = 1 - error / np.square(test - pca.mean_).sum()
    assert results.loc["pca", "reconstruction_r2"] == pytest.approx(expected, abs=1e-5)


def test_score_is_balanced_accuracy_plus_differences_from_pca(finished_run):
    table, pca = finished_run.table, finished_run.run.manifest.pca_metrics["4"]
    leads = sum(table[name] - pca[name] for name in ("neighbor_recall", "reconstruction_r2"))
    assert np.allclose(table["score"], table["balanced_accuracy"] + leads)


def test_retrain_command_reproduces_the_selected_weights(
    finished_run, search, cli, tmp_path, files, monkeypatch
):
    monkeypatch.chdir(files[0].parent)
    words = shlex.split(build_retrain_command(finished_run.run))[3:]
    assert cli("search", *words, "--results", tmp_path, "--name", "again")[0] == 0
    again, chosen = load_model(tmp_path / "again"), finished_run.model
    assert all(np.array_equal(again.weights[name], array) for name, array in chosen.weights.items())


def test_best_trial_is_saved_without_a_test_set(search):
    result = search(test_fraction=0)
    assert result.test_results is None
    assert len(result.run.load_trials()) == 3
    assert result.model.origin["trial"] == result.table["trial"][0]
    assert load_partitions(result).value_counts(normalize=True)["train"] == pytest.approx(
        0.8, abs=0.02
    )


def test_study_protocol_caveat_is_in_every_output(search, cli, files, tmp_path):
    result = search(protocol="study", batch="site", space="mse", trials=None, epochs=30)
    assert result.table["plain_accuracy"].is_monotonic_decreasing
    assert result.table["accuracy"].equals(result.table["plain_accuracy"])
    for trial in result.run.load_trials():
        assert trial.best_metrics["total_loss"] == min(
            report["total_loss"] for report in trial.history
        )
    outputs = [cli("summarize", result.path, "--format", f)[1] for f in ("table", "csv", "json")]
    embedding = cli(
        "embed", result.path, "--data", files[0], "--samples", files[1], "--out", tmp_path / "z.tsv"
    )[2]
    for output in [*outputs, embedding, result.run.report_path.read_text(encoding="utf-8")]:
        assert "labels reached the validation set" in output
    assert "applies ComBat without the label" in embedding


@pytest.mark.parametrize("label", [None, "subtype"])
def test_unlabeled_and_partly_labeled_runs_can_embed(search, label):
    result = search(label=label)
    assert result.table["balanced_accuracy"].isna().all() == (label is None)
    assert ("prediction" in result.model.embed(MATRIX).table) == (label is not None)
    assert len(load_partitions(result)) == 150


@pytest.mark.parametrize(
    "options",
    [
        {"components": 0},
        {"space": "full", "trials": 9, "set": {"latent_dim": 4, "widths": ["8", "16"]}},
        {"space": "vae", "set": {"latent_dim": 8}, "epochs": 60},
        {"objective": "reconstruction_loss"},
        {"split": "lab=lab1"},
    ],
    ids=lambda options: next(iter(options.items())).__repr__(),
)
def test_saved_model_reproduces_the_latent_table(search, options):
    result = search(**options)
    own = pd.read_csv(result.path / "latent.tsv", sep="\t", index_col=0).sort_index()
    assert own.pop("part").equals(load_partitions(result).sort_index())
    pd.testing.assert_frame_equal(
        result.model.embed(MATRIX).table[own.columns], own, atol=1e-4, check_dtype=False
    )
    assert result.test_results["reconstruction_r2"]["chosen"] > 0.02


def test_small_cohort_skips_large_dimensions_and_reports_uncertainty(search):
    overrides = SMALL | {"latent_dim": [4, 64]}
    result = search(data=MATRIX.iloc[:30, :50], samples=SHEET, set=overrides, batch="lab")
    assert set(result.table["latent_dim"]) == {4}
    assert any("Skipped latent dimension 64" in note for note in result.run.manifest.notes)
    assert "The ranking is uncertain" in result.verdict
    assert "too few subjects to compare" in result.verdict


@pytest.mark.parametrize(
    ("name", "label", "min_accuracy"),
    [("ov_consensus_71genes", "subtype", 0.75), ("tcga_luad", "tissue", 0.95)],
)
def test_real_cohort_outperforms_pca_in_neighbor_recall(
    search, real_data, name, label, min_accuracy
):
    data = {"data": real_data / f"{name}.parquet", "samples": real_data / f"{name}.samples.tsv"}
    result = search(**data, label=label, space="full", set={"latent_dim": 16}, trials=1, confirm=0)
    assert result.test_results["balanced_accuracy"]["chosen"] > min_accuracy
    assert result.test_results["neighbor_recall_vs_pca"]["chosen"] > 0
