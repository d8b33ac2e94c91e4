"""The one training loop, for every model, on components or features, on any device."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tune_tae.core.trial_config import TrialConfig
from tune_tae.models.apply import apply_function_in_batches
from tune_tae.models.build import get_stored_tensors
from tune_tae.models.tensors import set_matmul_precision
from tune_tae.preprocessing.projected_samples import ProjectedSamples
from tune_tae.preprocessing.training_set import TrainingSet
from tune_tae.training.member_group import Member, MemberGroup
from tune_tae.training.minibatch import MemberSamples, MinibatchLoader
from tune_tae.training.stacking import can_stack_members
from tune_tae.training.torch_settings import flush_denormals


class Trainer:
    """Trains one configuration on several training sets: one member for each fold.

    An epoch's randomness derives from the member's seed and the epoch number, so that resuming
    from a checkpoint changes nothing. No member depends on the values of another member.

    Parameters
    ----------
    config : TrialConfig
        The hyperparameters of all members.
    training_sets : sequence of TrainingSet
        One for each member.
    seeds : sequence of int
        One for each member.
    device : {"cpu", "cuda"}
    fixed_coordinates : sequence of ndarray of shape (sample_count, supervised_dims), optional
        For each member, the last latent coordinates of its training samples.

    Attributes
    ----------
    epoch : int
        The number of finished epochs.
    members : list of Member
        Each member's network and objective.
    """

    def __init__(
        self,
        config: TrialConfig,
        training_sets: Sequence[TrainingSet],
        *,
        seeds: Sequence[int],
        device: str = "cpu",
        fixed_coordinates: Sequence[np.ndarray] | None = None,
    ) -> None:
        self.config, self.device, self.epoch = config, device, 0
        all_fixed = [None] * len(seeds) if fixed_coordinates is None else fixed_coordinates
        self.members = [
            self._create_member(*arguments)
            for arguments in zip(training_sets, seeds, all_fixed, strict=True)
        ]
        is_one_stack = config.supports_stacking and can_stack_members(training_sets)
        groups = [self.members] if is_one_stack else [[member] for member in self.members]
        self._groups = [MemberGroup(members, config, device) for members in groups]

    def train_until_epoch(self, epoch: int) -> float:
        """Train up to `epoch`, and return the last epoch's loss, averaged over the members.

        Raises
        ------
        FloatingPointError
            If the loss is not finite.
        """
        loss = float("nan")
        with flush_denormals(), set_matmul_precision("bf16"), np.errstate(all="ignore"):
            while self.epoch < epoch:
                losses = [group.train_epoch(self.epoch) for group in self._groups]
                loss = torch.cat(losses).mean().item()
                self.epoch += 1
                if not np.isfinite(loss):
                    raise FloatingPointError(
                        f"the loss is non-finite: {loss} in epoch {self.epoch}; decrease "
                        f"learning_rate (currently {self.config.learning_rate:g}) or the weight of "
                        "the topological loss"
                    )
        return loss

    def should_stop_early(self, best_epoch: int) -> bool:
        """Return whether further epochs are unlikely to improve on `best_epoch`."""
        return all(g.schedule.should_stop_early(self.epoch, best_epoch) for g in self._groups)

    def encode(
        self, member: int, inputs: np.ndarray, fixed_coordinates: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the whole latent, of shape (sample_count, latent_dim): learned, then fixed."""
        fixed = self._validate_fixed_coordinates(fixed_coordinates, len(inputs))
        learned = apply_function_in_batches(
            self.members[member].network.encode, inputs, self.device
        )
        return learned if fixed is None else np.hstack([learned, fixed], dtype=np.float32)

    def decode(self, member: int, latent: np.ndarray) -> np.ndarray:
        """Return the reconstructed inputs, of shape (sample_count, input_count)."""
        return apply_function_in_batches(self.members[member].network.decode, latent, self.device)

    @torch.no_grad()
    def compute_losses(
        self, member: int, samples: ProjectedSamples, fixed_coordinates: np.ndarray | None = None
    ) -> dict[str, float]:
        """Return the objective's terms on held-out samples; none for fewer than two samples."""
        if len(samples) < 2:
            return {}
        network, objective, data, _ = self.members[member]
        fixed = self._validate_fixed_coordinates(fixed_coordinates, len(samples))
        held_out = MemberSamples(samples, data.scale, fixed)
        loader = MinibatchLoader([held_out], self.config, self.device)
        generator = torch.Generator().manual_seed(0)
        terms = [
            objective(network, loader.load_batch(index, generator))
            for index in loader.shuffle_indices([generator])
        ]
        return {name: torch.stack([t[name] for t in terms]).mean().item() for name in terms[0]}

    def get_diagnostics(self, member: int, latent: np.ndarray) -> dict[str, float]:
        """Return the objective's diagnostics, given the latent of the member's training samples.

        Call it after `compute_losses`: ``sinkhorn_error`` is that of its last batch.
        """
        return self.members[member].objective.get_diagnostics(torch.from_numpy(latent))

    def get_weights(self, member: int) -> dict[str, np.ndarray]:
        """Return a copy of the member's network tensors, by stored name."""
        tensors = get_stored_tensors(self.members[member].network, self.config.model_spec)
        return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}

    def get_state(self) -> dict[str, np.ndarray]:
        """Return all that resuming needs except the epoch; on the CPU the arrays are views."""
        return {name: tensor.cpu().numpy() for name, tensor in self._get_state_tensors().items()}

    def load_state(self, state: Mapping[str, np.ndarray], epoch: int) -> None:
        """Resume from the result of `get_state` after `epoch` epochs."""
        for name, tensor in self._get_state_tensors().items():
            # A version 1 checkpoint has no member axis.
            tensor.copy_(torch.from_numpy(state[name]).view(tensor.shape))
        self.epoch = epoch

    def _validate_fixed_coordinates(
        self, fixed_coordinates: np.ndarray | None, sample_count: int
    ) -> np.ndarray | None:
        expected_shape = sample_count, self.config.supervised_dims
        shape = (sample_count, 0) if fixed_coordinates is None else fixed_coordinates.shape
        if shape != expected_shape:
            raise ValueError(f"fixed_coordinates must have shape {expected_shape}, got {shape}")
        return fixed_coordinates if self.config.supervised_dims else None

    def _create_member(
        self, training_set: TrainingSet, seed: int, fixed_coordinates: np.ndarray | None
    ) -> Member:
        spec, samples = self.config.model_spec, training_set.rows
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            network = spec.build_network(self.config, samples.inputs.shape[1])
            spec.initialize_network(network, training_set)
            objective: Any = spec.build_objective(self.config, training_set)
        fixed = self._validate_fixed_coordinates(fixed_coordinates, len(samples))
        data = MemberSamples(samples, training_set.scale, fixed)
        return Member(network.to(self.device).eval(), objective.to(self.device), data, seed)

    def _get_state_tensors(self) -> dict[str, Tensor]:
        return {
            (f"group{number}.{name}" if number else name): tensor
            for number, group in enumerate(self._groups)
            for name, tensor in group.get_state_tensors().items()
        }
