import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from tune_tae.preprocessing.component_basis import fit_component_basis
from tune_tae.preprocessing.supervised import count_response_dimensions, fit_supervised_coordinates
from tune_tae.preprocessing.target_regression import TargetRegression


def simulate_features(sample_count, seed=0):
    """Return features with eight strong factors, and two weak factors that PCA ranks after them."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(sample_count, 10))
    loadings = rng.normal(size=(10, 300)) * np.array([1.0] * 8 + [0.25] * 2)[:, None]
    features = factors @ loadings + rng.normal(size=(sample_count, 300))
    return features.astype(np.float32), factors[:, 8:]


def fit_coordinates(features, responses, dimensions=(8, 2)):
    groups = np.arange(len(features))
    regression = TargetRegression(fit_component_basis(features), responses, groups)
    return fit_supervised_coordinates(regression, features, [dimensions])[dimensions]


def test_coordinates_recover_factors_outside_the_leading_components():
    features, weak_factors = simulate_features(300)
    noise = np.random.default_rng(1).normal(size=(200, 1))
    responses = [noise, weak_factors[:200, :1].copy(), weak_factors[:200, 1:] * 1000]
    responses[1][:50] = np.nan
    supervised = fit_coordinates(features[:200], responses, dimensions=(10, 2))
    pca = PCA(8).fit(features[:200])
    train = np.hstack([pca.transform(features[:200]), supervised.train_coordinates])
    test = np.hstack(
        [pca.transform(features[200:]), supervised.projection.project_features(features[200:])]
    )
    pca_r2, supervised_r2 = (
        LinearRegression()
        .fit(train[:, :count], weak_factors[:200])
        .score(test[:, :count], weak_factors[200:])
        for count in (8, 10)
    )
    assert pca_r2 < 0.1
    assert supervised_r2 > 0.85


def test_axes_extend_the_principal_axes_to_an_orthonormal_set():
    features, weak_factors = simulate_features(100)
    projection = fit_coordinates(features, np.hsplit(weak_factors, 2)).projection
    pca = PCA(6, svd_solver="full").fit(features)
    axes = np.vstack([pca.components_, projection.axes])
    np.testing.assert_allclose(axes @ axes.T, np.eye(8), atol=1e-4)
    assert projection.scale**2 == pytest.approx(pca.transform(features).var(axis=0).mean(), 1e-4)


@pytest.mark.parametrize("samples_per_subject", [1, 3])
@pytest.mark.parametrize("learned_count", [5, 12])
def test_random_labels_show_no_separation_in_either_direction(samples_per_subject, learned_count):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), samples_per_subject)
    features = simulate_features(40)[0][groups]
    features += rng.normal(scale=0.3, size=features.shape).astype(np.float32)
    basis = fit_component_basis(features)
    covariates = np.hstack([np.ones((len(groups), 1)), basis.scores[:, :learned_count]])
    residual_maker = np.eye(len(groups)) - covariates @ np.linalg.pinv(covariates)
    correlations, pair = [], (learned_count + 1, 1)
    for _ in range(60):
        labels = (rng.permutation(40) < 12)[groups].astype(float)
        response = np.column_stack([labels, 1 - labels])
        regression = TargetRegression(basis, [response], groups)
        supervised = fit_supervised_coordinates(regression, features, [pair])[pair]
        left_out = supervised.train_coordinates[:, 0]
        marginal = np.corrcoef(left_out, labels)[0, 1]
        # A probe sees the correlation that remains given the other dimensions.
        partial = np.corrcoef(residual_maker @ left_out, residual_maker @ labels)[0, 1]
        correlations.append([marginal, partial])
    # A coordinate that ignores the labels has mean 0 and mean square 1 / degrees_of_freedom.
    degrees_of_freedom = np.array([39, 39 - learned_count])
    assert np.abs(np.mean(correlations, axis=0)).max() < 0.1
    assert np.all(np.square(correlations).mean(axis=0) < 2 / degrees_of_freedom)


def test_train_coordinates_separate_like_held_out_samples():
    rng = np.random.default_rng(0)
    features, weak_factors = simulate_features(700)
    response = weak_factors[:, :1] + rng.normal(size=(700, 1))
    supervised = fit_coordinates(features[:150], [response[:150]], dimensions=(9, 1))
    projected = supervised.projection.project_features(features)
    left_out, in_sample, held_out = (
        np.corrcoef(coordinates[:, 0], response[rows, 0])[0, 1]
        for coordinates, rows in [
            (supervised.train_coordinates, slice(150)),
            (projected[:150], slice(150)),
            (projected[150:], slice(150, None)),
        ]
    )
    assert left_out == pytest.approx(held_out, abs=0.07)
    assert in_sample > left_out + 0.1


def test_coordinates_do_not_depend_on_the_other_requested_dimensions():
    features, weak_factors = simulate_features(60)
    responses = np.hsplit(weak_factors, 2)
    regression = TargetRegression(fit_component_basis(features), responses, np.arange(60))
    together = fit_supervised_coordinates(regression, features, [(4, 1), (8, 2), (7, 1)])[8, 2]
    alone = fit_coordinates(features, responses)
    np.testing.assert_allclose(together.train_coordinates, alone.train_coordinates)
    np.testing.assert_allclose(together.projection.axes, alone.projection.axes, atol=1e-6)


def test_dimensions_without_signal_are_the_next_principal_components():
    features, weak_factors = simulate_features(100)
    one_hot = np.column_stack([weak_factors[:, 0] > 0, weak_factors[:, 0] <= 0]).astype(float)
    constant = np.ones((100, 1))
    assert [count_response_dimensions(each) for each in (one_hot, constant)] == [1, 0]
    components = PCA(10, svd_solver="full").fit(features).components_
    for responses, expected in [
        ([constant], components[8:]),
        ([one_hot, constant], components[8:9]),
    ]:
        supervised = fit_coordinates(features, responses, dimensions=(10, 2))
        filled = slice(2 - len(expected), None)
        assert np.abs(np.vecdot(supervised.projection.axes[filled], expected)).min() > 0.999
        projected = supervised.projection.project_features(features)[:, filled]
        np.testing.assert_allclose(supervised.train_coordinates[:, filled], projected, atol=1e-4)
