from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.inference.cohorts import simulate_cohort
from tune_tae.inference.calibration import fit_factor_model
from tune_tae.inference.membership import SampleIndex

TRAINING, HELD_OUT, NEW = (
    simulate_cohort(count, seed)[0].to_numpy() for count, seed in [(120, 1), (200, 2), (600, 3)]
)


@pytest.fixture(scope="module")
def factor_model():
    return fit_factor_model(TRAINING)


def mask_values(values, fraction, shape=None):
    is_hidden = np.random.default_rng(0).random(shape or values.shape) < fraction
    return np.where(is_hidden, np.nan, values)


@pytest.mark.parametrize("fraction", [0, 0.2, 0.8])
def test_posterior_matches_the_conditional_normal_distribution(factor_model, fraction):
    features = mask_values(NEW[:3], fraction)
    features[:, :20] = np.nan
    posterior = factor_model.infer_posterior(features, 4)
    imputed = features.copy()
    factor_model.impute_features(imputed, posterior.scores)
    loadings, noise = factor_model.loadings.astype(float), 1 / factor_model._noise_precision
    covariance = loadings @ loadings.T + np.diag(noise)
    for row, values in enumerate(features - factor_model.mean):
        is_observed = ~np.isnan(values)
        weights = np.linalg.solve(covariance[is_observed][:, is_observed], values[is_observed])
        expected = factor_model.mean + covariance[:, is_observed] @ weights
        expected_error = values[is_observed] @ weights
        expected_error /= (factor_model.noise_variance / noise)[is_observed].sum()
        np.testing.assert_allclose(imputed[row], expected, atol=1e-3)
        assert posterior.errors[row] == pytest.approx(expected_error, rel=1e-3)


@pytest.mark.parametrize("hidden_fraction", [0.5, 0.9, 0.97])
def test_signal_fraction_matches_the_recovered_variance(factor_model, hidden_fraction):
    features = mask_values(NEW, hidden_fraction, (300,))
    posterior = factor_model.infer_posterior(features, 6)
    factor_model.impute_features(features, posterior.scores)
    axes = factor_model.loadings[:, :6] / np.linalg.norm(factor_model.loadings[:, :6], axis=0)
    r2 = 1 - np.square((features - NEW) @ axes).sum() / np.square((NEW - NEW.mean(0)) @ axes).sum()
    assert posterior.signal_fractions[0] == pytest.approx(r2, abs=0.06)


@pytest.mark.parametrize("held_out", [None, HELD_OUT[:30], HELD_OUT], ids=["none", "few", "many"])
@pytest.mark.parametrize("hidden_fraction", [0, 0.1, 0.8])
def test_flags_are_calibrated_with_absent_features(held_out, hidden_fraction):
    model = fit_factor_model(TRAINING, held_out_features=held_out)
    other = simulate_cohort(100, 4, program_seed=1)[0].to_numpy()
    same_rate, other_rate = (
        model.flag_outliers(model.infer_posterior(mask_values(x, hidden_fraction, (300,)))).mean()
        for x in (NEW, other)
    )
    assert same_rate <= 0.06
    assert other_rate >= 0.95


def test_cross_validation_keeps_replicates_in_one_fold():
    replicates = np.repeat(TRAINING[:30], 4, axis=0)
    replicates += np.random.default_rng(0).normal(0, 0.05, replicates.shape).astype(np.float32)
    grouped, ungrouped = (
        fit_factor_model(replicates, groups) for groups in (np.repeat(range(30), 4), None)
    )
    assert grouped.flag_outliers(grouped.infer_posterior(NEW)).mean() < 0.06
    assert np.median(ungrouped.infer_posterior(NEW).errors) > 3


def test_imputed_training_values_do_not_lower_the_threshold():
    incomplete = mask_values(TRAINING, 0.3)
    means = np.nanmean(incomplete, axis=0)
    model = fit_factor_model(np.where(np.isnan(incomplete), means, TRAINING), fill_values=means)
    assert model.flag_outliers(model.infer_posterior(NEW)).mean() < 0.06


def test_adapted_noise_discounts_uninformative_features(factor_model):
    features = NEW.copy()
    features[:, :100] = np.random.default_rng(0).permuted(NEW[:, :100], axis=0)
    expected = factor_model.infer_posterior(NEW).scores[:, :6]
    scores = factor_model.infer_posterior(features).scores
    adapted = factor_model.adapt_noise_variance(features, scores).infer_posterior(features).scores
    assert (
        np.square(adapted[:, :6] - expected).sum() < np.square(scores[:, :6] - expected).sum() / 2
    )


@given(st.integers(2, 9), st.integers(1, 7), st.integers(0, 99))
def test_small_tied_data_gives_finite_results(sample_count, feature_count, seed):
    features = np.random.default_rng(seed).integers(0, 3, (sample_count, feature_count))
    features[:2, 0] = 0, 1
    features = features.astype(np.float32)
    model = fit_factor_model(features, groups=np.arange(sample_count) // 2)
    posterior = model.infer_posterior(mask_values(features, 0.3), 2)
    assert all(np.isfinite(array).all() for array in (*posterior, model.error_thresholds))


def test_sample_index_matches_values_and_not_bare_ids(factor_model):
    ids = [f"S{index}" for index in range(120)]
    index = SampleIndex.from_samples(ids, factor_model.infer_posterior(TRAINING).scores)
    copies = factor_model.infer_posterior(TRAINING.round(1)).scores
    others = factor_model.infer_posterior(NEW[:120]).scores
    assert index.match_samples(range(120), copies).is_known.all()
    assert not index.match_samples(ids, others).is_known.any()
    assert index.match_samples(ids, others).has_known_id.all()
    assert not replace(index, salt="other").match_samples(ids, others).has_known_id.any()
