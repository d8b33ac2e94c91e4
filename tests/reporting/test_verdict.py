from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tune_tae.reporting.verdict import build_verdict, describe_target
from tune_tae.runs.records import TrialRecord


def create_target_results(subject_count=30, low=0.7):
    chosen = {"value": 0.8, "low": low, "high": 0.9}
    differences = {"pca": (0.05, 0.15), "pls": (-0.02, 0.02), "all_features": (-0.2, -0.1)}
    rows = [{"method": "chosen"} | chosen] + [
        {"method": method, "value": 0.8 - np.mean(ends)}
        | dict(zip(["difference_low", "difference_high"], ends, strict=True))
        for method, ends in differences.items()
    ]
    return pd.DataFrame(rows).assign(
        target="er",
        metric="balanced_accuracy",
        chance=0.5,
        sample_count=40,
        subject_count=subject_count,
    )


def create_verdict(
    target_results, *, test_count=100, folds=1, options=None, ranking=(100, []), batch_only=None
):
    chosen, pca = {"sample_count": 100, "subject_count": 100}, {}
    differences = {"neighbor_recall": 0.05, "distance_correlation": 0, "reconstruction_r2": -0.05}
    for metric, difference in differences.items():
        pca[metric], key = 0.5, f"{metric}_vs_pca"
        chosen |= {metric: 0.5 + difference, key: difference}
        chosen |= {f"{key}_low": difference - 0.01, f"{key}_high": difference + 0.01}
    manifest = SimpleNamespace(
        preprocessing={"samples": {"test": test_count}, "folds": folds, "batch": None},
        options=options or {},
        batch_effects={},
        test_evaluation_count=1,
    )
    trial = TrialRecord(0, {"latent_dim": 16, "supervised_dims": 4}, seed=0, epochs=10)
    trial.history, trial.best_epoch = [{"epoch": 10, "degenerate": ""}], 10
    test_results = pd.DataFrame([chosen, pca], index=["chosen", "pca"])
    if batch_only:
        manifest.preprocessing |= {"batch": "site", "targets": [{"name": "age"}]}
        test_results = pd.concat([test_results, pd.DataFrame(batch_only, index=["batch_only"])])
    return build_verdict(manifest, trial, test_results, target_results, *ranking)


def test_verdict_gives_targets_with_labeled_counts_before_geometry():
    target, geometry = create_verdict(create_target_results())
    assert target.startswith("On 40 test samples of 30 subjects, the chosen model predicts er")
    assert "better than PCA (0.700)" in target
    assert "worse than all features (0.950)" in target
    assert "PLS (0.800) is as good" in target
    assert geometry.startswith("On 100 test samples, the chosen model is better than PCA of 16")
    assert "not distinguishable from PCA on distance correlation" in geometry
    assert "worse than PCA on reconstruction R²" in geometry


def test_few_labeled_subjects_allow_no_claim_however_many_are_unlabeled():
    target, geometry = create_verdict(create_target_results(subject_count=7))
    assert "too few to compare" in target
    assert not any(claim in target for claim in ("better than", "worse than", "as good"))
    assert "better than PCA" in geometry


@pytest.mark.parametrize("low", [0.5, np.nan])
def test_interval_including_chance_level_is_not_reported_as_predictive(low):
    sentence = describe_target(create_target_results(low=low), "test")
    assert "not significantly better than chance at er" in sentence
    assert "nan" not in sentence


def test_verdict_reports_cross_validation_and_supervision():
    geometry, design = create_verdict(None, test_count=0, folds=5, options={"supervised": True})
    assert "100 out-of-fold samples" in geometry
    assert "5-fold cross-validation, and are corrected for the selection" in design
    assert "4 of the chosen model's 16 dimensions" in design


@pytest.mark.parametrize(
    ("objective", "is_corrected"),
    [("neighbor_recall,total_loss", True), ("total_loss", False), ("plain_accuracy", False)],
)
def test_correction_is_claimed_only_for_a_resampled_objective(objective, is_corrected):
    design = create_verdict(None, test_count=0, folds=5, options={"objective": objective})[-1]
    assert ("are corrected" in design) == is_corrected
    assert ("are optimistic" in design) != is_corrected


def test_batch_baseline_uses_the_metric_of_the_first_target():
    sentence = create_verdict(None, batch_only={"balanced_accuracy": np.nan, "r2": 0.25})[-1]
    assert sentence == "The batch (site) alone predicts age with R² 0.250."


def test_small_validation_class_makes_the_ranking_uncertain():
    sentence = create_verdict(None, ranking=(50, [46, 4]))[-1]
    assert "50 validation subjects, 4 of them in the smallest class" in sentence
