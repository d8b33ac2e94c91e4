import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines.utils import concordance_index
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn import metrics

from tune_tae.evaluation.class_metrics import compute_class_metrics
from tune_tae.evaluation.concordance import compute_c_index
from tune_tae.evaluation.geometry import GeometryEvaluator
from tune_tae.evaluation.targets import RegressionTarget

AGE = RegressionTarget("age", ["age"])


@given(st.integers(0, 999), st.integers(2, 4))
def test_class_metrics_match_scikit_learn(seed, class_count):
    rng = np.random.default_rng(seed)
    codes = np.where(np.arange(45) < 40, np.arange(45) % class_count, -1)
    weights = rng.integers(1, 4, 45).astype(float)
    scores = rng.integers(1, 5, (45, class_count)).astype(float)
    probabilities = scores / scores.sum(axis=1, keepdims=True)
    pair = codes[:40], probabilities[:40].argmax(axis=1)
    weighted = {"sample_weight": weights[:40]}
    averaged = weighted | {"average": "binary" if class_count == 2 else "macro", "zero_division": 0}
    ranked = probabilities[:40, 1] if class_count == 2 else probabilities[:40]
    expected = {
        "balanced_accuracy": metrics.balanced_accuracy_score(*pair, **weighted),
        "accuracy": metrics.accuracy_score(*pair, **weighted),
        "auc": metrics.roc_auc_score(codes[:40], ranked, multi_class="ovr", **weighted),
        "f1": metrics.f1_score(*pair, **averaged),
        "precision": metrics.precision_score(*pair, **averaged),
        "recall": metrics.recall_score(*pair, **averaged),
        "mcc": metrics.matthews_corrcoef(*pair, **weighted),
    }
    actual = compute_class_metrics(codes, probabilities, weights[None])
    assert {name: values[0] for name, values in actual.items()} == pytest.approx(expected)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_regression_metrics_match_scikit_learn(offset):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(30, 1)) + offset
    predictions, weights = y + rng.normal(size=(30, 1)) / 2, rng.integers(0, 3, 30).astype(float)
    pair, weighted = (y[5:], predictions[5:]), {"sample_weight": weights[5:]}
    expected = {
        "r2": metrics.r2_score(*pair, **weighted),
        "rmse": metrics.root_mean_squared_error(*pair, **weighted),
        "mae": metrics.mean_absolute_error(*pair, **weighted),
    }
    y[:5] = np.nan
    actual = AGE.compute_metrics(y, predictions, weights[None])
    assert {name: values[0] for name, values in actual.items()} == pytest.approx(expected)


def test_cross_validated_r2_of_the_training_mean_is_zero():
    y, fold_ids = np.random.default_rng(0).normal(size=(30, 1)), np.arange(30) % 5
    y[:3] = np.nan
    predictions = np.array([[np.nanmean(y[fold_ids != fold_id])] for fold_id in fold_ids])
    r2 = AGE.compute_primary_metric(y, predictions, np.ones((1, 30)), fold_ids)
    assert r2 == pytest.approx(0)


@given(st.integers(0, 999), st.sampled_from([30, 900]), st.sampled_from([2, 20, 10**6]))
def test_weighted_c_index_matches_lifelines_with_ties(seed, sample_count, level_count):
    rng = np.random.default_rng(seed)
    times, risks = rng.integers(0, level_count, (2, sample_count)).astype(float)
    events, weights = rng.integers(0, 2, sample_count), rng.integers(0, 3, sample_count)
    repeated = np.repeat(np.arange(sample_count), weights)
    expected = concordance_index(times[repeated], -risks[repeated], events[repeated])
    assert compute_c_index(times, events, risks, weights[None] * 1.0) == pytest.approx(expected)


def test_c_index_pools_pairs_within_folds_only():
    times = np.array([1, 2, 3, 4, 5, np.nan])
    risks = np.array([3, 2, 1, 100, 200, 0.0])
    fold_ids = np.array([0, 0, 0, 1, 1, 1])
    # Three concordant pairs in the first fold, and one discordant pair in the second.
    assert compute_c_index(times, np.ones(6), risks, np.ones((1, 6)), fold_ids) == [0.75]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "pearson"])
def test_neighbor_recall_and_distance_correlation_match_scipy(metric):
    features = np.random.default_rng(0).normal(size=(130, 12)).astype(np.float32)
    latent = features[:, :6] + 1
    in_features = cdist(features[100:], features[:100])
    in_latent = cdist(latent[100:], latent[:100], metric.replace("pearson", "correlation"))
    pairs = list(zip(in_features, in_latent, strict=True))
    evaluator = GeometryEvaluator.from_features(features[:100], features[100:])
    results = evaluator.evaluate_latent(latent[:100], latent[100:], metric)
    recalls = [len({*a.argsort()[:10]} & {*b.argsort()[:10]}) / 10 for a, b in pairs]
    assert results.neighbor_recall.tolist() == recalls
    correlations = [stats.spearmanr(a, b).statistic for a, b in pairs]
    np.testing.assert_allclose(results.distance_correlation, correlations, atol=1e-4)


def test_distance_correlation_averages_ties_and_is_zero_for_a_constant_latent():
    features = np.random.default_rng(0).normal(size=(70, 3)).astype(np.float32)
    latent = np.sign(features[:, :1])
    evaluator = GeometryEvaluator.from_features(features[:64], features[64:])
    distances = cdist(features[64:], features[:64]), cdist(latent[64:], latent[:64])
    expected = [stats.spearmanr(a, b).statistic for a, b in zip(*distances, strict=True)]
    results = evaluator.evaluate_latent(latent[:64], latent[64:])
    np.testing.assert_allclose(results.distance_correlation, expected, atol=1e-5)
    assert not evaluator.evaluate_latent(0 * latent[:64], latent[64:]).distance_correlation.any()


def test_large_sets_are_subsampled_without_bias():
    features = np.random.default_rng(0).normal(size=(2100, 8)).astype(np.float32)
    training, held_out = features[:1000], features[1000:]
    evaluator = GeometryEvaluator.from_features(training, held_out)
    results = evaluator.evaluate_latent(training[:, :4], held_out[:, :4])
    index = np.flatnonzero(~np.isnan(results.distance_correlation))
    assert len(index) == 1000
    distances = (cdist(held_out[index[:100], :d], training[:, :d]) for d in (4, 8))
    expected = np.mean([stats.spearmanr(a, b).statistic for a, b in zip(*distances, strict=True)])
    assert results.distance_correlation[index[:100]].mean() == pytest.approx(expected, abs=0.03)
