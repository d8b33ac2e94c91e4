"""A model and a loss as a user would define them, outside the package."""

import torch

from tune_tae import Hyperparameter, LossSpec, ModelSpec, Objective, register_loss, register_model


class LinearNetwork(torch.nn.Module):
    def __init__(self, input_count, latent_dim):
        super().__init__()
        self.encode = torch.nn.Linear(input_count, latent_dim)
        self.decode = torch.nn.Linear(latent_dim, input_count)


class DenoisingObjective(Objective):
    def __init__(self, noise_scale):
        super().__init__()
        self.noise_scale = noise_scale

    def forward(self, network, batch):
        noise = torch.randn(batch.inputs.shape, generator=batch.generator).to(batch.inputs.device)
        decoded = network.decode(network.encode(batch.inputs + self.noise_scale * noise))
        error = (decoded - batch.inputs).square().mean()
        return {"total_loss": error, "denoising_loss": error}


@register_model
class DenoisingSpec(ModelSpec):
    name = "denoising"
    hyperparameters = {"noise_scale": Hyperparameter(0.1, minimum=0)}  # noqa: RUF012
    default_epochs = 20
    metric_names = ("denoising_loss",)

    def build_network(self, config, input_count):
        return LinearNetwork(input_count, config.latent_dim)

    def build_objective(self, config, training_set):
        return DenoisingObjective(config.noise_scale)


@register_loss
class PowerSpec(LossSpec):
    name = "power"
    hyperparameters = {"exponent": Hyperparameter(1.0, minimum=1)}  # noqa: RUF012

    def build_loss(self, config):
        def compute_loss(input_distances, latent_distances):
            differences = (
                input_distances / input_distances.mean()
                - latent_distances / latent_distances.mean()
            )
            return differences.abs().pow(config.exponent).mean()

        return compute_loss
