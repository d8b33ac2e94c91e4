"""The specifications of the built-in topological losses."""

from typing import Any, ClassVar

from tune_tae.core.hyperparameter import Hyperparameter
from tune_tae.core.specs import LossSpec, register_loss
from tune_tae.core.trial_config import TrialConfig


@register_loss
class CoastSpec(LossSpec):
    """The Sinkhorn divergence between each sample's input and latent neighborhoods."""

    name = "coast"
    weighting = "learned"
    hyperparameters: ClassVar = {
        "epsilon": Hyperparameter(0.1, is_positive=True),
        "over_relaxation": Hyperparameter(False),
    }
    metric_names = ("sigma", "sinkhorn_error")
    supports_stacking = True

    def build_loss(self, config: TrialConfig) -> Any:
        from tune_tae.losses.coast import CoastDistanceLoss

        # Further iterations did not improve the validation metrics; see docs/methods.md.
        return CoastDistanceLoss(
            epsilon=config.epsilon,
            tolerance=1e-2,
            max_iterations=12 if config.over_relaxation else 50,
            over_relaxation=config.over_relaxation,
            cross_tolerance=0.1 if config.over_relaxation else None,
        )

    def describe_method(self, config: TrialConfig) -> str:
        return (
            f"the COAST loss (TDA-Medical; a debiased Sinkhorn divergence, ε = {config.epsilon:g}) "
            f"on {config.metric} distances"
        )


@register_loss
class DistanceMseSpec(LossSpec):
    """The mean squared error between all pairwise distances: the COAST study's baseline."""

    name = "mse"
    supports_stacking = True

    def build_loss(self, config: TrialConfig) -> Any:
        from tune_tae.losses.matching import DistanceMseLoss

        return DistanceMseLoss()

    def describe_method(self, config: TrialConfig) -> str:
        return f"the mean squared error between max-normalized {config.metric} distances"


@register_loss
class PersistenceSpec(LossSpec):
    """The squared error along the edges of both minimum spanning trees."""

    name = "persistence"
    supports_stacking = True
    weighting = "learned"

    def build_loss(self, config: TrialConfig) -> Any:
        from tune_tae.losses.matching import PersistenceLoss

        return PersistenceLoss()

    def describe_method(self, config: TrialConfig) -> str:
        return f"the persistence loss (Moor et al. 2020) on {config.metric} distances"


@register_loss
class NoLossSpec(LossSpec):
    """No topological term: a plain autoencoder."""

    name = "none"
    weighting = None
    supports_stacking = True

    def build_loss(self, config: TrialConfig) -> None:
        return None

    def describe_method(self, config: TrialConfig) -> str:
        return "no topological term"
