"""A private Ray node in a background process, which uses the loopback interface only."""

import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import tune_tae
from tune_tae.core.errors import UserError
from tune_tae.tuning.executors.ray import watchdog
from tune_tae.tuning.executors.ray.environment import (
    DRIVER_ENVIRONMENT,
    LOOPBACK_ENVIRONMENT,
    WORKER_ENVIRONMENT,
)
from tune_tae.tuning.resources import ResourceAllocation

# Ray's socket paths add about 65 characters to this directory, and are limited to 103.
_MAX_TEMP_PATH_LENGTH = 20
_POLL_INTERVAL_SECONDS = 0.01


class LocalNode:
    """Start the node without waiting for it.

    Parameters
    ----------
    allocation : ResourceAllocation
        One worker process per concurrent trial starts, and preloads the training code.
    log_path : Path
        File that receives the node's output.
    """

    def __init__(self, allocation: ResourceAllocation, log_path: Path) -> None:
        self.worker_count, self.log_path = allocation.max_concurrent_trials, log_path
        is_short = len(tempfile.gettempdir()) <= _MAX_TEMP_PATH_LENGTH or os.name == "nt"
        self.directory = tempfile.mkdtemp(prefix="tae-", dir=None if is_short else "/tmp")
        self._address_path = Path(self.directory, "address")
        # Without a token in the environment, Ray stores one in the home directory.
        self.client_environment = LOOPBACK_ENVIRONMENT | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self._watchdog = subprocess.Popen(
            [sys.executable, "-P", watchdog.__file__, self.directory],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        arguments = [str(self._address_path), str(self.worker_count)]
        with log_path.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.node_process", *arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=self._build_environment(allocation.cpus_per_trial),
                start_new_session=True,
            )

    def wait_for_address(self) -> str:
        """Return the node's ``HOST:PORT`` once it accepts connections.

        Raises
        ------
        UserError
            If the node process exits first.
        """
        while not self._address_path.exists():
            if self._process.poll() is not None:
                lines = self.log_path.read_text(errors="replace").strip().splitlines()
                raise UserError(
                    f"the local Ray node exited with status {self._process.returncode} during "
                    f"startup ({lines[-1] if lines else 'no output'}); use --executor in-process "
                    "to search without Ray"
                )
            time.sleep(_POLL_INTERVAL_SECONDS)
        return self._address_path.read_text()

    def measure_worker_memory(self) -> int:
        """Return the bytes that the idle workers hold privately."""
        total_bytes = 0
        for process in psutil.Process(self._process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.cmdline()[:1] == ["ray::IDLE"]:
                    memory = process.memory_info()
                    total_bytes += memory.rss - getattr(memory, "shared", 0)
        return total_bytes

    def terminate_processes(self) -> None:
        """Kill all processes of the node and delete its temporary directory."""
        self._process.kill()
        self._process.communicate()
        self._watchdog.communicate(b"\n")

    def _build_environment(self, thread_count: int) -> dict[str, str]:
        # Workers preload this package before they receive the driver's `sys.path`.
        import_paths = [str(Path(tune_tae.__file__).parents[1]), os.environ.get("PYTHONPATH")]
        return {
            **os.environ,
            **WORKER_ENVIRONMENT,
            **DRIVER_ENVIRONMENT,
            **self.client_environment,
            watchdog.SESSION_ENV_VAR: self.directory,
            "PYTHONPATH": os.pathsep.join(filter(None, import_paths)),
            "OMP_NUM_THREADS": str(thread_count),
            "SPT_NOENV": "1",  # Setting a process title otherwise overwrites the environment.
            "RAY_worker_niceness": "0",
        }
