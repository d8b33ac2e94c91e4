import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from analysis.clustering.kmeans import compute_squared_distances, fit_kmeans
from analysis.clustering.null_model import GaussianNull
from analysis.clustering.selection import select_clusters
from tune_tae import UserError


def simulate_mixture(sizes, distance=8, seed=0):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).standard_normal((len(labels), 6))
    return noise + distance / np.sqrt(2) * np.eye(6)[labels], labels


def test_weighted_kmeans_matches_scikit_learn():
    points, _ = simulate_mixture([40, 30, 20, 10], distance=6)
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 4, (5, len(points)))
    for centroids, row in zip(fit_kmeans(points, weights, 4, rng), weights, strict=True):
        reference = KMeans(4, n_init=5, random_state=0).fit(points, sample_weight=row)
        inertia = compute_squared_distances(centroids, points).min(axis=0) @ row
        assert inertia == pytest.approx(reference.inertia_, rel=1e-3)


@pytest.mark.parametrize("sizes", [[15, 10], [40, 30, 10], [30, 25, 20, 15, 10]])
def test_simulated_clusters_are_recovered_in_order_of_size(sizes):
    latent, labels = simulate_mixture(sizes)
    selection = select_clusters(latent, np.arange(len(latent)))
    assert selection.cluster_count == len(sizes)
    assert np.array_equal(selection.clusters, labels + 1)
    assert selection.stabilities.min() > 0.8


def test_sample_between_clusters_has_the_lowest_stability():
    latent, labels = simulate_mixture([20, 20])
    midpoint = (latent[labels == 0].mean(axis=0) + latent[labels == 1].mean(axis=0)) / 2
    stabilities = select_clusters(np.vstack([latent, midpoint]), np.arange(41)).stabilities
    assert stabilities[-1] < 0.8 < stabilities[:-1].min()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["noise", "correlated", "skewed", "outlier", "replicates"])
def test_data_without_clusters_gives_one_cluster(kind, seed):
    rng = np.random.default_rng(seed)
    groups = np.arange(48) // (3 if kind == "replicates" else 1)
    latent = rng.standard_normal((48, 5))[groups] + rng.normal(0, 0.05, (48, 5))
    if kind == "correlated":
        latent = latent @ rng.random((5, 5))
    elif kind == "skewed":
        latent = np.exp(latent / 2)
    elif kind == "outlier":
        latent[0] += 20
    selection = select_clusters(latent, groups)
    assert (selection.cluster_count, set(selection.clusters)) == (1, {1})


def test_requested_count_is_used_without_support():
    latent = np.random.default_rng(0).standard_normal((24, 3))
    selection = select_clusters(latent, np.arange(24), 6)
    assert set(selection.clusters) == set(range(1, 7))
    assert not selection.counts["supported"].any()


def test_samples_beyond_the_fitted_subset_are_assigned(monkeypatch):
    monkeypatch.setattr("analysis.clustering.selection._MAX_FIT_SAMPLES", 40)
    latent, labels = simulate_mixture([300, 200], distance=12)
    assert adjusted_rand_score(labels, select_clusters(latent, np.arange(500)).clusters) == 1


def test_null_model_preserves_covariance_and_subject_correlation():
    rng, groups = np.random.default_rng(0), np.arange(400) // 2
    latent = np.column_stack([3 * rng.standard_normal(200)[groups], rng.standard_normal(400)])
    left, singular_values, _ = np.linalg.svd(latent - latent.mean(axis=0), full_matrices=False)
    points = left * singular_values
    draw = GaussianNull(points, groups).draw_null_samples(rng)
    assert np.allclose(np.cov(draw.T), np.cov(points.T), atol=1e-5)
    correlations = [np.corrcoef(values[::2], values[1::2])[0, 1] for values in draw.T]
    assert correlations == pytest.approx([1, 0], abs=0.25)


@pytest.mark.parametrize(
    ("latent", "groups", "count", "message"),
    [
        (np.eye(30), np.arange(30) // 5, None, "at least 10 subjects .* got 6"),
        (np.ones((30, 4)), np.arange(30), None, "distinct latent coordinates, got 1"),
        (np.eye(30), np.arange(30), 16, "--clusters must be between 2 and 15 for this run, got 16"),
    ],
)
def test_unusable_input_raises_user_error(latent, groups, count, message):
    with pytest.raises(UserError, match=message):
        select_clusters(latent, groups, count)
