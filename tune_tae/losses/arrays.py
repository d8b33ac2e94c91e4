"""Arithmetic that runs on NumPy arrays and on tensors, and its adapter to autograd.

The built-in losses derive their gradients by hand, and use only operations that NumPy and torch
share. On batches this small, torch's dispatch and autograd cost more than the arithmetic, so one
CPU thread computes on NumPy views. A GPU, or several threads, run the same code on tensors.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

Array: TypeAlias = Any
"""A NumPy array, or a tensor that does not require a gradient."""
Backward = Callable[[Array], Sequence[Array | None]]
"""Maps the gradient of a function's output to the gradients of its arguments."""


def should_use_numpy(tensor: Tensor) -> bool:
    """Return whether to compute in NumPy; with several threads, two thread pools would compete."""
    is_supported = tensor.is_cpu and tensor.dtype in (torch.float32, torch.float64)
    return is_supported and torch.get_num_threads() == 1


def view_as_array(tensor: Tensor, uses_numpy: bool) -> Array:
    """Return a view of `tensor` without gradient."""
    return tensor.detach().numpy() if uses_numpy else tensor.detach()


def view_as_tensor(array: Array) -> Tensor:
    """Return a tensor that shares the memory of `array`."""
    return array if isinstance(array, Tensor) else torch.from_numpy(np.asarray(array))


def get_namespace(array: Array) -> Any:
    """Return the module, ``torch`` or ``numpy``, whose functions apply to `array`."""
    return torch if isinstance(array, Tensor) else np


def fill_diagonal(matrices: Array, value: float) -> Array:
    """Set the diagonals of square matrices in place, and return the matrices."""
    get_namespace(matrices).einsum("...ii->...i", matrices)[...] = value
    return matrices


def evaluate_loss_with_autograd(
    function: Callable[..., tuple[Array, Backward]], *tensors: Tensor
) -> Tensor:
    """Apply a function that returns its output and its `Backward`, as one autograd node."""
    return _AutogradAdapter.apply(function, *tensors)


class _AutogradAdapter(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, function: Callable[..., Any], *tensors: Tensor) -> Tensor:
        context.uses_numpy = all(map(should_use_numpy, tensors))
        with np.errstate(all="ignore"), torch.autocast(tensors[0].device.type, enabled=False):
            arrays = (view_as_array(tensor, context.uses_numpy) for tensor in tensors)
            output, context.compute_gradients = function(*arrays)
        return view_as_tensor(output).clone()  # `compute_gradients` may still need the output.

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        with np.errstate(all="ignore"):
            gradients = context.compute_gradients(view_as_array(gradient, context.uses_numpy))
        return None, *(None if each is None else view_as_tensor(each) for each in gradients)
