import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform

from tune_tae import CoastLoss, KendallWeighting
from tune_tae.losses.coast import CoastDistanceLoss
from tune_tae.losses.distances import compute_pairwise_distances
from tune_tae.losses.matching import DistanceMseLoss, PersistenceLoss
from tune_tae.training.adam import FusedAdam

SCIPY_METRICS = {"euclidean": "euclidean", "cosine": "cosine", "pearson": "correlation"}


def draw_random_points(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@pytest.fixture(params=["numpy", "torch"])
def backend(request, monkeypatch):
    monkeypatch.setattr(
        "tune_tae.losses.arrays.should_use_numpy", lambda _: request.param == "numpy"
    )


@pytest.mark.parametrize("metric", SCIPY_METRICS)
def test_distances_match_scipy(backend, metric):
    points = draw_random_points(40, 9).double() + 2
    expected = squareform(pdist(points, SCIPY_METRICS[metric]))
    assert np.allclose(compute_pairwise_distances(points, metric), expected, atol=1e-6)


@pytest.mark.parametrize("metric", SCIPY_METRICS)
@pytest.mark.parametrize("name", ["coast", "mse", "persistence"])
def test_gradients_match_finite_differences(backend, name, metric):
    coast = CoastDistanceLoss(epsilon=0.5, tolerance=1e-11, max_iterations=1000).double()
    loss = {"coast": coast, "mse": DistanceMseLoss(), "persistence": PersistenceLoss()}[name]
    input_distances = compute_pairwise_distances(draw_random_points(6, 9, seed=1).double(), metric)

    def compute_loss(latent, *_):
        return loss(input_distances, compute_pairwise_distances(latent, metric))

    latent = draw_random_points(6, 4).double().requires_grad_()
    assert torch.autograd.gradcheck(compute_loss, [latent, *loss.parameters()], atol=1e-7)


def test_sigma_starts_at_the_median_latent_distance(backend):
    loss, latent = CoastLoss(metric="euclidean"), draw_random_points(31, 3)
    loss(draw_random_points(31, 20, seed=1), latent)
    assert loss.log_sigma.exp().item() == pytest.approx(np.median(pdist(latent)), rel=1e-4)
    assert 0 < loss.error <= 1e-3


@pytest.mark.parametrize("uses_autocast", [False, True])
def test_coast_trains_an_external_encoder(backend, uses_autocast):
    inputs = draw_random_points(48, 3) @ draw_random_points(3, 30, seed=1)
    torch.manual_seed(0)
    encoder, loss = torch.nn.Linear(30, 3), CoastLoss(metric="euclidean")
    optimizer = FusedAdam([*encoder.parameters(), *loss.parameters()], weight_decay=0, device="cpu")
    values = []
    for _ in range(60):
        with torch.autocast("cpu", enabled=uses_autocast):
            values.append(loss(inputs, encoder(inputs)))
        gradients = torch.autograd.grad(values[-1], optimizer.parameters)
        optimizer.start_step(0.02)
        optimizer.update_parameters(optimizer.parameters, [each.reshape(-1) for each in gradients])
    assert values[-1] < values[0] / 10


@pytest.mark.parametrize("metric", SCIPY_METRICS)
def test_identical_rows_give_finite_gradients(backend, metric):
    inputs, latent = torch.ones(30, 5), torch.ones(30, 3, requires_grad=True)
    distances = [compute_pairwise_distances(each, metric) for each in (inputs, latent)]
    total = CoastLoss(metric=metric)(inputs, latent) + DistanceMseLoss()(*distances)
    (total + PersistenceLoss()(*distances)).backward()
    assert latent.grad.isfinite().all()


@pytest.mark.parametrize("seed", range(3))
def test_matching_losses_match_their_formulas_with_scipy_trees(backend, seed):
    matrices = [squareform(pdist(draw_random_points(12, size, seed=seed))) for size in (7, 2)]
    squares = (matrices[0] / matrices[0].max() - matrices[1] / matrices[1].max()) ** 2
    expected = np.mean([squares[minimum_spanning_tree(each).nonzero()] for each in matrices])
    assert PersistenceLoss()(*map(torch.tensor, matrices)).item() == pytest.approx(expected)
    assert DistanceMseLoss()(*map(torch.tensor, matrices)).item() == pytest.approx(squares.mean())


def test_kendall_weighting_follows_its_formula(backend):
    weighting = KendallWeighting().double()
    weighting.log_variances.data = torch.tensor([0.2, -0.4]).double()
    terms = torch.tensor([3.0, 5.0]).double().requires_grad_()
    expected = (np.exp(-0.2) * 3 + np.exp(0.4) * 5 + 0.2 - 0.4) / 2
    assert weighting(*terms).item() == pytest.approx(expected)
    arguments = terms, weighting.log_variances
    assert torch.autograd.gradcheck(lambda terms, _: weighting(*terms), arguments)
