"""torch's fused Adam kernel on plain tensors.

Unlike `torch.optim.Adam`, this state can be stored without pickle, creating it does not import
torch's compiler, which costs every worker a second, and a step can update one
parameter at a time.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from tune_tae.losses.arrays import view_as_array

_ALIGNMENT = 16  # Values; vectorized kernels prefer aligned addresses.


class FusedAdam:
    """Adam with torch's default betas and epsilon, and `weight_decay` added to the gradient.

    The parameters' values move into the optimizer's storage.
    Call `start_step` once in each step, and then `update_parameters` once for each parameter.
    """

    def __init__(self, parameters: Iterable[Tensor], *, weight_decay: float, device: str) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._weight_decay = weight_decay
        sizes = [math.ceil(p.numel() / _ALIGNMENT) * _ALIGNMENT for p in self.parameters]
        shape = 3, sum(sizes)
        # NumPy backs one large array with huge pages, which spares the CPU address translations.
        storage = (
            torch.from_numpy(np.zeros(shape, dtype=np.float32))
            if device == "cpu"
            else torch.zeros(shape, device=device)
        )
        self._state: dict[int, tuple[Tensor, ...]] = {}
        for parameter, columns in zip(self.parameters, storage.split(sizes, dim=1), strict=True):
            values, *moments = columns[:, : parameter.numel()]
            parameter.data = values.view_as(parameter).copy_(parameter.detach())
            self._state[id(parameter)] = values, *moments
        # On the device, where a CUDA graph reads them.
        scalars = torch.zeros(2, device=device)
        self._step_count, self._learning_rate = scalars
        self._scalars = view_as_array(scalars, scalars.is_cpu)

    def start_step(self, learning_rate: float) -> None:
        """Advance the step count, and set the step's learning rate."""
        # Assigning to a slice fills it on the device; assigning to an element would wait for it.
        self._scalars[:1] += 1
        self._scalars[1:] = learning_rate

    def update_parameters(self, parameters: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
        """Update some of the parameters in place, given a flat, contiguous gradient for each."""
        if not parameters:
            return
        values, first_moments, second_moments = zip(
            *(self._state[id(p)] for p in parameters), strict=True
        )
        torch._fused_adam_(
            values,
            list(gradients),
            first_moments,
            second_moments,
            [],
            [self._step_count] * len(values),
            lr=self._learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self._weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def get_state(self) -> list[Tensor]:
        """Return the first moments, second moments and step counts, as a checkpoint stores them."""
        moments = [entry[order] for order in (1, 2) for entry in self._state.values()]
        return moments + [self._step_count] * len(self.parameters)
