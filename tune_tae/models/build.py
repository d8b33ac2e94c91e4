"""Creating a network from a configuration, and converting its tensors to and from stored names."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from tune_tae.core.specs import ModelSpec
from tune_tae.core.trial_config import TrialConfig

Network: TypeAlias = Any
"""A torch module with the methods ``encode(inputs)`` and ``decode(latent)``."""


def restore_network(
    config: TrialConfig, input_count: int, weights: Mapping[str, np.ndarray]
) -> Network:
    """Return a trained network on the CPU, in evaluation mode.

    Parameters
    ----------
    config : TrialConfig
        The hyperparameters that it was trained with.
    input_count : int
        Columns of its inputs.
    weights : mapping of str to ndarray
        Its tensors, by stored name.
    """
    spec = config.model_spec
    with torch.random.fork_rng(devices=[]):
        network = spec.build_network(config, input_count)
    attribute_names = {stored: name for name, stored in spec.stored_tensor_names.items()}
    network.load_state_dict(
        {_rename_tensor(name, attribute_names): torch.tensor(a) for name, a in weights.items()}
    )
    return network.eval().requires_grad_(False)


def get_stored_tensors(module: nn.Module, spec: ModelSpec, prefix: str = "") -> dict[str, Tensor]:
    """Return the parameters and buffers of a network or an objective, by stored name."""
    return {
        prefix + _rename_tensor(name, spec.stored_tensor_names): tensor
        for name, tensor in module.state_dict().items()
    }


def _rename_tensor(name: str, replacements: Mapping[str, str]) -> str:
    return ".".join(replacements.get(part, part) for part in name.split("."))
