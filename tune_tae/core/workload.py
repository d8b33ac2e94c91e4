"""A rough estimate of training time on CPUs and on GPUs, from which ``--device auto`` chooses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from tune_tae.core.trial_config import TrialConfig

# The GPU figures are assumptions, not measurements; benchmarks/gpu.py measures the step times.
_CPU_STEP_SECONDS, _CPU_FLOPS = 1.5e-3, 55e9
_GRAPH_STEP_SECONDS, _EAGER_STEP_SECONDS, _GPU_FLOPS = 1.2e-3, 2e-3, 5e12
_GPU_STARTUP_SECONDS, _GPU_TRIAL_SECONDS = 3.0, 0.1


@dataclass(frozen=True)
class Workload:
    """The estimated seconds of an average trial on one CPU core and on one GPU."""

    cpu_seconds: float
    gpu_seconds: float
    trial_count: int = 1

    def is_faster_on_gpu(self, cpu_count: int, gpu_count: int) -> bool:
        """Return whether `gpu_count` GPUs finish before `cpu_count` cores.

        Trials that share a GPU take turns on it, so sharing adds no throughput.
        """
        if not gpu_count:
            return False
        cpu_seconds = self.cpu_seconds * math.ceil(self.trial_count / cpu_count)
        gpu_seconds = self.gpu_seconds * math.ceil(self.trial_count / gpu_count)
        return _GPU_STARTUP_SECONDS + gpu_seconds < cpu_seconds


def estimate_workload(
    configs: Sequence[TrialConfig],
    input_shape: tuple[int, ...],
    epoch_count: int,
    *,
    fold_count: int = 1,
    trial_count: int = 1,
    thread_count: int = 1,
) -> Workload:
    """Estimate the training time of trials like `configs`.

    Parameters
    ----------
    configs : sequence of TrialConfig
        Representative configurations.
    input_shape : (sample_count, input_count)
        The shape of one fold's training inputs.
    epoch_count : int
        The epochs of an average trial.
    fold_count, trial_count : int
    thread_count : int
        The CPU threads of each trial.
    """
    sample_count, input_count = input_shape
    cpu_seconds, gpu_seconds = [], []
    for config in configs:
        step_count = epoch_count * math.ceil(sample_count / config.batch_size)
        # A weight takes a multiplication and an addition in each of three products.
        parameter_count = config.model_spec.count_parameters(config, input_count)
        flop_count = 6 * parameter_count * sample_count * epoch_count * fold_count
        cpu_overhead = step_count * fold_count * _CPU_STEP_SECONDS
        cpu_seconds.append(cpu_overhead + flop_count / (_CPU_FLOPS * thread_count))
        gpu_step = (
            _GRAPH_STEP_SECONDS if config.supports_stacking else fold_count * _EAGER_STEP_SECONDS
        )
        gpu_seconds.append(_GPU_TRIAL_SECONDS + step_count * gpu_step + flop_count / _GPU_FLOPS)
    return Workload(fmean(cpu_seconds), fmean(gpu_seconds), trial_count)
