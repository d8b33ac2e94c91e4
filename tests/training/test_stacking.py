import numpy as np
import pytest
import torch

from tests.training.trainers import FEATURES, create_trainer, project_features, train_and_encode
from tune_tae.core.trial_config import TrialConfig
from tune_tae.training.stacking import can_stack_members

VARIANTS = [
    {"loss": "coast", "metric": "cosine"},
    {"loss": "coast", "metric": "euclidean", "pca_skip": True, "supervised_dims": 1},
    {"loss": "mse", "metric": "pearson", "topo_weight": 3, "supervised_dims": 2},
    {"loss": "persistence", "metric": "euclidean"},
    {"loss": "none", "pca_skip": True, "weight_decay": 0.1},
]


def create_folds(**options):
    """Equal sample counts, and different input counts."""
    return [
        project_features(FEATURES[start : start + 60, : 120 - start], **options).training
        for start in (0, 10, 20)
    ]


def create_stacked_and_separate_trainers(monkeypatch, **hyperparameters):
    folds, seeds = create_folds(components=0, non_negative=True), [3, 4, 5]
    stacked = create_trainer(folds, seeds=seeds, **hyperparameters)
    monkeypatch.setattr(TrialConfig, "supports_stacking", False)
    return stacked, create_trainer(folds, seeds=seeds, **hyperparameters)


@pytest.mark.parametrize("uses_numpy", [True, False])
@pytest.mark.parametrize("hyperparameters", VARIANTS, ids=str)
def test_stacked_gradients_match_autograd(monkeypatch, hyperparameters, uses_numpy):
    """At a negligible learning rate, Adam's first moments are averages of the gradients."""
    monkeypatch.setattr("tune_tae.training.member_group.should_use_numpy", lambda _: uses_numpy)
    trainers = create_stacked_and_separate_trainers(
        monkeypatch, learning_rate=1e-12, **hyperparameters
    )
    for network, objective, _, seed in (member for each in trainers for member in each.members):
        generator = torch.Generator().manual_seed(seed)
        for parameter in (*network.parameters(), *objective.parameters()):
            parameter.data += 0.1 * torch.randn(parameter.shape, generator=generator)
    assert trainers[0].train_until_epoch(1) == pytest.approx(
        trainers[1].train_until_epoch(1), rel=1e-5
    )
    stacked_state, separate_state = (trainer.get_state() for trainer in trainers)
    network_count, objective_count = (len([*m.parameters()]) for m in (network, objective))
    objective_numbers = range(3 * network_count, 3 * network_count + objective_count)
    for number in (*range(network_count), *objective_numbers):
        expected = separate_state[f"adam.{number}"]
        actual = stacked_state[f"adam.{number}"][: len(expected)]  # The first member is unpadded.
        assert np.linalg.norm(actual - expected) <= 1e-3 * np.linalg.norm(expected) + 1e-7


def test_stacked_members_train_like_separate_ones(monkeypatch):
    trainers = create_stacked_and_separate_trainers(monkeypatch)
    for member in range(3):
        actual, expected = (train_and_encode(trainer, 3, member) for trainer in trainers)
        assert np.allclose(actual, expected, atol=1e-3)


def test_member_is_independent_of_the_values_of_the_others():
    first, second, _ = create_folds()
    noise = (
        np.random.default_rng(0).random((60, 3), dtype=np.float32) @ FEATURES[:3]
        + FEATURES[:60] / 9
    )
    latents = [
        train_and_encode(create_trainer([first, other], metric="euclidean", epsilon=0.05), 3)
        for other in (second, project_features(noise).training)
    ]
    assert np.array_equal(*latents)


@pytest.mark.parametrize(("sample_counts", "is_stacked"), [((14, 15), True), ((14, 40), False)])
def test_members_of_unequal_size_train_and_resume(sample_counts, is_stacked):
    folds = [project_features(FEATURES[:count]).training for count in sample_counts]
    assert can_stack_members(folds) == is_stacked
    trainer, resumed = create_trainer(folds), create_trainer(folds)
    initial_loss = trainer.train_until_epoch(1)
    resumed.load_state(trainer.get_state(), 1)
    assert trainer.train_until_epoch(10) < initial_loss
    assert np.array_equal(train_and_encode(trainer, 10, 1), train_and_encode(resumed, 10, 1))
    assert trainer.get_weights(0)["encoder.0.weight"].shape == (32, 13)


def test_sinkhorn_gives_the_same_result_without_its_early_exit(monkeypatch):
    expected = train_and_encode(create_trainer(create_folds()), 1)
    monkeypatch.setattr("tune_tae.losses.sinkhorn._is_capturing_graph", lambda _: True)
    assert np.array_equal(train_and_encode(create_trainer(create_folds()), 1), expected)


@pytest.mark.parametrize("hyperparameters", VARIANTS, ids=str)
def test_step_stays_on_its_device_and_reads_no_value(monkeypatch, hyperparameters):
    """A tensor on the meta device has no values, and cannot be combined with a CPU tensor."""
    monkeypatch.setattr("tune_tae.losses.sinkhorn._is_capturing_graph", lambda _: True)
    monkeypatch.setattr("torch._fused_adam_", lambda *_, **__: None)  # It has no meta kernel.
    hyperparameters = hyperparameters | {"batch_size": 64, "over_relaxation": True}
    (group,) = create_trainer(create_folds(), device="meta", **hyperparameters)._groups
    if hyperparameters["loss"] == "coast":
        group._objective.topological_loss._is_first_call = False
    losses = group.train_epoch(0)
    assert (losses.device.type, losses.shape) == ("meta", (3,))
