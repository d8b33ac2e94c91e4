import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist, squareform

from tests.training.trainers import (
    FEATURES,
    VARIANTS,
    create_trainer,
    project_features,
    train_and_encode,
)
from tune_tae.core.trial_config import TrialConfig
from tune_tae.models.build import restore_network
from tune_tae.training.adam import FusedAdam
from tune_tae.training.minibatch import MemberSamples, MinibatchLoader
from tune_tae.training.schedule import Schedule


def create_loader(training_sets, **hyperparameters):
    members = [MemberSamples(each.rows, each.scale, None) for each in training_sets]
    return MinibatchLoader(
        members, TrialConfig.parse_values(hyperparameters), "cpu", is_stacked=True
    )


@pytest.mark.parametrize("hyperparameters", [*VARIANTS, {"schedule_epochs": 4}], ids=str)
def test_result_depends_on_the_seed_and_not_on_a_checkpoint(hyperparameters):
    expected = train_and_encode(create_trainer(**hyperparameters), 4)
    interrupted, resumed = create_trainer(**hyperparameters), create_trainer(**hyperparameters)
    interrupted.train_until_epoch(2)
    resumed.load_state(interrupted.get_state(), 2)
    assert np.array_equal(train_and_encode(resumed, 4), expected)
    other_seed = create_trainer(seeds=[1], **hyperparameters)
    assert not np.allclose(train_and_encode(other_seed, 4), expected)


@pytest.mark.parametrize("model", ["tae", "vae"])
def test_fixed_coordinates_are_appended_to_the_latent_and_decoded(model):
    trainer = create_trainer(model=model, supervised_dims=1)
    latent, data = train_and_encode(trainer, 2), trainer.members[0].data
    assert latent.shape == (80, 4)
    assert np.array_equal(latent[:, 3:], data.fixed_coordinates)
    assert not np.allclose(trainer.decode(0, latent), trainer.decode(0, latent * [1, 1, 1, 0]))
    with pytest.raises(ValueError, match=r"must have shape \(80, 1\), got \(80, 0\)"):
        trainer.encode(0, data.samples.inputs)


def test_weights_have_their_version_1_names_and_restore_the_network():
    training_set = project_features(components=0, non_negative=True).training
    trainer = create_trainer([training_set], pca_skip=True)
    latent, weights = train_and_encode(trainer, 2), trainer.get_weights(0)
    assert {"floor", "skip.spread", "encoder.0.weight", "decoder.4.running_var"} <= set(weights)
    expected_names = {"network.floor", "objective.coast.started", "objective.coast.log_sigma"}
    assert expected_names | {"adam.53"} <= set(trainer.get_state())
    network = restore_network(trainer.config, 120, weights)
    assert np.allclose(network.decode(torch.tensor(latent)), trainer.decode(0, latent), atol=1e-6)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "pearson"])
@pytest.mark.parametrize(("has_gram_matrix", "tolerance"), [(True, 1e-4), (False, 0.05)])
def test_input_distances_are_those_of_all_features(metric, has_gram_matrix, tolerance):
    member_features = FEATURES[:70], FEATURES[5:]
    training_sets = [project_features(features).training for features in member_features]
    if not has_gram_matrix:
        training_sets[1].rows.squared_distances = None
    loader = create_loader(training_sets, metric=metric)
    index = loader.shuffle_indices([torch.Generator(), torch.Generator()])[0]
    distances = loader.load_batch(index, None).compute_input_distances().numpy()
    for member, rows in enumerate(index.numpy() - [[0], [70]]):
        scipy_metric = metric.replace("pearson", "correlation")
        expected = squareform(pdist(member_features[member][rows], scipy_metric))
        assert np.abs(distances[member] - expected).mean() < tolerance * expected.mean()


@pytest.mark.parametrize("sample_count", [3, 32, 33, 65])
def test_batches_cover_all_samples_and_none_has_only_one(sample_count):
    loader = create_loader([project_features(FEATURES[:sample_count]).training], batch_size=32)
    batches = [index[0] for index in loader.shuffle_indices([torch.Generator()])]
    assert sorted(torch.cat(batches).tolist()) == list(range(sample_count))
    assert 1 < min(map(len, batches)) <= max(map(len, batches)) <= 32


def test_adam_matches_torch():
    actual, expected = (torch.nn.Parameter(torch.ones(5)) for _ in range(2))
    adam = FusedAdam([actual], weight_decay=0.3, device="cpu")
    reference = torch.optim.Adam([expected], lr=0.1, weight_decay=0.3)
    for step in range(5):
        expected.grad = torch.arange(5.0) - step
        adam.start_step(0.1)
        adam.update_parameters([actual], [expected.grad.clone()])
        reference.step()
    assert torch.allclose(actual, expected, atol=1e-6)


def test_schedule_has_warmup_constant_and_decay_phases():
    schedule = Schedule(TrialConfig.parse_values({"learning_rate": 2, "schedule_epochs": 20}), 5)
    rates = [schedule.get_learning_rate(*divmod(step, 5)) for step in range(120)]
    expected = np.interp(np.arange(120) + 0.5, [0, 5, 70, 99.7], [0, 2, 2, 0.02])
    assert rates == pytest.approx(expected)
    assert [schedule.should_stop_early(epoch, epoch) for epoch in (10, 20)] == [False, True]


def test_constant_rate_stops_after_20_epochs_and_100_steps_without_improvement():
    config = TrialConfig.parse_values({})
    assert Schedule(config, 12).get_learning_rate(99, 3) == 1e-4
    assert [Schedule(config, 12).should_stop_early(epoch, 10) for epoch in (20, 30)] == [
        False,
        True,
    ]
    assert [Schedule(config, 2).should_stop_early(epoch, 10) for epoch in (50, 60)] == [False, True]


@pytest.mark.parametrize("loss", ["coast", "mse", "persistence", "none"])
def test_divergence_raises_floating_point_error(loss):
    with pytest.raises(FloatingPointError, match=r"decrease learning_rate \(currently 1e"):
        create_trainer(learning_rate=1e30, loss=loss).train_until_epoch(5)
