import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA

from tests.training.trainers import FEATURES, create_trainer, project_features, train_and_encode
from tune_tae import Batch
from tune_tae.models.vae import compute_kl_divergence


def test_component_model_composes_to_a_network_over_genes():
    fitted = project_features(FEATURES[:60], non_negative=True)
    trainer, projection, held_out = (
        create_trainer([fitted.training]),
        fitted.projection,
        FEATURES[60:],
    )
    trainer.train_until_epoch(3)
    network = trainer.members[0].network
    axes, mean = torch.tensor(projection.axes), torch.tensor(projection.mean)
    first, last = network.encoder[0], network.decoder[-1]
    with torch.no_grad():
        input_layer, output_layer = torch.nn.Linear(120, 32), torch.nn.Linear(32, 120)
        input_layer.weight.copy_(first.weight @ axes / projection.scale)
        input_layer.bias.copy_(-input_layer.weight @ mean)
        output_layer.weight.copy_(projection.scale * axes.T @ last.weight)
        output_layer.bias.copy_(projection.scale * axes.T @ last.bias + mean)
        expected_latent = network.encoder[1:](input_layer(torch.tensor(held_out)))
        expected_output = output_layer(network.decoder[:-1](expected_latent)).relu()
    latent = trainer.encode(0, projection.project_features(held_out))
    assert np.allclose(latent, expected_latent, atol=1e-4)
    assert np.allclose(
        projection.reconstruct_features(trainer.decode(0, latent)), expected_output, atol=1e-4
    )


@pytest.mark.parametrize("components", [16, 0])
def test_pca_skip_starts_as_pca_with_a_loss_of_one_minus_r2(components):
    fitted, pca = project_features(components=components), PCA(4, svd_solver="full").fit(FEATURES)
    trainer = create_trainer([fitted.training], pca_skip=True, loss="none", batch_size=80)
    decoded = fitted.projection.reconstruct_features(
        trainer.decode(0, train_and_encode(trainer, 0))
    )
    assert np.allclose(decoded, pca.inverse_transform(pca.transform(FEATURES)), atol=1e-3)
    loss = trainer.compute_losses(0, fitted.training.rows)["total_loss"]
    assert loss == pytest.approx(1 - pca.explained_variance_ratio_.sum(), abs=1e-4)


def test_kl_divergence_matches_torch_distributions():
    mean, log_variance = torch.randn(2, 6, 4, generator=torch.Generator().manual_seed(0))
    posterior = torch.distributions.Normal(mean, (log_variance / 2).exp())
    expected = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1))
    assert torch.allclose(compute_kl_divergence(mean, log_variance), expected.sum(1), atol=1e-5)


def test_vae_loss_and_gradient_match_the_plain_formula():
    trainer = create_trainer(model="vae", kappa=0.2)
    trainer.train_until_epoch(3)
    network, objective, data, _ = trainer.members[0]
    inputs = torch.tensor(data.samples.inputs[:30])
    batch = Batch(inputs, None, 0, None, torch.Generator().manual_seed(5))
    actual = objective(network, batch)["total_loss"]
    mean, log_variance = network.compute_posterior(inputs)
    noise = torch.randn(mean.shape, generator=torch.Generator().manual_seed(5))
    decoded = network.decode(mean + noise * (log_variance / 2).exp())
    kl_divergence = compute_kl_divergence(mean, log_variance).mean()
    expected = 120 * torch.nn.functional.binary_cross_entropy(decoded, inputs) + 0.4 * kl_divergence
    assert actual.item() == pytest.approx(expected.item(), rel=1e-5)
    gradients = (torch.autograd.grad(loss, [*network.parameters()]) for loss in (actual, expected))
    assert all(torch.allclose(*pair, atol=1e-4) for pair in zip(*gradients, strict=True))


def test_kappa_changes_training_and_beta_stops_at_one():
    reports = []
    for kappa in (0.01, 1):
        trainer = create_trainer(model="vae", kappa=kappa)
        diagnostics = trainer.get_diagnostics(0, train_and_encode(trainer, 30))
        reports.append(diagnostics | trainer.compute_losses(0, trainer.members[0].data.samples))
    assert [report["beta"] for report in reports] == pytest.approx([0.29, 1])
    assert reports[1]["kl_loss"] < 0.9 * reports[0]["kl_loss"]
