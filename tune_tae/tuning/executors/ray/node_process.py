"""The process that owns a local Ray node: ``python -m ... ADDRESS_FILE WORKER_COUNT``."""

import sys
from pathlib import Path

import ray

from tune_tae.tuning.executors.ray.compat import disable_node_services


def run_node(address_path: Path, worker_count: int) -> None:
    """Start the node, write its address, and run until standard input closes."""
    with disable_node_services():
        ray.init(
            address="local",
            num_cpus=worker_count,
            include_dashboard=False,
            log_to_driver=False,
            configure_logging=False,
            _temp_dir=str(address_path.parent),
            _system_config={
                "preload_python_modules": [f"{__package__}.preload"],
                "enable_worker_prestart": True,
                "prestart_worker_first_driver": False,
                # Ray otherwise kills the idle workers as soon as Tune reserves their CPUs.
                "kill_idle_workers_interval_ms": 0,
            },
        )
    staging_path = address_path.with_suffix(".partial")
    staging_path.write_text(ray.get_runtime_context().gcs_address)
    staging_path.replace(address_path)
    sys.stdin.read()


if __name__ == "__main__":
    run_node(Path(sys.argv[1]), int(sys.argv[2]))
