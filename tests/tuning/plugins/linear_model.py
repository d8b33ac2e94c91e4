"""A plug-in model, in a directory that workers cannot import."""

from torch import nn

import tune_tae
from tune_tae.models.objective import Objective


class LinearNetwork(nn.Module):
    def __init__(self, input_count, latent_dim):
        super().__init__()
        self.encode = nn.Linear(input_count, latent_dim)
        self.decode = nn.Linear(latent_dim, input_count)


class SquaredError(Objective):
    def forward(self, network, batch):
        decoded = network.decode(network.encode(batch.inputs))
        return {"total_loss": nn.functional.mse_loss(decoded, batch.inputs)}


@tune_tae.register_model
class LinearModelSpec(tune_tae.ModelSpec):
    name = "linear"

    def build_network(self, config, input_count):
        return LinearNetwork(input_count, config.latent_dim)

    def build_objective(self, config, training_set):
        return SquaredError()
