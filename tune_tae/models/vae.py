"""Tybalt's variational autoencoder (Way and Greene 2018): its network and its objective."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tune_tae.core.trial_config import TrialConfig
from tune_tae.models.objective import Batch, Objective
from tune_tae.models.tensors import convert_to_tensor

_MIN_ACTIVE_VARIANCE = 0.01


class VariationalNetwork(nn.Module):
    """Heads for the posterior's mean and log-variance, and one sigmoid layer as the decoder."""

    def __init__(self, config: TrialConfig, input_count: int) -> None:
        super().__init__()
        # The two heads are one layer, so that the input is read once.
        self.heads = nn.Linear(input_count, 2 * config.learned_dim, bias=False)
        self.batch_norm = nn.BatchNorm1d(2 * config.learned_dim)
        self.output_layer = nn.Linear(config.latent_dim, input_count)
        for weight in (*self.heads.weight.data.chunk(2), self.output_layer.weight):
            nn.init.xavier_uniform_(weight)

    @torch.no_grad()
    def initialize_output_bias(self, input_mean: np.ndarray) -> None:
        """Start at the features' means, which a small cohort's few steps would not reach."""
        self.output_layer.bias.copy_(convert_to_tensor(input_mean).logit(eps=1e-3))

    def compute_posterior(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and the log-variance, each of shape (batch_size, learned_dim)."""
        mean, log_variance = self.batch_norm(self.heads(inputs)).relu().chunk(2, dim=1)
        return mean, log_variance

    def encode(self, inputs: Tensor) -> Tensor:
        """Return the posterior mean."""
        return self.compute_posterior(inputs)[0]

    def decode(self, latent: Tensor) -> Tensor:
        """Map the whole latent (batch_size, latent_dim) to features in [0, 1]."""
        return self.output_layer(latent).sigmoid()


class VariationalObjective(Objective):
    """The summed binary cross-entropy plus β·KL, where β rises from 0 by κ an epoch, up to 1."""

    def __init__(self, kappa: float) -> None:
        super().__init__()
        self.kappa, self.beta = kappa, 0.0

    def start_epoch(self, finished_epoch_count: int) -> None:
        self.beta = min(1.0, self.kappa * finished_epoch_count)

    def forward(self, network: VariationalNetwork, batch: Batch) -> dict[str, Tensor]:
        mean, log_variance = network.compute_posterior(batch.inputs)
        noise = torch.randn(mean.shape, generator=batch.generator)
        learned = mean + noise.to(mean.device, non_blocking=True) * (log_variance / 2).exp()
        logits = network.output_layer(batch.append_fixed_coordinates(learned))
        summed = functional.binary_cross_entropy_with_logits(logits, batch.inputs, reduction="sum")
        reconstruction = summed / len(logits)
        kl_divergence = compute_kl_divergence(mean, log_variance).mean()
        return {
            "total_loss": reconstruction + self.beta * kl_divergence,
            "reconstruction_loss": reconstruction,
            "kl_loss": kl_divergence,
        }

    def get_diagnostics(self, latent: Tensor) -> dict[str, float]:
        is_active = latent.var(dim=0) > _MIN_ACTIVE_VARIANCE
        return {"beta": self.beta, "active_dims": int(is_active.sum())}


def compute_kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Return each row's KL divergence of a diagonal Gaussian from the standard normal."""
    return (mean.square() + log_variance.exp() - log_variance - 1).sum(dim=1) / 2
