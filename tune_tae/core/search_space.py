"""A search space and its configurations."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tune_tae.core.hyperparameter import Hyperparameter
from tune_tae.core.specs import MODELS, ModelSpec
from tune_tae.core.trial_config import (
    TrialConfig,
    get_active_hyperparameters,
    get_hyperparameter,
    get_hyperparameter_names,
)

Axis = list[Any] | dict[str, Any]
"""A list of choices, or a range with the keys ``low``, ``high`` and ``log``."""
Block = dict[str, Any]
"""An `Axis` for each hyperparameter."""


@dataclass(frozen=True)
class SearchSpace:
    """One block with a range, which is sampled, or blocks of choices, which form a grid."""

    blocks: list[Block]
    samples_choices: bool = False
    """Whether a block of choices alone is sampled, too."""

    @property
    def is_sampled(self) -> bool:
        """Whether a sampler draws the configurations, as it does if any axis is a range."""
        axes = (axis for block in self.blocks for axis in block.values())
        return self.samples_choices or any(isinstance(axis, dict) for axis in axes)

    @property
    def model(self) -> str:
        """The name of the one model that the space searches."""
        return get_hyperparameter_choices(self.blocks[0], "model")[0]

    @property
    def model_spec(self) -> ModelSpec:
        """The specification of that model."""
        return MODELS.get_entry(self.model)

    def expand_grid(self) -> list[TrialConfig]:
        """Return each distinct configuration of a grid once, in the file's order."""
        configs = (config for block in self.blocks for config in _iterate_configs(block, block))
        return list({tuple(c.get_active_parameters().items()): c for c in configs}.values())

    def build_config(self, choose: Callable[[str, Any], Any]) -> TrialConfig:
        """Build one configuration of a sampled space.

        Parameters
        ----------
        choose : callable
            Called as ``choose(name, axis)``, in sampling order, for each hyperparameter that has a
            range or several choices and applies to the loss chosen so far. Returns its value.
        """
        (block,) = self.blocks
        values: dict[str, Any] = {}
        for name in get_hyperparameter_names():
            if name in block and TrialConfig.parse_values(values).uses_hyperparameter(name):
                axis = block[name]
                values[name] = choose(name, axis) if len(axis) > 1 else axis[0]
        return TrialConfig.parse_values(values)

    def uses_hyperparameter(self, name: str) -> bool:
        """Return whether the hyperparameter `name` has an effect on any configuration."""
        return any(name in get_block_hyperparameters(block) for block in self.blocks)

    def get_metric_names(self) -> list[str]:
        """Return the loss terms and diagnostics that at least one configuration reports."""
        configs = (c for block in self.blocks for c in _iterate_configs(block, ["model", "loss"]))
        return list(dict.fromkeys(name for config in configs for name in config.get_metric_names()))

    def get_latent_dims(self) -> list[int]:
        """Return the latent dimensions of all configurations, in ascending order."""
        return sorted(
            {
                dim
                for block in self.blocks
                for dim in get_hyperparameter_choices(block, "latent_dim")
            }
        )

    def filter_latent_dims(self, max_latent_dim: int) -> "SearchSpace":
        """Return the space without the latent dimensions above `max_latent_dim`."""
        blocks = []
        for block in self.blocks:
            dims = [d for d in SearchSpace([block]).get_latent_dims() if d <= max_latent_dim]
            if dims:
                blocks.append(block | {"latent_dim": dims})
        return replace(self, blocks=blocks)

    def get_supervised_dimensions(self) -> list[tuple[int, int]]:
        """Return each ``(latent_dim, supervised_dims)`` that has a supervised dimension."""
        names = ["model", "latent_dim", "supervised_dims"]
        configs = (config for block in self.blocks for config in _iterate_configs(block, names))
        return sorted({(c.latent_dim, c.supervised_dims) for c in configs if c.supervised_dims})

    def add_supervised_dims(self, choices: Sequence[int]) -> "SearchSpace":
        """Return the space with `choices` for ``supervised_dims``, where a block has none.

        A choice that leaves a block's smallest latent space no learned dimension is lowered.
        """
        blocks = []
        for block in self.blocks:
            limit = min(get_hyperparameter_choices(block, "latent_dim")) - 1
            axis = list(dict.fromkeys(min(choice, limit) for choice in choices))
            blocks.append(block | {"supervised_dims": block.get("supervised_dims", axis)})
        return replace(self, blocks=blocks)

    def get_extreme_configs(self) -> list[TrialConfig]:
        """Return configurations that vary one axis at a time, at the largest latent dimension."""
        configs = []
        for block in self.blocks:
            axes = {n: a if isinstance(a, list) else [a["high"]] for n, a in block.items()}
            axes["latent_dim"] = [max(get_hyperparameter_choices(block, "latent_dim"))]
            base = {name: axis[0] for name, axis in axes.items()}
            configs.append(TrialConfig.parse_values(base))
            configs += [TrialConfig.parse_values(base | {n: v}) for n in axes for v in axes[n][1:]]
        return configs

    def estimate_memory(self, input_count: int) -> int:
        """Return the bytes that one fold of the largest trial takes, without its inputs."""
        estimate = self.model_spec.estimate_memory
        return max(estimate(config, input_count) for config in self.get_extreme_configs())


def get_hyperparameter_choices(block: Block, name: str) -> list[Any]:
    """Return the block's choices for `name`, or else its model's default."""
    if name in block:
        return block[name]
    default = get_hyperparameter(name).default
    return [
        default if name == "model" else SearchSpace([block]).model_spec.defaults.get(name, default)
    ]


def get_block_hyperparameters(block: Block) -> dict[str, Hyperparameter]:
    """Return the hyperparameters that apply to any model and loss of `block`."""
    active: dict[str, Hyperparameter] = {}
    for model, loss in itertools.product(
        get_hyperparameter_choices(block, "model"), get_hyperparameter_choices(block, "loss")
    ):
        active |= get_active_hyperparameters(model, loss)
    return active


def _iterate_configs(block: Block, names: Iterable[str]) -> Iterator[TrialConfig]:
    present_names = [name for name in names if name in block]
    for values in itertools.product(*(block[name] for name in present_names)):
        yield TrialConfig.parse_values(dict(zip(present_names, values, strict=True)))
