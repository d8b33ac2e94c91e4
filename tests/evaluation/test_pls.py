import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import LeaveOneGroupOut

from tests.preprocessing.test_ridge import simulate_regression
from tune_tae.evaluation.pls import fit_pls


def fit_reference(inputs, response, component_count):
    model = PLSRegression(component_count, scale=False, tol=1e-16, max_iter=10_000)
    return model.fit(inputs, response)


@pytest.mark.parametrize("response_count", [1, 2])
def test_pls_matches_scikit_learn_cross_validated_by_subject(response_count):
    # With ten subjects, each fold is one subject.
    features, response, groups = simulate_regression(40, [8] * 10)
    inputs, response = features - features.mean(axis=0, dtype=float), response[:, :response_count]
    fit = fit_pls(inputs, response, groups, max_components=6)

    rows = ~np.isnan(response[:, 0])
    inputs, response = inputs[rows], response[rows]
    scores, errors = np.empty((6, *response.shape)), np.zeros(6)
    for train, test in LeaveOneGroupOut().split(inputs, groups=groups[rows]):
        for index in range(6):
            model = fit_reference(inputs[train], response[train], index + 1)
            scores[index, test] = inputs[test] @ model.coef_.T
            errors[index] += np.square(model.predict(inputs[test]) - response[test]).sum()
    best_index = errors.argmin()
    assert 0 < best_index < 5
    expected = fit_reference(inputs, response, best_index + 1)
    np.testing.assert_allclose(fit.coefficients, expected.coef_.T, atol=1e-6)
    np.testing.assert_allclose(fit.train_scores[rows], scores[best_index], atol=1e-5)


@pytest.mark.parametrize("groups", [np.arange(6), np.zeros(6), np.arange(6) // 3])
def test_pls_is_finite_with_more_components_than_samples(groups):
    inputs = np.random.default_rng(0).normal(size=(6, 20))
    fit = fit_pls(inputs, np.eye(2)[[0, 0, 0, 1, 1, 1]], groups, max_components=16)
    assert np.isfinite(fit.coefficients).all()
    assert np.abs(fit.train_scores).max() < 10
