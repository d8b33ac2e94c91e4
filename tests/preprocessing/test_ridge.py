from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from tune_tae.preprocessing import component_basis
from tune_tae.preprocessing.component_basis import fit_component_basis
from tune_tae.preprocessing.ridge import SubjectRidge


def simulate_regression(feature_count, group_sizes, seed=0):
    """Two responses of correlated features, missing for a fifth of the samples."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(len(group_sizes)), group_sizes))
    factors = rng.normal(size=(len(groups), 4))
    noise = rng.normal(size=(len(groups), feature_count))
    features = (5 + factors @ rng.normal(size=(4, feature_count)) + noise).astype(np.float32)
    response = 3 + factors[:, :2] + noise[:, :2] + rng.normal(size=(len(groups), 2))
    response[rng.random(len(groups)) < 0.2] = np.nan
    return features, response, groups


SHAPES = {
    "more features than samples": (120, [1] * 20 + [2] * 8 + [5] * 2),
    "subjects larger than the feature count": (6, [1] * 10 + [15] * 3),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("use_distances", [False, True])
def test_feature_weights_match_scikit_learn(shape, use_distances):
    features, response, groups = simulate_regression(*SHAPES[shape])
    distances = cdist(features, features, "sqeuclidean").astype(np.float32)
    basis = fit_component_basis(features, distances if use_distances else None)
    ridge = SubjectRidge(basis.scores, response, groups)
    is_labeled = ~np.isnan(response[:, 0])
    expected = Ridge(ridge.penalty).fit(features[is_labeled].astype(float), response[is_labeled])
    weights = basis.compute_feature_weights(ridge.fit_scores().coefficients, features)
    np.testing.assert_allclose(weights, expected.coef_, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("excluded_count", [0, 3])
def test_train_scores_match_refitting_without_each_subject(shape, excluded_count):
    features, response, groups = simulate_regression(*SHAPES[shape])
    scores = fit_component_basis(features).scores
    ridge = SubjectRidge(scores, response, groups)
    design = np.hstack([np.ones((len(scores), 1)), scores])
    is_penalized = np.arange(design.shape[1]) > excluded_count
    expected = np.empty_like(response)
    for group in np.unique(groups):
        rows = (groups != group) & ~np.isnan(response[:, 0])
        normal_matrix = design[rows].T @ design[rows] + ridge.penalty * np.diag(is_penalized)
        coefficients = np.linalg.solve(normal_matrix, design[rows].T @ response[rows])
        expected[groups == group] = (design[groups == group] * is_penalized) @ coefficients
    np.testing.assert_allclose(ridge.fit_scores(excluded_count).train_scores, expected, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_penalty_minimizes_leave_one_subject_out_error(shape):
    features, response, groups = simulate_regression(*SHAPES[shape])
    penalty = SubjectRidge(fit_component_basis(features).scores, response, groups).penalty
    rows = ~np.isnan(response[:, 0])
    errors = []
    for factor in (10**-0.5, 1, 10**0.5):
        predictions = cross_val_predict(
            Ridge(penalty * factor),
            features[rows].astype(float),
            response[rows],
            groups=groups[rows],
            cv=LeaveOneGroupOut(),
        )
        errors.append(np.square(predictions - response[rows]).sum())
    assert np.argmin(errors) == 1


@pytest.mark.parametrize("max_covariance_size", [50, 100])
def test_truncated_basis_matches_scikit_learn_on_low_rank_data(monkeypatch, max_covariance_size):
    monkeypatch.setattr(component_basis, "MAX_GRAM_SIZE", max_covariance_size)
    monkeypatch.setattr(component_basis, "compute_gram_matrix", lambda *_: None)
    monkeypatch.setattr(component_basis, "MAX_TRUNCATED_RANK", 20)
    features, response, groups = simulate_regression(20, [2] * 100)
    features = features @ np.random.default_rng(1).normal(size=(20, 90)).astype(np.float32)
    basis = fit_component_basis(features)
    assert basis.scores.shape == (200, 20)
    ridge = SubjectRidge(basis.scores, response, groups)
    rows = ~np.isnan(response[:, 0])
    expected = Ridge(ridge.penalty).fit(features[rows].astype(float), response[rows])
    weights = basis.compute_feature_weights(ridge.fit_scores().coefficients, features)
    np.testing.assert_allclose(weights, expected.coef_, atol=1e-4)


@pytest.mark.parametrize("subject_count", [0, 1])
def test_fewer_than_two_labeled_subjects_produce_zero_scores(subject_count):
    features, response, groups = simulate_regression(30, [6] * 4)
    response[groups >= subject_count] = np.nan
    scores = SubjectRidge(fit_component_basis(features).scores, response, groups).fit_scores(2)
    assert not scores.train_scores.any()
    assert not scores.coefficients.any()


@pytest.mark.parametrize("excluded_count", [0, 2])
def test_covariance_with_the_labels_is_zero_over_all_label_assignments(excluded_count):
    features, _, groups = simulate_regression(30, [1] * 8)
    scores = fit_component_basis(features).scores
    covariates = np.hstack([np.ones((8, 1)), scores[:, :excluded_count]])
    responses = np.array([np.isin(groups, each) for each in combinations(range(8), 3)], float).T
    ridge = SubjectRidge(scores, responses, groups)
    ridge.penalty = 1e6  # The intercept's trace would dominate here.
    train_scores = ridge.fit_scores(excluded_count).train_scores
    for columns in (covariates[:, :1], covariates):
        residuals = responses - columns @ np.linalg.lstsq(columns, responses)[0]
        covariances = (residuals * train_scores).sum(axis=0)
        assert abs(covariances.mean()) < 1e-6 * covariances.std()
