"""Connecting to an existing Ray cluster, and inspecting its nodes."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import tune_tae
from tune_tae.core.errors import UserError
from tune_tae.tuning.executors.ray.environment import WORKER_ENVIRONMENT
from tune_tae.tuning.executors.ray.session import connect_to_ray
from tune_tae.tuning.memory import get_available_memory
from tune_tae.tuning.resources import NodeResources

_CONNECT_TIMEOUT_SECONDS = 10


@contextmanager
def connect_to_cluster(address: str | None) -> Iterator[None]:
    """Connect to `address` and upload this package, unless the caller is connected to Ray.

    Raises
    ------
    UserError
        If no cluster accepts the connection.
    """
    with ExitStack() as stack:
        if address and not ray.is_initialized():
            if address.startswith("ray://"):
                raise UserError(
                    f"--address must be 'auto' or HEAD:PORT, got the Ray Client address "
                    f"{address!r}; run the search on a node of the cluster"
                )
            runtime_env = {"py_modules": list(tune_tae.__path__), "env_vars": WORKER_ENVIRONMENT}
            try:
                if address != "auto":
                    # Ray itself retries an unreachable address for many minutes.
                    host, _, port = address.rpartition(":")
                    endpoint = (host.strip("[]"), int(port))
                    socket.create_connection(endpoint, _CONNECT_TIMEOUT_SECONDS).close()
                stack.enter_context(connect_to_ray(address, runtime_env=runtime_env))
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise UserError(
                    f"cannot connect to a Ray cluster at --address {address!r} "
                    f"({' '.join(str(error).split())}); pass the HEAD:PORT that `ray start --head` "
                    "printed, or --address local"
                ) from None
        yield


def inspect_nodes(run_path: Path) -> list[NodeResources]:
    """Return the resources of each node that has a CPU.

    Raises
    ------
    UserError
        If there is no such node, or one of them cannot write checkpoints to `run_path`.
    """
    run_path = run_path.resolve()
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
    if not nodes:
        raise UserError(
            "the Ray cluster has 0 CPUs, expected at least 1; start a worker node before the search"
        )
    inspect_node: Any = ray.remote(num_cpus=0)(_inspect_node)
    results = ray.get(
        [
            inspect_node.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            ).remote(str(run_path))
            for node in nodes
        ]
    )
    node_resources = []
    for node, (is_writable, free_bytes) in zip(nodes, results, strict=True):
        if not is_writable:
            raise UserError(
                f"the node {node['NodeManagerHostname']} cannot write to {run_path}; set --results "
                "to storage that all nodes mount at the same path"
            )
        declared = node["Resources"]
        memory_bytes = min(free_bytes, declared.get("memory", 0))
        node_resources.append(
            NodeResources(int(declared["CPU"]), int(declared.get("GPU", 0)), memory_bytes)
        )
    return node_resources


def _inspect_node(run_path: str) -> tuple[bool, float]:
    return os.access(run_path, os.W_OK), get_available_memory()
