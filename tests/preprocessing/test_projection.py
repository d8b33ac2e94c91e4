import numpy as np
import pytest
from sklearn.decomposition import PCA

from tune_tae.io.datasets.simulated import simulate_dataset
from tune_tae.preprocessing.projection import iterate_centered_chunks
from tune_tae.preprocessing.training_set import fit_projection

FEATURES = np.log1p(simulate_dataset(80, 120).X)


def fit_small_projection(features, **options):
    return fit_projection(
        features, components=16, largest_latent_dim=8, non_negative=False, **options
    )


@pytest.mark.parametrize("max_gram_size", [3000, 10])
def test_axes_match_scikit_learn(monkeypatch, max_gram_size):
    monkeypatch.setattr("tune_tae.preprocessing.projection.MAX_GRAM_SIZE", max_gram_size)
    fitted = fit_small_projection(FEATURES)
    expected = PCA(8, svd_solver="full").fit(FEATURES).components_
    assert np.allclose(np.abs(np.sum(fitted.pca.axes * expected, axis=1)), 1, atol=1e-3)
    assert fitted.training.rows.inputs.var(axis=0).mean() == pytest.approx(1, abs=1e-4)
    assert (fitted.training.rows.squared_distances is None) == (max_gram_size == 10)


@pytest.mark.parametrize("cell_count", [1, 560, 10**6])
def test_centered_chunks_cover_the_matrix(cell_count):
    mean = FEATURES.mean(axis=0)
    chunks = iterate_centered_chunks(FEATURES, mean, cell_count=cell_count)
    assert np.array_equal(np.hstack([chunk.copy() for _, chunk in chunks]), FEATURES - mean)


def test_component_count_is_limited_to_the_rank():
    assert fit_small_projection(np.tile(FEATURES[:6], (3, 1))).training.rows.inputs.shape == (18, 5)


def test_fewer_features_than_components_are_not_projected():
    assert fit_small_projection(FEATURES[:, :12]).projection.axes is None


def test_feature_loss_scale_preserves_the_mean_squared_error():
    fitted = fit_small_projection(FEATURES, loss_scale="features")
    inputs = fitted.training.rows.inputs
    features = fitted.projection.reconstruct_features(inputs)
    expected = np.mean((features[0] - features[1]) ** 2)
    assert np.mean((inputs[0] - inputs[1]) ** 2) == pytest.approx(expected, rel=1e-4)
