"""Samples on a device: their batches, and each batch's distances in the full feature space."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from tune_tae.core.trial_config import TrialConfig
from tune_tae.losses.arrays import Array, fill_diagonal, get_namespace, view_as_array
from tune_tae.losses.distances import MIN_DIVISOR, differentiate_distances
from tune_tae.models.objective import Batch
from tune_tae.models.tensors import convert_to_tensor
from tune_tae.preprocessing.projected_samples import ProjectedSamples


class MemberSamples(NamedTuple):
    """The samples of one member."""

    samples: ProjectedSamples
    scale: float
    """Feature units per input unit."""
    fixed_coordinates: np.ndarray | None


class MinibatchLoader:
    """Draws batches from the samples of one or several members.

    Parameters
    ----------
    members : sequence of MemberSamples
    config : TrialConfig
        Gives the batch size and the distance metric.
    device : str
    is_stacked : bool
        Whether batches have a leading member axis; required for several members.
    uses_numpy : bool
        Whether batches hold NumPy arrays in place of tensors.

    Attributes
    ----------
    batch_count : int
        The number of batches in an epoch.
    """

    def __init__(
        self,
        members: Sequence[MemberSamples],
        config: TrialConfig,
        device: str,
        is_stacked: bool = False,
        uses_numpy: bool = False,
    ) -> None:
        self._metric, self._device, self._uses_numpy = config.metric, device, uses_numpy
        self._member_shape = (len(members),) if is_stacked else ()
        sets = [member.samples for member in members]
        self._sample_counts = [len(samples) for samples in sets]
        self._start_indices = np.cumsum([0, *self._sample_counts[:-1]]).tolist()
        self.batch_count = math.ceil(min(self._sample_counts) / config.batch_size)

        self._inputs = self._concatenate_arrays([samples.inputs for samples in sets])
        fixed = [m.fixed_coordinates for m in members if m.fixed_coordinates is not None]
        self._fixed_coordinates = self._concatenate_arrays(fixed) if fixed else None
        self._scales = self._stack_scalars([member.scale for member in members])
        self._mean_residuals = self._stack_scalars([samples.residuals.mean() for samples in sets])
        self._residuals = self._concatenate_arrays([samples.residuals for samples in sets])
        self._sums = self._concatenate_arrays([samples.row_sums for samples in sets])
        is_centered = config.metric == "pearson"
        self._norms = self._concatenate_arrays(
            [np.sqrt((s.norms**2 - is_centered * s.row_sums**2).clip(0)) for s in sets]
        )
        matrices = [s.squared_distances for s in sets if s.squared_distances is not None]
        is_tabulated = config.uses_hyperparameter("loss") and len(matrices) == len(sets)
        self._distance_table = self._tabulate_distances(matrices) if is_tabulated else None

    def shuffle_indices(self, generators: Sequence[torch.Generator]) -> list[Array]:
        """Return an epoch's sample indices in near-equal batches, so that none has one sample.

        Each member contributes a random subset as large as the smallest member.
        """
        epoch_size = min(self._sample_counts)
        orders = [
            torch.randperm(count, generator=generator)[:epoch_size] + start
            for count, start, generator in zip(
                self._sample_counts, self._start_indices, generators, strict=True
            )
        ]
        order = torch.stack(orders).view(*self._member_shape, epoch_size)
        batches = order.to(self._device, non_blocking=True).tensor_split(self.batch_count, dim=-1)
        return [view_as_array(index, self._uses_numpy) for index in batches]

    def load_batch(self, index: Array, generator: torch.Generator) -> Batch:
        """Return the samples at `index`, one of the results of `shuffle_indices`."""
        fixed = self._fixed_coordinates
        return Batch(
            inputs=self._inputs[index],
            fixed_coordinates=None if fixed is None else fixed[index],
            mean_residual=self._mean_residuals,
            compute_input_distances=partial(self._compute_distances, index),
            generator=generator,
        )

    def _convert_array(self, array: np.ndarray) -> Array:
        return view_as_array(convert_to_tensor(array, self._device), self._uses_numpy)

    def _concatenate_arrays(self, arrays: Sequence[np.ndarray]) -> Array:
        """Join the members' rows, with zeros for the columns that a member lacks."""
        if len(arrays) == 1:
            return self._convert_array(arrays[0])
        if arrays[0].ndim == 2:
            width = max(array.shape[1] for array in arrays)
            arrays = [np.pad(array, [(0, 0), (0, width - array.shape[1])]) for array in arrays]
        return self._convert_array(np.concatenate(arrays))

    def _stack_scalars(self, values: Sequence[float]) -> Array:
        return self._convert_array(np.reshape(values, self._member_shape))

    def _tabulate_distances(self, matrices: Sequence[np.ndarray]) -> tuple[Array, Array]:
        """Return distances and offsets: samples i and j are `distances[offsets[i] + j]` apart."""
        xp, distances, offsets, position = get_namespace(self._inputs), [], [], 0
        for matrix, start in zip(matrices, self._start_indices, strict=True):
            rows = xp.arange(len(matrix), device=self._device)
            distances.append(
                self._convert_to_metric(self._convert_array(matrix), rows + start).ravel()
            )
            offsets.append(position + rows * len(matrix) - start)
            position += matrix.size
        return xp.concatenate(distances), xp.concatenate(offsets)

    def _compute_distances(self, index: Array) -> Array:
        if self._distance_table is not None:
            distances, offsets = self._distance_table
            return distances.take(offsets[index][..., :, None] + index[..., None, :])
        # What the components omit from two samples is taken to be orthogonal.
        projected, _ = differentiate_distances(self._inputs[index], "euclidean")
        residuals = self._residuals[index][..., None]
        squared = (projected * self._scales[..., None, None]) ** 2 + residuals + residuals.mT
        return self._convert_to_metric(squared, index)

    def _convert_to_metric(self, squared: Array, index: Array) -> Array:
        """Convert squared Euclidean distances by the law of cosines."""
        if self._metric == "euclidean":
            return fill_diagonal(squared**0.5, 0)
        if self._metric == "pearson":
            sums = self._sums[index][..., None]
            squared = squared - (sums - sums.mT) ** 2
        norms = self._norms[index][..., None]
        angular = (squared - (norms - norms.mT) ** 2) / (2 * norms * norms.mT + MIN_DIVISOR)
        return fill_diagonal(angular.clip(0, 2), 0)
