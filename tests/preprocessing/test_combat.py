import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tune_tae import UserError
from tune_tae.preprocessing.combat import ComBat, build_label_covariates
from tune_tae.preprocessing.preprocessor import fit_preprocessor

FEATURE_NAMES = [f"g{index}" for index in range(200)]


def adjust_values(values, batch, covariates=None):
    adjusted = values.copy()
    if combat := ComBat.fit(values, batch, covariates):
        combat.adjust_values(adjusted, batch, covariates)
    return adjusted


def simulate_batches(sizes=(40, 30, 30)):
    rng = np.random.default_rng(0)
    codes = np.repeat(range(len(sizes)), sizes)
    noise = rng.normal(size=(len(codes), 200)) * (1 + codes[:, None] / 2)
    values = 5 + noise + 2 * rng.normal(size=(len(sizes), 200))[codes]
    return values.astype(np.float32), np.array([f"b{code}" for code in codes], dtype=object)


@pytest.mark.parametrize("reference", ["no_covariate", "cancer_covariate"])
def test_adjusted_values_match_sva(real_data, reference):
    values, expected = (
        pd.read_csv(real_data / "combat_reference" / f"{name}.tsv", sep="\t", index_col=0).T
        for name in ("input", reference)
    )
    obs = pd.read_csv(real_data / "bladderbatch.samples.tsv", sep="\t", index_col=0, dtype=str)
    obs = obs.loc[values.index]
    covariates = build_label_covariates(obs["cancer"]) if reference == "cancer_covariate" else None
    adjusted = adjust_values(values.to_numpy(np.float32), obs["batch"].to_numpy(), covariates)
    assert np.abs(adjusted - expected.to_numpy()).max() < 1e-4


def test_fit_removes_the_batch_shift_from_new_samples():
    values, batch = simulate_batches()
    adjusted = values[1::2].copy()
    ComBat.fit(values[::2], batch[::2]).adjust_values(adjusted, batch[1::2])
    before, after = (
        pd.DataFrame(matrix).groupby(batch[1::2]).mean().std().mean()
        for matrix in (values[1::2], adjusted)
    )
    assert after < before / 3


@pytest.mark.parametrize("missing_fractions", [(0, 0.4), (0.4, 0), (0.1, 0.7), (0.3, 0.3)])
def test_missing_values_do_not_bias_the_correction(missing_fractions):
    rng = np.random.default_rng(0)
    codes = np.repeat([0, 1], 100)
    raw = (8 + rng.normal(size=(200, 200)) + 2 * codes[:, None]).astype(np.float32)
    is_missing = rng.random(raw.shape) < np.take(missing_fractions, codes)[:, None]
    raw[is_missing] = np.nan
    batch = codes.astype(str).astype(object)
    features = fit_preprocessor(raw, FEATURE_NAMES, batch=batch)[0].transform(raw, batch)
    first, second = (features[(codes == code)[:, None] & ~is_missing] for code in (0, 1))
    assert second.mean() == pytest.approx(first.mean(), abs=0.03)
    assert second.std() == pytest.approx(first.std(), rel=0.03)
    assert features[is_missing].mean() == pytest.approx(first.mean(), abs=0.03)


def test_feature_unobserved_in_one_batch_is_adjusted_in_the_others():
    values, batch = simulate_batches()
    values[batch == "b2", 0] = np.nan
    values[71:, 1] = np.nan
    means = pd.DataFrame(adjust_values(values, batch)).groupby(batch).mean()
    assert np.allclose(means.loc["b0", :1], means.loc["b1", :1], atol=0.2)


def test_covariate_effects_with_missing_values_match_least_squares():
    values, batch = simulate_batches()
    covariates = build_label_covariates(np.arange(100) % 3)
    values[::4, 0] = np.nan
    design = np.hstack([covariates, pd.get_dummies(batch).to_numpy(float)])
    is_observed = ~np.isnan(values[:, 0])
    expected = np.linalg.lstsq(design[is_observed], values[is_observed, 0])[0][:2]
    assert np.allclose(ComBat.fit(values, batch, covariates).covariate_effects[:, 0], expected)


def test_version_1_fits_on_imputed_values():
    values, batch = simulate_batches()
    values[:15, :50] = np.nan
    expected = adjust_values(np.where(np.isnan(values), np.nanmean(values, axis=0), values), batch)
    preprocessor, _ = fit_preprocessor(
        values, FEATURE_NAMES, values="logged", batch=batch, version=1
    )
    assert np.allclose(preprocessor.transform(values, batch), expected, atol=1e-4)


def test_singleton_and_unknown_batches_and_batch_constant_features_are_unchanged():
    values, batch = simulate_batches((20, 20, 1))
    batch[0], values[20:40, 7] = None, 3
    combat, adjusted = ComBat.fit(values, batch), adjust_values(values, batch)
    assert (combat.batches, combat.unadjusted_feature_count) == (["b0", "b1"], 1)
    assert np.array_equal(adjusted[[0, 40]], values[[0, 40]])
    assert np.array_equal(adjusted[:, 7], values[:, 7])
    assert not np.allclose(adjusted[1], values[1])


def test_fit_returns_none_for_one_batch():
    assert ComBat.fit(*simulate_batches((30, 1))) is None


def test_covariate_equal_to_the_batch_is_rejected():
    values, batch = simulate_batches()
    with pytest.raises(UserError, match="confounded"):
        ComBat.fit(values, batch, build_label_covariates(batch == "b0"))


@given(st.lists(st.integers(1, 5), min_size=1, max_size=5), st.integers(1, 6), st.integers(0, 99))
def test_observed_values_stay_finite_on_small_tied_data(sizes, feature_count, seed):
    _, batch = simulate_batches(sizes)
    choices = np.float32([0, 1, 2, np.nan])
    values = np.random.default_rng(seed).choice(choices, (len(batch), feature_count))
    assert np.array_equal(np.isfinite(adjust_values(values, batch)), np.isfinite(values))


def test_corrected_betas_are_clipped_to_the_unit_range():
    values, batch = simulate_batches()
    betas = (1 / (1 + np.exp(2 * (5 - values)))).astype(np.float32)
    assert adjust_values(betas, batch).min() < 0
    corrected = fit_preprocessor(betas, FEATURE_NAMES, batch=batch)[0].transform(betas, batch)
    assert 0 <= corrected.min() < corrected.max() <= 1
    assert not np.allclose(corrected, betas)
