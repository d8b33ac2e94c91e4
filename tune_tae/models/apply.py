"""Applying an encoder or a decoder to an array of any length."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_BATCH_SIZE = 1024


def apply_function_in_batches(
    forward_function: Callable[[Tensor], Tensor], values: np.ndarray | Tensor, device: str = "cpu"
) -> np.ndarray:
    """Apply `forward_function` without gradients, with bounded memory.

    Parameters
    ----------
    forward_function : callable
        The ``encode`` or ``decode`` method of a network in evaluation mode.
    values : array of shape (sample_count, input_count)
    device : str
        The network's device.

    Returns
    -------
    ndarray of shape (sample_count, output_count)
    """
    outputs = []
    with torch.no_grad():
        for start in range(0, max(len(values), 1), _BATCH_SIZE):
            batch = values[start : start + _BATCH_SIZE]
            if isinstance(batch, np.ndarray):
                batch = torch.from_numpy(np.array(batch, dtype=np.float32, order="C"))
            outputs.append(forward_function(batch.to(device)).cpu().numpy())
    return np.concatenate(outputs)
