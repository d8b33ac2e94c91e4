"""Sending plug-in models, losses and metrics to workers that cannot import them."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ray import cloudpickle

from tune_tae.core.metrics import METRICS
from tune_tae.core.registry import Registry
from tune_tae.core.specs import LOSSES, MODELS, LossSpec, ModelSpec

_INSTALL_DIRECTORIES = {"site-packages", "dist-packages"}


@contextmanager
def pickle_user_modules_by_value() -> Iterator[None]:
    """Serialize the code, and not the import path, of objects from modules that are not installed.

    cloudpickle does so for ``__main__`` and notebooks in any case.
    """
    excluded = {*sys.stdlib_module_names, *cloudpickle.list_registry_pickle_by_value()}
    excluded |= {"tune_tae", "ray", "__main__"}
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name in excluded or name.partition(".")[0] in excluded:
                continue
            attributes = getattr(module, "__dict__", {})
            file = attributes.get("__file__")
            is_user_file = file and _INSTALL_DIRECTORIES.isdisjoint(Path(file).parts)
            if is_user_file and attributes.get("__name__") == name:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def list_plugins() -> list[Any]:
    """Return the models, losses and metrics that were registered from outside this package."""
    specs = [*MODELS.values(), *LOSSES.values()]
    external = [spec for spec in specs if not type(spec).__module__.startswith("tune_tae.")]
    # A `MetricSpec` does not tell its origin, and registering a built-in one again is harmless.
    return [*external, *METRICS.values()]


def register_plugins(specs: list[Any]) -> None:
    """Register in this process what `list_plugins` returned in the driver."""
    for spec in specs:
        is_model, is_loss = isinstance(spec, ModelSpec), isinstance(spec, LossSpec)
        registry: Registry[Any] = MODELS if is_model else LOSSES if is_loss else METRICS
        registry.register_entry(spec.name, spec)
