import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

from tests.training.trainers import (
    FEATURES,
    VARIANTS,
    create_trainer,
    project_features,
    train_and_encode,
)
from tune_tae import CoastLoss

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU_VARIANTS = [
    *VARIANTS,
    {"metric": "euclidean", "pca_skip": True, "supervised_dims": 1, "schedule_epochs": 3},
    {"metric": "euclidean", "epsilon": 0.05, "over_relaxation": True},
    {"metric": "pearson", "epsilon": 0.02},
]


@pytest.mark.parametrize("hyperparameters", GPU_VARIANTS, ids=str)
def test_gpu_matches_cpu_and_checkpoints_move_between_them(hyperparameters):
    on_cpu, on_gpu = (create_trainer(device=name, **hyperparameters) for name in ("cpu", "cuda"))
    assert on_gpu.train_until_epoch(3) == pytest.approx(on_cpu.train_until_epoch(3), rel=1e-3)
    expected, actual = train_and_encode(on_cpu, 3), train_and_encode(on_gpu, 3)
    assert np.allclose(pdist(actual), pdist(expected), atol=0.02)
    data = on_gpu.members[0].data
    losses = [t.compute_losses(0, data.samples, data.fixed_coordinates) for t in (on_cpu, on_gpu)]
    assert losses[1] == pytest.approx(losses[0], rel=0.02)
    on_cpu.load_state(on_gpu.get_state(), 3)
    assert np.allclose(train_and_encode(on_cpu, 3), actual, atol=1e-4)


@pytest.mark.parametrize("has_gram_matrix", [True, False])
def test_stacked_folds_match_cpu_and_resume_exactly(has_gram_matrix):
    folds = [project_features(FEATURES[start:]).training for start in (0, 3, 7)]
    if not has_gram_matrix:
        folds[0].rows.squared_distances = None
    on_cpu, on_gpu, resumed = (create_trainer(folds, device=d) for d in ("cpu", "cuda", "cuda"))
    on_gpu.train_until_epoch(2)
    resumed.load_state(on_gpu.get_state(), 2)
    for member in range(3):
        expected, actual, after = (
            train_and_encode(t, 4, member) for t in (on_cpu, on_gpu, resumed)
        )
        assert np.allclose(pdist(actual), pdist(expected), atol=0.02)
        assert np.array_equal(after, actual)


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("hyperparameters", GPU_VARIANTS, ids=str)
def test_epoch_does_not_synchronize_with_the_host(hyperparameters):
    trainer = create_trainer(device="cuda", **hyperparameters)
    trainer.train_until_epoch(1)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = trainer._groups[0].train_epoch(1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses.isfinite().all()


def test_coast_loss_gradient_matches_cpu():
    gradients = []
    for device in ("cpu", "cuda"):
        inputs = torch.tensor(FEATURES, device=device)
        latent = inputs[:, :6].clone().requires_grad_()
        CoastLoss().to(device)(inputs, latent).backward()
        gradients.append(latent.grad.cpu())
    assert (gradients[1] - gradients[0]).norm() < 0.01 * gradients[0].norm()
