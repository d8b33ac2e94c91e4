"""The training step of a stack of topological autoencoders, without autograd."""

from typing import Any

import torch
from torch import Tensor

from tune_tae.losses.arrays import Array, get_namespace, view_as_array, view_as_tensor
from tune_tae.losses.distances import differentiate_distances
from tune_tae.losses.kendall import differentiate_weighted_loss
from tune_tae.models.objective import Batch, ParameterUpdate
from tune_tae.models.perceptron import StackedPerceptron
from tune_tae.models.tae import TopologicalNetwork, TopologicalObjective


class TopologicalStep:
    """Computes the value and the gradients of `TopologicalObjective`, and applies them.

    Parameters
    ----------
    network : TopologicalNetwork
        A result of `stack_modules`, so that every tensor has a leading member axis.
    objective : TopologicalObjective
        Likewise, with a `DistanceLoss` or no topological loss.
    update_network, update_objective : ParameterUpdate
    uses_numpy : bool
        Whether batches hold NumPy arrays.
    """

    def __init__(
        self,
        network: TopologicalNetwork,
        objective: TopologicalObjective,
        update_network: ParameterUpdate,
        update_objective: ParameterUpdate,
        uses_numpy: bool,
    ) -> None:
        def view_tensor(tensor: Tensor) -> Array:
            return view_as_array(tensor, uses_numpy)

        self._config, self._loss = objective.config, objective.topological_loss
        self._encoder = StackedPerceptron(network.encoder, update_network, uses_numpy)
        self._decoder = StackedPerceptron(network.decoder, update_network, uses_numpy)
        self._skip: Any = None
        if (skip := network.skip) is not None:
            self._skip = (
                view_tensor(skip.mean[:, None]),
                view_tensor(skip.axes),
                view_tensor(skip.latent_scale)[:, None, None],
            )
        minimum = network.output_minimum
        self._output_minimum = None if minimum is None else view_tensor(minimum[:, None])
        self._error_weight = view_tensor(objective.error_weight)
        self._residual_weight = view_tensor(objective.residual_weight)
        self._update_objective, self._parameters = update_objective, list(objective.parameters())
        self._loss_parameters = (
            [view_tensor(p) for p in self._loss.parameters()] if self._loss else []
        )
        weighting = objective.weighting
        self._log_variances = view_tensor(weighting.log_variances) if weighting else None
        self._xp = get_namespace(self._error_weight)

    @torch.inference_mode()
    def __call__(self, batch: Batch) -> Array:
        """Train on `batch`, and return each member's total loss."""
        xp, inputs = self._xp, batch.inputs
        learned = self._encoder.run_forward_pass(inputs)
        if self._skip:
            mean, axes, latent_scale = self._skip
            learned += (inputs - mean) @ axes.mT / latent_scale
        latent = batch.append_fixed_coordinates(learned)
        output = self._decoder.run_forward_pass(latent)
        if self._skip:
            output += (learned * latent_scale) @ axes + mean
        minimum = self._output_minimum
        errors = (output if minimum is None else xp.maximum(output, minimum)) - inputs
        error_weight = self._error_weight / inputs.shape[1]
        reconstruction = error_weight * xp.linalg.vecdot(errors, errors).sum(axis=1)
        reconstruction += self._residual_weight * batch.mean_residual

        latent_gradient: Array = 0
        total, reconstruction_weight = reconstruction, 1
        if self._loss is not None:
            total, reconstruction_weight, latent_gradient = self._add_topological_loss(
                reconstruction, latent, batch.compute_input_distances()
            )
        errors *= (2 * reconstruction_weight * error_weight)[:, None, None]
        if minimum is not None:
            errors *= output >= minimum
        latent_gradient += self._decoder.run_backward_pass(errors, needs_input_gradient=True)
        learned_gradient = latent_gradient[..., : learned.shape[-1]]
        if self._skip:
            learned_gradient = learned_gradient + errors @ axes.mT * latent_scale
        self._encoder.run_backward_pass(learned_gradient, needs_input_gradient=False)
        return total

    def _add_topological_loss(
        self, reconstruction: Array, latent: Array, input_distances: Array
    ) -> tuple[Array, Array, Array]:
        """Update the objective; return the total and its gradients in the first two arguments."""
        xp, config = self._xp, self._config
        latent_distances, distances_backward = differentiate_distances(latent, config.metric)
        topology, loss_backward = self._loss.differentiate_loss(
            input_distances, latent_distances, *self._loss_parameters
        )
        ones = xp.ones_like(topology)
        weighting_gradients: list[Array] = []
        if self._log_variances is None:
            total = reconstruction + config.topo_weight * topology
            reconstruction_weight, topology_weight = ones, config.topo_weight * ones
        else:
            terms = xp.stack([reconstruction, config.multiplier * topology], -1)
            total, weighting_backward = differentiate_weighted_loss(terms, self._log_variances)
            weights: Array
            weights, *weighting_gradients = weighting_backward(ones)
            reconstruction_weight, topology_weight = (
                weights[:, 0],
                config.multiplier * weights[:, 1],
            )
        _, distance_gradient, *loss_gradients = loss_backward(topology_weight)
        gradients = [
            view_as_tensor(each.ravel()) for each in (*loss_gradients, *weighting_gradients)
        ]
        self._update_objective(self._parameters, gradients)
        return total, reconstruction_weight, distances_backward(distance_gradient)[0]
