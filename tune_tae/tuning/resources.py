"""The number of concurrent trials, and the CPUs and GPU share of each."""

from collections.abc import Sequence
from dataclasses import dataclass

from tune_tae.core.config import ResourceConfig
from tune_tae.core.errors import UserError
from tune_tae.core.workload import Workload

WORKER_BASE_BYTES = 500e6
# Ray stores fractional resources with four decimal places.
_GPU_SHARE_PRECISION = 1e4


@dataclass(frozen=True)
class ResourceRequest:
    """Size of the pending work."""

    trial_count: int
    model_bytes: float = 0
    """Estimated training memory of the largest trial, without the worker process itself."""
    device: str = "auto"
    workload: Workload | None = None
    """With it, the device ``"auto"`` takes GPUs only if they are estimated to be faster."""

    @property
    def trial_bytes(self) -> float:
        """Estimated memory of one worker process while it trains."""
        return WORKER_BASE_BYTES + self.model_bytes


@dataclass(frozen=True)
class NodeResources:
    """What one machine offers to the search."""

    cpu_count: int
    gpu_count: int
    memory_bytes: float


@dataclass(frozen=True)
class ResourceAllocation:
    """What the trials of a search use."""

    max_concurrent_trials: int
    cpus_per_trial: int
    gpus_per_trial: float

    def __str__(self) -> str:
        gpu = f" and {self.gpus_per_trial:.2g} of a GPU" if self.gpus_per_trial else ""
        return f"{self.max_concurrent_trials} at a time, each with {self.cpus_per_trial} CPU{gpu}"


def allocate_resources(
    config: ResourceConfig, request: ResourceRequest, nodes: Sequence[NodeResources]
) -> ResourceAllocation:
    """Fit as many trials on `nodes` as their CPUs, GPUs and memory allow.

    Parameters
    ----------
    config : ResourceConfig
        Source of `cpus`, `cpus_per_trial` and `trials_per_gpu`. A trial cannot span nodes, so
        `cpus_per_trial` is capped at the CPU count of the largest usable node.
    request : ResourceRequest
        Pending work.
    nodes : sequence of NodeResources
        Machines with at least one CPU.

    Returns
    -------
    ResourceAllocation
        At least one concurrent trial, even if the memory estimate exceeds every node.

    Raises
    ------
    UserError
        If the device is ``"cuda"`` and no node has a GPU.
    """
    gpu_nodes = [node for node in nodes if node.gpu_count and request.device != "cpu"]
    if request.device == "cuda" and not gpu_nodes:
        raise UserError("--device is 'cuda', but no GPU is available; use --device auto or cpu")
    on_cpu = _compute_trial_allocation(config, request, nodes, use_gpus=False)
    if not gpu_nodes:
        return on_cpu
    on_gpu = _compute_trial_allocation(config, request, gpu_nodes, use_gpus=True)
    if request.device == "auto" and request.workload:
        gpu_count = min(sum(node.gpu_count for node in gpu_nodes), on_gpu.max_concurrent_trials)
        if not request.workload.is_faster_on_gpu(on_cpu.max_concurrent_trials, gpu_count):
            return on_cpu
    return on_gpu


def _compute_trial_allocation(
    config: ResourceConfig,
    request: ResourceRequest,
    nodes: Sequence[NodeResources],
    *,
    use_gpus: bool,
) -> ResourceAllocation:
    cpu_limit = config.cpus or sum(node.cpu_count for node in nodes)
    cpus_per_trial = min(config.cpus_per_trial, cpu_limit, max(node.cpu_count for node in nodes))
    slot_count = sum(
        min(
            node.cpu_count // cpus_per_trial,
            int(node.memory_bytes / request.trial_bytes),
            node.gpu_count * config.trials_per_gpu if use_gpus else node.cpu_count,
        )
        for node in nodes
    )
    concurrency = max(1, min(slot_count, cpu_limit // cpus_per_trial, request.trial_count))
    gpu_share = int(_GPU_SHARE_PRECISION / config.trials_per_gpu) / _GPU_SHARE_PRECISION
    return ResourceAllocation(concurrency, cpus_per_trial, gpu_share if use_gpus else 0)
