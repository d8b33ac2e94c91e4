"""Every use of Ray's private names. Check them against Ray's source before raising its version.

They are imported inside the functions, after `check_ray_version`.
"""

import functools
import importlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray
from ray.exceptions import RayActorError, RayTaskError

from tune_tae.core.errors import UserError

SUPPORTED_RAY_VERSION = "2.61"


def check_ray_version() -> None:
    """Raise a `UserError` unless the private names are known to work in the installed Ray."""
    if not ray.__version__.startswith(f"{SUPPORTED_RAY_VERSION}."):
        raise UserError(
            f"Ray must have version {SUPPORTED_RAY_VERSION}.x, got {ray.__version__}; run "
            f"pip install 'ray[tune]=={SUPPORTED_RAY_VERSION}.*', or use --executor in-process"
        )


@contextmanager
def override_attributes(target: object, **values: Any) -> Iterator[None]:
    """Set existing attributes of `target`, and restore them on exit."""
    with ExitStack() as stack:
        for name, value in values.items():
            stack.callback(setattr, target, name, getattr(target, name))
            setattr(target, name, value)
        yield


@contextmanager
def disable_node_services() -> Iterator[None]:
    """Keep a new node from starting the processes that Tune does not need.

    The API server would send requests to cloud metadata addresses, even without a dashboard.
    """
    check_ray_version()
    from ray._private.node import Node

    names = ("start_api_server", "start_monitor", "start_log_monitor")
    with override_attributes(Node, **dict.fromkeys(names, lambda *args, **kwargs: None)):
        yield


@contextmanager
def use_loopback_client() -> Iterator[None]:
    """Apply a local node's environment variables, which Ray caches, to this process."""
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    token_loader = AuthenticationTokenLoader.instance()
    token_loader.reset_cache()
    try:
        with override_attributes(ray_constants, ENABLE_RAY_CLUSTER=False):
            yield
    finally:
        token_loader.reset_cache()


@contextmanager
def customize_tune_controller(idle_worker_count: int) -> Iterator[None]:
    """Make `tune.run` reuse workers, write no snapshots, and release its workers on exit.

    Parameters
    ----------
    idle_worker_count : int
        Number of idle actors to keep. Tune keeps one, and replacing another costs seconds of
        imports.
    """
    tune_module: Any = importlib.import_module("ray.tune.tune")
    with ExitStack() as stack:

        class Controller(tune_module.TuneController):
            def __init__(self, **kwargs: Any) -> None:
                super().__init__(**kwargs)
                self._actor_cache._max_num_objects = defaultdict(lambda: idle_worker_count)
                # Tune gives actors their own runtime environment, which no prestarted worker has.
                self._class_cache.get = functools.cache(ray.remote)
                _classify_system_errors_as_worker_failures(self._actor_manager)
                # Unlike `cleanup`, this also runs after SIGINT, and waits for no running step.
                stack.callback(self._actor_manager.cleanup)

            def checkpoint(self, force: bool = False, wait: bool = False) -> None:
                """Write nothing, as the run directory is the only state."""

            def cleanup(self) -> None:
                self.end_experiment_callbacks()

        stack.enter_context(
            override_attributes(
                tune_module, TuneController=Controller, ExperimentAnalysis=lambda **kwargs: None
            )
        )
        yield


def _classify_system_errors_as_worker_failures(actor_manager: Any) -> None:
    """Keep Tune from ending the experiment when Ray's memory monitor kills a worker."""
    handle_failure = actor_manager._actor_task_failed

    def handle_trial_failure(tracked_actor_task: Any, exception: Exception) -> None:
        if not isinstance(exception, RayActorError | RayTaskError):
            exception = RayActorError(error_msg=str(exception))
        handle_failure(tracked_actor_task, exception)

    actor_manager._actor_task_failed = handle_trial_failure
