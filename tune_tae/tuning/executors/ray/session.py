"""The driver's connection to Ray, and the process-wide state that it changes and restores."""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import ray
import ray.tune  # Its import configures the loggers, so it must precede their redirection.

from tune_tae.tuning.executors.ray import compat
from tune_tae.tuning.executors.ray.environment import DRIVER_ENVIRONMENT
from tune_tae.tuning.executors.ray.local_node import LocalNode


@contextmanager
def configure_driver(log_path: Path) -> Iterator[None]:
    """Set Tune's environment variables, and redirect Ray's output to `log_path`."""
    compat.check_ray_version()
    with set_environment(DRIVER_ENVIRONMENT), _redirect_ray_logs(log_path):
        yield


@contextmanager
def connect_to_ray(address: str, **init_options: Any) -> Iterator[None]:
    """Connect to the running node at `address`, and disconnect on exit."""
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        try:
            ray.init(address=address, log_to_driver=False, configure_logging=False, **init_options)
        finally:
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, sigterm_handler)  # `ray.init` replaces it.
        yield
    finally:
        ray.shutdown()


@contextmanager
def connect_to_local_node(node: LocalNode) -> Iterator[int]:
    """Wait for `node`, connect to it over loopback, and yield its GPU count."""
    with ExitStack() as stack:
        stack.enter_context(set_environment(node.client_environment))
        stack.enter_context(compat.use_loopback_client())
        with _redirect_native_stderr(node.log_path):
            stack.enter_context(connect_to_ray(node.wait_for_address(), _temp_dir=node.directory))
        yield int(ray.cluster_resources().get("GPU", 0))


@contextmanager
def set_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables, and restore their earlier values on exit."""
    earlier_values = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(earlier_values)


@contextmanager
def _redirect_ray_logs(log_path: Path) -> Iterator[None]:
    with ExitStack() as stack:
        log = stack.enter_context(log_path.open("a", buffering=1, encoding="utf-8"))
        handler = logging.StreamHandler(log)
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        for name in ("ray", "ray.tune", "ray.train", "ray.air"):
            logger = logging.getLogger(name)
            stack.enter_context(
                compat.override_attributes(logger, handlers=[handler], propagate=False)
            )
        stack.enter_context(redirect_stdout(log))
        stack.enter_context(redirect_stderr(log))
        stack.enter_context(warnings.catch_warnings(action="default"))
        yield


@contextmanager
def _redirect_native_stderr(log_path: Path) -> Iterator[None]:
    """Redirect file descriptor 2, to which Ray's C++ code writes directly."""
    with log_path.open("ab") as log, os.fdopen(os.dup(2), "wb") as original_stderr:
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original_stderr.fileno(), 2)
