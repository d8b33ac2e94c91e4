"""The interface between a model and the training loop: the batch and the objective."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from tune_tae.losses.arrays import Array, get_namespace

ParameterUpdate = Callable[[Sequence[Tensor], Sequence[Tensor]], None]
"""Applies the optimizer to parameters, given a flat, contiguous gradient for each."""


@dataclass
class Batch:
    """The samples of one training step.

    The step of a stack gets arrays with a leading member axis in place of these tensors.

    Attributes
    ----------
    inputs : Tensor of shape (batch_size, input_count)
        Principal component scores or features.
    fixed_coordinates : Tensor of shape (batch_size, supervised_dims), or None
        The latent coordinates that the encoder does not compute.
    mean_residual : Tensor of shape ()
        The mean squared norm, in feature units, of what the inputs omit from the features.
    compute_input_distances : callable
        Returns the distances over all features, of shape (batch_size, batch_size), under the
        trial's metric.
    generator : torch.Generator
        A seeded CPU generator. Draw any noise from it, so that a trial can be reproduced.
    """

    inputs: Array
    fixed_coordinates: Array | None
    mean_residual: Array
    compute_input_distances: Callable[[], Array]
    generator: torch.Generator

    def append_fixed_coordinates(self, learned: Array) -> Array:
        """Return the whole latent: the encoder's coordinates, then the fixed ones."""
        if self.fixed_coordinates is None:
            return learned
        return get_namespace(learned).concatenate([learned, self.fixed_coordinates], axis=-1)


class Objective(nn.Module):
    """What a model minimizes. Its own parameters are trained without weight decay."""

    def forward(self, network: Any, batch: Batch) -> dict[str, Tensor]:
        """Return the batch's scalar loss terms by name; ``total_loss`` is minimized."""
        raise NotImplementedError

    def start_epoch(self, finished_epoch_count: int) -> None:
        """Update any value that follows a schedule."""

    def get_diagnostics(self, latent: Tensor) -> dict[str, float]:
        """Return values to report beside the losses, given the training samples' latent."""
        return {}
