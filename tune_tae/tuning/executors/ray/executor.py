"""The default executor. Ray is imported only when the data is ready."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from tune_tae.core.config import ResourceConfig
from tune_tae.core.threads import count_available_cpus
from tune_tae.runs.directory import RunDirectory
from tune_tae.tuning.executors.ray.local_node import LocalNode
from tune_tae.tuning.memory import get_available_memory
from tune_tae.tuning.resources import (
    NodeResources,
    ResourceAllocation,
    ResourceRequest,
    allocate_resources,
)

if TYPE_CHECKING:
    from tune_tae.training.trial_data import TrialData
    from tune_tae.tuning.trial_queue import TrialQueue


class RayExecutor:
    """Train trials concurrently with Ray Tune.

    It uses the caller's Ray connection if there is one, else the cluster at `--address`, else a
    local node of its own, which starts in the background on construction.

    Parameters
    ----------
    run : RunDirectory
        Locked run, which supplies the options and receives ``ray.log``.
    """

    def __init__(self, run: RunDirectory) -> None:
        self._run, self._config = run, ResourceConfig.from_options(run.options)
        self._exit_stack = ExitStack()
        self._local_node: LocalNode | None = None
        self._trial_resources: dict[str, float] = {}
        is_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self._is_local = self._config.address in (None, "local") and not is_connected
        # A finished run usually has nothing to train.
        if self._is_local and not run.is_finished:
            self._start_local_node()

    def allocate_resources(self, request: ResourceRequest) -> ResourceAllocation:
        """Connect to Ray and fit the trials to its nodes."""
        if self._is_local:
            return self._allocate_local_resources(request)
        from tune_tae.tuning.executors.ray import cluster, session

        self._exit_stack.enter_context(session.configure_driver(self._run.ray_log_path))
        self._exit_stack.enter_context(cluster.connect_to_cluster(self._config.address))
        nodes = cluster.inspect_nodes(self._run.path)
        allocation = allocate_resources(self._config, request, nodes)
        # Ray places trials by the memory request, which some usable node must be able to meet.
        largest_memory = max(
            node.memory_bytes
            for node in nodes
            if node.cpu_count >= allocation.cpus_per_trial
            and node.gpu_count >= allocation.gpus_per_trial
        )
        self._trial_resources = {
            "CPU": allocation.cpus_per_trial,
            "memory": int(min(request.trial_bytes, largest_memory)),
        }
        return allocation

    def run_trials(
        self, queue: "TrialQueue", data: "TrialData", resources: ResourceAllocation
    ) -> None:
        """Run the queue as one Tune experiment."""
        from tune_tae.tuning.executors.ray.experiment import run_experiment

        run_experiment(
            queue,
            data,
            resources,
            self._trial_resources | {"GPU": resources.gpus_per_trial},
            keep_idle_workers=self._is_local,
        )

    def close(self) -> None:
        """Disconnect from Ray, and terminate the local node."""
        self._exit_stack.close()

    def _start_local_node(self) -> LocalNode:
        """Start a node with one worker for each trial that can run, before the data is known."""
        options = self._run.options
        machine = NodeResources(count_available_cpus(), 0, get_available_memory())
        trial_count = max(options.trials or 1, options.confirm * (options.seeds - 1))
        allocation = allocate_resources(self._config, ResourceRequest(trial_count), [machine])
        self._local_node = LocalNode(allocation, self._run.ray_log_path)
        self._exit_stack.callback(self._local_node.terminate_processes)
        return self._local_node

    def _allocate_local_resources(self, request: ResourceRequest) -> ResourceAllocation:
        node = self._local_node or self._start_local_node()
        from tune_tae.tuning.executors.ray import session

        self._exit_stack.enter_context(session.configure_driver(self._run.ray_log_path))
        gpu_count = self._exit_stack.enter_context(session.connect_to_local_node(node))
        # The workers' own memory is part of each trial's estimate.
        memory_bytes = get_available_memory() + node.measure_worker_memory()
        machine = NodeResources(count_available_cpus(), gpu_count, memory_bytes)
        request = replace(request, trial_count=min(request.trial_count, node.worker_count))
        # The node has one logical CPU per worker, whatever the worker's thread count.
        self._trial_resources = {"CPU": 1}
        allocation = allocate_resources(self._config, request, [machine])
        if allocation.gpus_per_trial:
            from tune_tae.training.device import resolve_device

            # Ray also counts GPUs that this build of torch cannot use.
            if resolve_device(request.device) == "cpu":
                return allocate_resources(self._config, replace(request, device="cpu"), [machine])
        return allocation
