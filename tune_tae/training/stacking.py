"""Joining the modules of several members into one, so that a step trains them all."""

import copy
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from tune_tae.preprocessing.training_set import TrainingSet

Module = TypeVar("Module", bound=nn.Module)

# On wider inputs the products dominate a step, and stacking would only copy the inputs.
_MAX_STACKED_INPUT_COUNT = 1024
# An epoch takes as many samples from each member as the smallest member has.
_MIN_SIZE_RATIO = 0.8


def can_stack_members(training_sets: Sequence[TrainingSet]) -> bool:
    """Return whether the training sets are narrow enough, and alike enough, to train as a stack."""
    sample_counts, input_counts = zip(*(s.rows.inputs.shape for s in training_sets), strict=True)
    return (
        max(input_counts) <= _MAX_STACKED_INPUT_COUNT
        and min(sample_counts) >= _MIN_SIZE_RATIO * max(sample_counts)
        and len({training_set.floor is None for training_set in training_sets}) == 1
    )


@torch.no_grad()
def stack_modules(modules: Sequence[Module]) -> Module:
    """Return a copy of the first module in which every tensor has a leading member axis.

    Smaller tensors are padded with zeros. A weight for a padded input or output has a gradient
    of zero, and so stays zero.
    """
    replacements: dict[int, Any] = {}
    for tensors in zip(*map(_get_tensors, modules), strict=True):
        shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors), strict=True)]
        stacked = tensors[0].new_zeros(len(tensors), *shape)
        for member, tensor in enumerate(tensors):
            _get_member_tensor_view(stacked, member, tensor).copy_(tensor)
        is_parameter = isinstance(tensors[0], nn.Parameter)
        replacements[id(tensors[0])] = nn.Parameter(stacked) if is_parameter else stacked
    return copy.deepcopy(modules[0], replacements)


def link_member_tensors(stack: Module, modules: Sequence[Module]) -> None:
    """Make the tensors of `modules` views of those of `stack`, so that training it trains them."""
    for member, module in enumerate(modules):
        for tensor, stacked in zip(_get_tensors(module), _get_tensors(stack), strict=True):
            tensor.data = _get_member_tensor_view(stacked, member, tensor)


def _get_member_tensor_view(stacked: Tensor, member: int, unpadded: Tensor) -> Tensor:
    return stacked.detach()[member][tuple(slice(size) for size in unpadded.shape)]


def _get_tensors(module: nn.Module) -> list[Tensor]:
    return [*module.parameters(), *module.buffers()]
