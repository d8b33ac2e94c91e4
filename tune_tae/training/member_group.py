"""The members that share a training step, with their batches and optimizer state."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tune_tae.core.trial_config import TrialConfig
from tune_tae.losses.arrays import Array, should_use_numpy, view_as_array
from tune_tae.models.build import Network, get_stored_tensors
from tune_tae.models.objective import Batch, Objective
from tune_tae.training.adam import FusedAdam
from tune_tae.training.cuda_graph import CudaGraphStep
from tune_tae.training.minibatch import MemberSamples, MinibatchLoader
from tune_tae.training.schedule import Schedule
from tune_tae.training.stacking import link_member_tensors, stack_modules


class Member(NamedTuple):
    """One network of a trial, with what it trains on."""

    network: Network
    objective: Objective
    data: MemberSamples
    seed: int


class MemberGroup:
    """Trains a stack of members, or one member of a model or loss that cannot be stacked.

    Parameters
    ----------
    members : sequence of Member
        Several only if ``config.supports_stacking``.
    config : TrialConfig
    device : {"cpu", "cuda"}
    """

    def __init__(self, members: Sequence[Member], config: TrialConfig, device: str) -> None:
        networks, objectives, data, self._seeds = zip(*members, strict=True)
        self._spec, is_stacked = config.model_spec, config.supports_stacking
        self._network = stack_modules(networks) if is_stacked else networks[0]
        self._objective = stack_modules(objectives) if is_stacked else objectives[0]
        uses_numpy = is_stacked and should_use_numpy(next(self._network.parameters()))
        self._loader = MinibatchLoader(data, config, device, is_stacked, uses_numpy)
        self.schedule = Schedule(config, self._loader.batch_count)
        self._optimizers = (
            FusedAdam(self._network.parameters(), weight_decay=config.weight_decay, device=device),
            FusedAdam(self._objective.parameters(), weight_decay=0, device=device),
        )
        self._stacked_step = None
        if is_stacked:
            link_member_tensors(self._network, networks)
            link_member_tensors(self._objective, objectives)
            updates = (optimizer.update_parameters for optimizer in self._optimizers)
            self._stacked_step = self._spec.build_stacked_step(
                self._network, self._objective, *updates, uses_numpy
            )
        self._generators = [torch.Generator() for _ in members]
        self._loss_sums = view_as_array(torch.zeros(len(members), device=device), uses_numpy)
        self._graph = CudaGraphStep() if is_stacked and device == "cuda" else None

    def train_epoch(self, epoch: int) -> Tensor:
        """Train the epoch numbered `epoch` from 0, and return each member's mean loss."""
        for generator, seed in zip(self._generators, self._seeds, strict=True):
            generator.manual_seed(int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0]))
        self._network.train()
        self._objective.start_epoch(epoch)
        self._loss_sums[:] = 0
        for batch_number, index in enumerate(self._loader.shuffle_indices(self._generators)):
            for optimizer in self._optimizers:
                optimizer.start_step(self.schedule.get_learning_rate(epoch, batch_number))
            if self._graph:
                self._graph.run_step(self._train_step, index)
            else:
                self._train_step(index)
        self._network.eval()
        return torch.as_tensor(self._loss_sums / self._loader.batch_count)

    def get_state_tensors(self) -> dict[str, Tensor]:
        """Return the tensors of a checkpoint, by stored name."""
        moments = [tensor for optimizer in self._optimizers for tensor in optimizer.get_state()]
        return {
            **get_stored_tensors(self._network, self._spec, "network."),
            **get_stored_tensors(self._objective, self._spec, "objective."),
            **{f"adam.{number}": tensor for number, tensor in enumerate(moments)},
        }

    def _train_step(self, index: Array) -> None:
        batch = self._loader.load_batch(index, self._generators[0])
        self._loss_sums += (self._stacked_step or self._run_autograd_step)(batch)

    def _run_autograd_step(self, batch: Batch) -> Tensor:
        loss = self._objective(self._network, batch)["total_loss"]
        parameters = [each for optimizer in self._optimizers for each in optimizer.parameters]
        gradients = iter(torch.autograd.grad(loss, parameters, materialize_grads=True))
        for optimizer in self._optimizers:
            optimizer.update_parameters(
                optimizer.parameters,
                [next(gradients).contiguous().view(-1) for _ in optimizer.parameters],
            )
        return loss.detach()
