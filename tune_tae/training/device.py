"""The choice between the CPU and a GPU."""

import torch

from tune_tae.core.errors import UserError
from tune_tae.core.workload import Workload


def resolve_device(requested_device: str, workload: Workload | None = None) -> str:
    """Return ``"cuda"`` or ``"cpu"`` for a value of ``--device``.

    Parameters
    ----------
    requested_device : {"auto", "cpu", "cuda"}
    workload : Workload, optional
        Trials that run one at a time. With it, ``auto`` takes a GPU only if that is faster.

    Raises
    ------
    UserError
        If `requested_device` is ``"cuda"`` and torch finds no GPU.
    """
    if requested_device == "auto" and workload and not workload.is_faster_on_gpu(1, 1):
        return "cpu"
    if requested_device == "cuda" and not torch.cuda.is_available():
        raise UserError("--device is 'cuda', but no GPU is available to torch; use --device cpu")
    return "cuda" if requested_device != "cpu" and torch.cuda.is_available() else "cpu"
