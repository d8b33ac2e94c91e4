"""The specifications of the built-in models."""

import re
import reprlib
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar

from tune_tae.core.errors import UserError
from tune_tae.core.hyperparameter import Hyperparameter
from tune_tae.core.specs import ModelSpec, register_model
from tune_tae.core.trial_config import TrialConfig

if TYPE_CHECKING:
    from torch import nn

    from tune_tae.preprocessing.training_set import TrainingSet

_MAX_HIDDEN_LAYERS = 16
_MAX_TOTAL_WIDTH = 16_384


def parse_widths(widths: str) -> list[int]:
    """Return the hidden layers' widths, or raise a `UserError`.

    >>> parse_widths("1024-256")
    [1024, 256]
    """
    is_well_formed = re.fullmatch(r"[1-9][0-9]{0,8}(-[1-9][0-9]{0,8})*", widths)
    sizes = [int(width) for width in widths.split("-")] if is_well_formed else []
    if not 0 < len(sizes) <= _MAX_HIDDEN_LAYERS or sum(sizes) > _MAX_TOTAL_WIDTH:
        raise UserError(
            f"widths must be layer sizes such as 1024-256, with at most {_MAX_HIDDEN_LAYERS} "
            f"layers and {_MAX_TOTAL_WIDTH:,} units in total, got {reprlib.repr(widths)}"
        )
    return sizes


def _normalize_widths(widths: str) -> str:
    return "-".join(map(str, parse_widths(widths)))


@register_model
class TopologicalSpec(ModelSpec):
    """The COAST study's topological autoencoder."""

    name = "tae"
    hyperparameters: ClassVar = {
        "widths": Hyperparameter("1024-256", normalize=_normalize_widths),
        "pca_skip": Hyperparameter(False),
    }
    metric_names = ("reconstruction_loss",)
    uses_topological_loss = True
    supports_stacking = True
    supports_fixed_coordinates = True
    stored_tensor_names: ClassVar = {
        "output_minimum": "floor",
        "latent_scale": "spread",
        "topological_loss": "coast",
        "sigma_initialized": "started",
    }

    def build_network(self, config: TrialConfig, input_count: int) -> "nn.Module":
        from tune_tae.models.tae import TopologicalNetwork

        return TopologicalNetwork(config, input_count, parse_widths(config.widths))

    def initialize_network(self, network: Any, training_set: "TrainingSet") -> None:
        network.initialize_buffers(training_set)

    def build_objective(self, config: TrialConfig, training_set: "TrainingSet") -> "nn.Module":
        from tune_tae.models.tae import TopologicalObjective

        return TopologicalObjective(config, training_set)

    def build_stacked_step(self, network: Any, objective: Any, *arguments: Any) -> Any:
        from tune_tae.models.tae_stack import TopologicalStep

        return TopologicalStep(network, objective, *arguments)

    def count_parameters(self, config: TrialConfig, input_count: int) -> int:
        sizes = [input_count, *parse_widths(config.widths), config.latent_dim]
        return 2 * sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))

    def describe_method(self, config: TrialConfig) -> str:
        assert config.loss_spec is not None
        parts = [
            f"an autoencoder with {config.latent_dim} latent dimensions, hidden layers of width "
            f"{config.widths}"
        ]
        if config.pca_skip:
            parts.append("a fixed PCA path beside encoder and decoder")
        parts.append(f"and {config.loss_spec.describe_method(config)}")
        if config.uses_hyperparameter("multiplier"):
            parts.append(
                f"with multiplier {config.multiplier:.4g} under learned weights "
                "(Kendall et al. 2018)"
            )
        if config.uses_hyperparameter("topo_weight"):
            parts.append(f"with weight {config.topo_weight:g}")
        return ", ".join(parts)


@register_model
class VariationalSpec(ModelSpec):
    """Tybalt's variational autoencoder (Way and Greene 2018), with its published defaults."""

    name = "vae"
    hyperparameters: ClassVar = {"kappa": Hyperparameter(1.0, minimum=0)}
    defaults: ClassVar = {
        "metric": "euclidean",
        "latent_dim": 100,
        "learning_rate": 5e-4,
        "weight_decay": 0.0,
        "batch_size": 50,
    }
    default_epochs = 50
    default_space = "vae"
    metric_names = ("reconstruction_loss", "kl_loss", "beta", "active_dims")
    loss_label = "elbo"
    requires_features = True
    requires_unit_range = True
    is_generative = True
    supports_fixed_coordinates = True
    stored_tensor_names: ClassVar = {"batch_norm": "normalize", "output_layer": "logits"}

    def build_network(self, config: TrialConfig, input_count: int) -> "nn.Module":
        from tune_tae.models.vae import VariationalNetwork

        return VariationalNetwork(config, input_count)

    def initialize_network(self, network: Any, training_set: "TrainingSet") -> None:
        network.initialize_output_bias(training_set.input_mean)

    def build_objective(self, config: TrialConfig, training_set: "TrainingSet") -> "nn.Module":
        from tune_tae.models.vae import VariationalObjective

        return VariationalObjective(config.kappa)

    def count_parameters(self, config: TrialConfig, input_count: int) -> int:
        return 3 * input_count * config.latent_dim

    def describe_method(self, config: TrialConfig) -> str:
        return (
            f"a variational autoencoder (Tybalt; Way and Greene 2018) with {config.latent_dim} "
            f"latent dimensions and a KL warm-up of {config.kappa:g} an epoch"
        )
