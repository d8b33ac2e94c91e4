"""The topological autoencoder: its network and its objective."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from tune_tae.core.trial_config import TrialConfig
from tune_tae.losses.distances import compute_pairwise_distances
from tune_tae.losses.kendall import KendallWeighting
from tune_tae.models.objective import Batch, Objective
from tune_tae.models.perceptron import build_perceptron
from tune_tae.models.tensors import convert_to_tensor, set_matmul_precision

if TYPE_CHECKING:
    from tune_tae.preprocessing.training_set import TrainingSet


class TopologicalNetwork(nn.Module):
    """A perceptron as the encoder, its mirror image as the decoder, and an optional PCA skip."""

    output_minimum: Tensor | None

    def __init__(self, config: TrialConfig, input_count: int, widths: list[int]) -> None:
        super().__init__()
        self.encoder = build_perceptron([input_count, *widths, config.learned_dim])
        self.decoder = build_perceptron([config.latent_dim, *reversed(widths), input_count])
        self.skip = PcaSkip(input_count, config.learned_dim) if config.pca_skip else None
        self.register_buffer("output_minimum", None)
        if config.pca_skip:
            for parameter in (*self.encoder[-1].parameters(), *self.decoder[-1].parameters()):
                nn.init.zeros_(parameter)

    def initialize_buffers(self, training_set: "TrainingSet") -> None:
        """Fit the PCA skip, and bound the output if the features are non-negative."""
        if training_set.floor is not None:
            self.output_minimum = convert_to_tensor(training_set.floor).clone()
        if self.skip is not None:
            arrays = training_set.rows.inputs, training_set.input_mean, training_set.principal_axes
            self.skip.fit(*map(convert_to_tensor, arrays))

    def encode(self, inputs: Tensor) -> Tensor:
        """Map (batch_size, input_count) to the learned coordinates, (batch_size, learned_dim)."""
        learned = self.encoder(inputs)
        return learned if self.skip is None else learned + self.skip.encode(inputs)

    def decode(self, latent: Tensor) -> Tensor:
        """Map the whole latent (batch_size, latent_dim) to inputs (batch_size, input_count)."""
        output = self.decoder(latent)
        if self.skip is not None:
            output = output + self.skip.decode(latent)
        return output if self.output_minimum is None else output.clamp(min=self.output_minimum)

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        """Load tensors, among them the optional ``output_minimum``."""
        self.output_minimum = state_dict.get("output_minimum")
        return super().load_state_dict(state_dict, *args, **kwargs)


class PcaSkip(nn.Module):
    """A fixed linear path beside the encoder and the decoder, which alone computes PCA."""

    mean: Tensor
    axes: Tensor
    latent_scale: Tensor

    def __init__(self, input_count: int, learned_dim: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(input_count))
        self.register_buffer("axes", torch.zeros(learned_dim, input_count))
        self.register_buffer("latent_scale", torch.ones(()))

    def fit(self, inputs: Tensor, mean: Tensor, axes: Tensor) -> None:
        """Store the top `axes`, and the scale that gives their scores a mean variance of 1."""
        axis_count = min(len(axes), len(self.axes))
        self.mean.copy_(mean)
        self.axes[:axis_count] = axes[:axis_count]
        self.latent_scale.copy_((inputs @ self.axes.T).var(dim=0).mean().sqrt())

    def encode(self, inputs: Tensor) -> Tensor:
        """Return the scaled principal component scores."""
        return (inputs - self.mean) @ self.axes.T / self.latent_scale

    def decode(self, latent: Tensor) -> Tensor:
        """Invert `encode`, ignoring the fixed coordinates."""
        return torch.addmm(self.mean, latent[:, : len(self.axes)] * self.latent_scale, self.axes)


class TopologicalObjective(Objective):
    """The reconstruction error over all features, plus the weighted topological loss."""

    error_weight: Tensor
    residual_weight: Tensor

    def __init__(self, config: TrialConfig, training_set: "TrainingSet") -> None:
        super().__init__()
        assert config.loss_spec is not None
        self.config = config
        unit = float(training_set.reconstruction_unit)
        # Buffers, so that each member of a stack has its own.
        self.register_buffer(
            "error_weight",
            torch.tensor(training_set.scale**2 / unit, dtype=torch.float32),
            persistent=False,
        )
        self.register_buffer("residual_weight", torch.tensor(1 / unit), persistent=False)
        self.topological_loss = config.loss_spec.build_loss(config)
        self.weighting = KendallWeighting() if config.uses_hyperparameter("multiplier") else None

    def forward(self, network: TopologicalNetwork, batch: Batch) -> dict[str, Tensor]:
        latent = batch.append_fixed_coordinates(network.encode(batch.inputs))
        squared_error = (network.decode(latent) - batch.inputs).square().sum() / len(latent)
        reconstruction = (
            self.error_weight * squared_error + self.residual_weight * batch.mean_residual
        )
        if self.topological_loss is None:
            return {"total_loss": reconstruction, "reconstruction_loss": reconstruction}
        with set_matmul_precision("ieee"):  # Distances are differences of products.
            latent_distances = compute_pairwise_distances(latent, self.config.metric)
            topology = self.topological_loss(batch.compute_input_distances(), latent_distances)
        if self.weighting:
            total = self.weighting(reconstruction, self.config.multiplier * topology)
        else:
            total = reconstruction + self.config.topo_weight * topology
        return {
            "total_loss": total,
            "reconstruction_loss": reconstruction,
            "topology_loss": topology,
        }

    def get_diagnostics(self, latent: Tensor) -> dict[str, float]:
        diagnostics = {}
        if self.weighting:
            names = "reconstruction_weight", "topology_weight"
            diagnostics = dict(zip(names, self.weighting.get_weights(), strict=True))
        if hasattr(self.topological_loss, "get_diagnostics"):
            diagnostics |= self.topological_loss.get_diagnostics()
        return diagnostics
