import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, NelsonAalenFitter
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tune_tae.evaluation.cox import compute_martingale_residuals, fit_cox_probe
from tune_tae.evaluation.linear_probes import fit_ridge_probe
from tune_tae.evaluation.targets import ClassificationTarget, RegressionTarget, SurvivalTarget

AGE = RegressionTarget("age", ["age"])
SURVIVAL = SurvivalTarget("OS", ["time", "OS"])


def simulate_survival(sample_count, *, tied, seed=0):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(sample_count, 4)) * [1, 2, 3, 4] + 5
    times = rng.exponential(5 * np.exp(-(Z - 5) @ [0.8, -0.3, 0, 0]))
    return Z, np.floor(times) if tied else times, rng.random(sample_count) < 0.7


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("plain", [False, True])
def test_class_probe_matches_scikit_learn_and_skips_missing_values(class_count, plain):
    rng = np.random.default_rng(0)
    codes = rng.integers(-1, class_count, 120)
    Z = rng.normal(size=(120, 5)) * [1, 2, 3, 4, 5] + codes[:, None]
    balanced = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    reference = LogisticRegression(max_iter=1000) if plain else balanced
    expected = reference.fit(Z[codes >= 0], codes[codes >= 0]).predict_proba(Z)
    target = ClassificationTarget("x", ["x"], list("abc")[:class_count])
    probe = target.fit_probe(Z, np.where(codes < 0, np.nan, codes)[:, None], plain=plain)
    np.testing.assert_allclose(target.predict(probe, Z), expected, atol=1e-7)


def test_plain_probe_can_exceed_100_iterations():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 3, 200)
    Z = (rng.normal(size=(200, 10)) + rng.normal(size=(3, 10))[codes] / 2) * np.logspace(
        -1, 1.5, 10
    )
    reference = LogisticRegression(max_iter=1000).fit(Z, codes)
    assert reference.n_iter_[0] > 200
    target = ClassificationTarget("x", ["x"], list("abc"))
    probe = target.fit_probe(Z, codes[:, None].astype(float), plain=True)
    np.testing.assert_allclose(target.predict(probe, Z), reference.predict_proba(Z), atol=3e-3)


def test_class_absent_from_training_gets_probability_zero():
    codes = np.arange(40) % 2 * 2
    Z = np.random.default_rng(0).normal(size=(40, 2)) + 5 * codes[:, None]
    target = ClassificationTarget("x", ["x"], list("abc"))
    probabilities = target.predict(target.fit_probe(Z, codes[:, None].astype(float)), Z)
    assert not probabilities[:, 1].any()
    assert np.array_equal(probabilities.argmax(axis=1), codes)


def test_ridge_probe_matches_scikit_learn():
    Z, response, _ = simulate_survival(50, tied=False)
    expected = make_pipeline(StandardScaler(), Ridge(alpha=7)).fit(Z, response).predict(Z)
    np.testing.assert_allclose(AGE.predict(fit_ridge_probe(Z, response, 7), Z)[:, 0], expected)


@pytest.mark.parametrize("signal_scale", [0, 0.15, 0.3, 10])
def test_ridge_penalty_is_close_to_the_oracle_penalty(signal_scale):
    rng, excess_errors = np.random.default_rng(0), []
    for _ in range(40):
        Z = rng.normal(size=(1100, 16))
        response = Z @ rng.normal(size=16) * signal_scale + rng.normal(size=1100)
        chosen, oracle = (
            np.mean((AGE.predict(probe, Z[100:])[:, 0] - response[100:]) ** 2)
            for penalty in (None, 1 / (signal_scale**2 + 1e-12))
            for probe in [fit_ridge_probe(Z[:100], response[:100], penalty)]
        )
        excess_errors.append(chosen / oracle - 1)
    assert np.mean(excess_errors) < 0.03


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("penalty", [1e-6, 20])
def test_cox_probe_matches_lifelines(tied, penalty):
    Z, times, events = simulate_survival(150, tied=tied)
    table = pd.DataFrame(Z, columns=list("abcd")).assign(time=times, event=events)
    # lifelines multiplies its penalizer by n, and standardizes with n − 1 degrees of freedom.
    reference = CoxPHFitter(penalizer=penalty / 150 * 149 / 150)
    reference.fit(table, "time", "event", fit_options={"precision": 1e-12, "r_precision": 1e-14})
    risks = SURVIVAL.predict(fit_cox_probe(Z, times, events, penalty), Z)[:, 0]
    np.testing.assert_allclose(risks, reference.predict_log_partial_hazard(table), atol=1e-4)


def test_cox_probe_recovers_the_coefficients_of_a_large_cohort():
    probe = fit_cox_probe(*simulate_survival(3000, tied=False))
    np.testing.assert_allclose(probe.weights[0], [0.8, -0.3, 0, 0], atol=0.05)


@pytest.mark.parametrize("target", [AGE, SURVIVAL])
def test_probes_accept_constant_duplicate_and_perfectly_predictive_columns(target):
    values = np.arange(30.0)
    Z = np.column_stack([values, values, np.full(30, 3.0)]).astype(np.float32)
    y = np.column_stack([values, np.ones(30)])[:, : len(target.columns)]
    predictions = target.predict(target.fit_probe(Z, y), Z)
    assert target.compute_primary_metric(y, predictions, np.ones((1, 30))) == pytest.approx(1)


def test_martingale_residuals_match_lifelines():
    _, times, events = simulate_survival(80, tied=True)
    estimate = NelsonAalenFitter(nelson_aalen_smoothing=False).fit(times, events)
    expected = events - estimate.cumulative_hazard_at_times(times).to_numpy()
    np.testing.assert_allclose(compute_martingale_residuals(times, events), expected)
