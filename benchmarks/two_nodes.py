"""Search on a Ray cluster with two worker nodes, and kill one while it trains.

Options after the run's path, such as --folds 5, go to the search. A Ray node listens on every
interface, so this runs only in a network namespace that has nothing but loopback:

    unshare -rn sh -c 'ip link set lo up; python -m benchmarks.two_nodes RUN --space mse'
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from benchmarks import harness
from benchmarks.kills import read_ended_trials


def main() -> None:
    run_path, options = Path(sys.argv[1]).resolve(), sys.argv[2:]
    interfaces = {name for _, name in socket.if_nameindex()}
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if "lo" not in interfaces or routes:
        sys.exit(f"expected a network namespace with only loopback, got interfaces {interfaces}")
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="n") as home_directory:
        # With this file, a node sends no requests to cloud metadata addresses.
        Path(home_directory, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ |= {
            "HOME": home_directory,
            "RAY_TMPDIR": home_directory,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        print(json.dumps(_search_and_kill_node(run_path, options, Path(home_directory))))


def _search_and_kill_node(
    run_path: Path, options: list[str], home_directory: Path
) -> dict[str, object]:
    from ray.cluster_utils import Cluster

    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False}
    )
    try:
        worker_nodes = [cluster.add_node(num_cpus=1) for _ in range(2)]
        start_time = time.perf_counter()
        cluster_options = ["--executor", "ray", "--address", cluster.address]
        command = harness.build_search_command(run_path, *options, *cluster_options)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as search:
            node = None
            while search.poll() is None and node is None:
                time.sleep(0.02)
                if any(run_path.glob("trials/*/checkpoint.safetensors")):
                    node = next(filter(_is_training, worker_nodes), None)
            ended_before = read_ended_trials(run_path)
            if node is not None:
                cluster.remove_node(node, allow_graceful=False)
        ended_after = read_ended_trials(run_path)
        uploaded_files = home_directory.glob("ray/*/runtime_resources/**/trainable.py")
        return {
            "exit_status": search.returncode,
            "killed_during_training": node is not None,
            "ended_before_kill": len(ended_before),
            "ended_total": len(ended_after),
            "ended_trials_unchanged": ended_before.items() <= ended_after.items(),
            "code_uploaded": any(uploaded_files),
            "seconds": round(time.perf_counter() - start_time, 1),
        }
    finally:
        cluster.shutdown()


def _is_training(node: Any) -> bool:
    """Ray sets a worker's process title to the method that it is running."""
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    titles = (" ".join(child.as_dict(["cmdline"])["cmdline"] or []) for child in raylet.children())
    return any(title.strip().endswith(".train") for title in titles)


if __name__ == "__main__":
    main()
