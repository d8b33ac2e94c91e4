"""A plug-in loss that can also simulate a CUDA error, in a directory that workers cannot import."""

import os

import tune_tae
from tune_tae.core.hyperparameter import Hyperparameter

_failed_process_ids = []


def compute_absolute_error(input_distances, latent_distances):
    if os.getpid() in _failed_process_ids:
        raise AssertionError("the worker was reused after a CUDA error")
    return (input_distances - latent_distances).abs().mean()


@tune_tae.register_loss
class AbsoluteLossSpec(tune_tae.LossSpec):
    name = "absolute"
    hyperparameters = {"simulate_fault": Hyperparameter(False)}  # noqa: RUF012

    def build_loss(self, config):
        if config.simulate_fault:
            _failed_process_ids.append(os.getpid())
            raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
        return compute_absolute_error
