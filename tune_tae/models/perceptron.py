"""A multilayer perceptron, and the training pass of a stack of them in batched products."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tune_tae.losses.arrays import Array, get_namespace, view_as_array, view_as_tensor
from tune_tae.models.objective import ParameterUpdate

_NEGATIVE_SLOPE = 0.2
_MOMENTUM, _EPSILON = 0.1, 1e-5
_leaky_relu_backward = torch.ops.aten.leaky_relu_backward.grad_input
_batch_norm_backward = torch.ops.aten.native_batch_norm_backward.default


def build_perceptron(sizes: list[int]) -> nn.Sequential:
    """Return hidden layers of Linear, BatchNorm and LeakyReLU, and a linear output layer.

    Parameters
    ----------
    sizes : list of int
        The input count, the hidden widths and the output count.
    """
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(sizes[:-1]):
        layers += [
            nn.Linear(fan_in, fan_out, bias=False),  # BatchNorm would cancel a bias.
            nn.BatchNorm1d(fan_out, _EPSILON, _MOMENTUM),
            nn.LeakyReLU(_NEGATIVE_SLOPE, inplace=True),
        ]
    return nn.Sequential(*layers, nn.Linear(sizes[-2], sizes[-1]))


class StackedPerceptron:
    """Trains a stack of perceptrons without autograd.

    The backward pass updates each layer as soon as it has its gradient, while both are in the
    CPU's cache, so all layers share one gradient buffer.

    Parameters
    ----------
    layers : torch.nn.Sequential
        The result of `stack_modules` for those of `build_perceptron`.
    update_parameters : ParameterUpdate
    uses_numpy : bool
        Whether the arrays are NumPy's, whose BLAS is a fifth faster than torch's on AMD CPUs.
    """

    def __init__(self, layers: Any, update_parameters: ParameterUpdate, uses_numpy: bool) -> None:
        linears, norms = list(layers)[::3], list(layers)[1::3]
        self._update_parameters, self._uses_numpy = update_parameters, uses_numpy
        self._member_count = len(linears[0].weight)
        self._parameters = [
            *([linear.weight, n.weight, n.bias] for linear, n in zip(linears, norms, strict=False)),
            [linears[-1].weight, linears[-1].bias],
        ]
        self._weights = [view_as_array(linear.weight, uses_numpy) for linear in linears]
        self._bias = view_as_array(linears[-1].bias, uses_numpy)[:, None]
        self._norm_tensors: list[Any] = [
            [t.detach().view(-1) for t in (n.weight, n.bias, n.running_mean, n.running_var)]
            for n in norms
        ]
        buffer = linears[0].weight.new_empty(max(linear.weight.numel() for linear in linears))
        self._gradients = [buffer[: linear.weight.numel()] for linear in linears]
        self._gradient_arrays = [
            view_as_array(gradient, uses_numpy).reshape(weight.shape)
            for gradient, weight in zip(self._gradients, self._weights, strict=True)
        ]
        self._xp = get_namespace(self._bias)
        self._layer_inputs: list[Array] = []
        self._saved_tensors: list[tuple[Tensor, list[Tensor], Tensor]] = []

    def run_forward_pass(self, inputs: Array) -> Array:
        """Map (member_count, batch_size, input_count) to (..., output_count), in training mode."""
        self._layer_inputs, self._saved_tensors = [inputs], []
        for weight, norm_tensors in zip(self._weights, self._norm_tensors, strict=False):
            linear = self._multiply_into_batch_norm_layout(self._layer_inputs[-1], weight.mT)
            arguments: Any = (*norm_tensors, True, _MOMENTUM, _EPSILON)
            activation, *moments = torch.native_batch_norm(linear, *arguments)
            functional.leaky_relu_(activation, _NEGATIVE_SLOPE)
            self._saved_tensors.append((linear, moments, activation))
            self._layer_inputs.append(self._split_members(activation))
        return self._layer_inputs[-1] @ self._weights[-1].mT + self._bias

    def run_backward_pass(self, gradient: Array, *, needs_input_gradient: bool) -> Array:
        """Update all parameters, given the `gradient` of the last output; return the input's."""
        vector_gradients = [view_as_tensor(gradient.sum(axis=1).ravel())]
        for depth in range(len(self._weights) - 1, 0, -1):
            columns = self._multiply_into_batch_norm_layout(gradient, self._weights[depth])
            linear, moments, activation = self._saved_tensors.pop()
            _leaky_relu_backward(columns, activation, _NEGATIVE_SLOPE, True, grad_input=columns)
            gain = self._norm_tensors[depth - 1][0]
            columns, *norm_gradients = _batch_norm_backward(
                columns, linear, gain, None, None, *moments, True, _EPSILON, (True, True, True)
            )
            # The update comes last, since it evicts the activations from the CPU's cache.
            self._update_layer(depth, gradient, vector_gradients)
            gradient, vector_gradients = self._split_members(columns), norm_gradients
        input_gradient = gradient @ self._weights[0] if needs_input_gradient else None
        self._update_layer(0, gradient, vector_gradients)
        return input_gradient

    def _update_layer(self, depth: int, gradient: Array, vector_gradients: list[Tensor]) -> None:
        self._xp.matmul(gradient.mT, self._layer_inputs.pop(), out=self._gradient_arrays[depth])
        self._update_parameters(
            self._parameters[depth], [self._gradients[depth], *vector_gradients]
        )

    def _split_members(self, columns: Tensor) -> Array:
        """View (batch_size, member_count * width) as (member_count, batch_size, width)."""
        array = columns.numpy() if self._uses_numpy else columns
        return array.reshape(len(array), self._member_count, -1).swapaxes(0, 1)

    def _multiply_into_batch_norm_layout(self, left: Array, right: Array) -> Tensor:
        """Return the product as (batch_size, member_count * width), the layout of BatchNorm."""
        shape = left.shape[1], self._member_count, right.shape[2]
        product = self._xp.empty(shape, dtype=left.dtype, device=left.device)
        self._xp.matmul(left, right, out=product.swapaxes(0, 1))
        return view_as_tensor(product.reshape(len(product), -1))
