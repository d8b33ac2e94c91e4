"""Validation of a search space document and its ``--set`` overrides."""

import itertools
import math
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from tune_tae.core.errors import UserError
from tune_tae.core.hyperparameter import Hyperparameter
from tune_tae.core.search_space import (
    Axis,
    Block,
    SearchSpace,
    get_block_hyperparameters,
    get_hyperparameter_choices,
)
from tune_tae.core.space_file import read_space_file
from tune_tae.core.trial_config import (
    TrialConfig,
    get_hyperparameter,
)

_MAX_GRID_SIZE = 100_000


def load_space(
    source: str, overrides: Sequence[str] = (), *, samples_choices: bool = False
) -> SearchSpace:
    """Read a built-in space or a file, and validate it with `create_search_space`.

    >>> len(load_space("mse", ["latent_dim=16"]).expand_grid())
    3
    """
    return create_search_space(read_space_file(source), overrides, samples_choices=samples_choices)


def create_search_space(
    document: Mapping[str, Any], overrides: Sequence[str] = (), *, samples_choices: bool = False
) -> SearchSpace:
    """Validate a search space and apply overrides.

    Parameters
    ----------
    document : mapping
        A value, a list of choices or a range for each hyperparameter, and optionally ``grid``, a
        list of such mappings.
    overrides : sequence of str
        ``KEY=VALUE`` or ``KEY=A,B``, as given to ``--set``.
    samples_choices : bool
        Whether to sample a space that has no range, which is otherwise a grid.

    Raises
    ------
    UserError
        If a name, a value or a range is invalid, or a hyperparameter has no effect.
    """
    shared = _normalize_keys(document)
    rows = shared.pop("grid", [{}])
    if not (isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows)):
        raise UserError(
            "grid must be a list of tables, each with the header [[grid]], got "
            f"{reprlib.repr(rows)}"
        )
    overridden = dict(map(_parse_override, overrides))
    raw_blocks = [shared | _normalize_keys(row) for row in rows]
    original = SearchSpace([_parse_block(block) for block in raw_blocks])
    blocks = [_parse_block(block | overridden) for block in raw_blocks]
    models = {model for block in blocks for model in get_hyperparameter_choices(block, "model")}
    if len(models) > 1:
        raise UserError(
            f"a search space must specify exactly one model, got {', '.join(sorted(models))}; run "
            "a separate search for each model"
        )
    space = SearchSpace([_drop_inactive_axes(block) for block in blocks], samples_choices)
    # An override may deactivate a hyperparameter of the file, but not hide one that never applied.
    for name in dict.fromkeys(itertools.chain(*blocks)):
        if not space.uses_hyperparameter(name) and (
            name in overridden or not original.uses_hyperparameter(name)
        ):
            raise UserError(
                f"{name} has no effect on the model and loss of the search space; remove this "
                "hyperparameter"
            )
    _validate_structure(space)
    return space


def _validate_structure(space: SearchSpace) -> None:
    if space.is_sampled and len(space.blocks) > 1:
        raise UserError(
            "the search space contains both [[grid]] tables and a range, which are mutually "
            "exclusive; remove the tables or the range"
        )
    size = sum(math.prod(map(len, block.values())) for block in space.blocks)
    if not space.is_sampled and size > _MAX_GRID_SIZE:
        raise UserError(
            f"the grid has {size:,} configurations, expected at most {_MAX_GRID_SIZE:,}; "
            "use a range"
        )
    for block in space.blocks:
        latent_dim = min(get_hyperparameter_choices(block, "latent_dim"))
        supervised_dims = max(block.get("supervised_dims", [0]))
        TrialConfig.parse_values({"latent_dim": latent_dim, "supervised_dims": supervised_dims})


def _normalize_key(key: Any) -> str:
    return str(key).strip().lower().replace("-", "_")


def _normalize_keys(table: Mapping[Any, Any]) -> dict[str, Any]:
    normalized: dict[str, Any] = {}
    for key, value in table.items():
        if (name := _normalize_key(key)) in normalized:
            raise UserError(
                f"the search space specifies {name} twice, once as {key!r}; remove the duplicate "
                "entry"
            )
        normalized[name] = value
    return normalized


def _parse_override(override: str) -> tuple[str, list[str]]:
    name, separator, values = override.partition("=")
    if not separator:
        raise UserError(f"--set must be KEY=VALUE, such as latent_dim=16, got {override!r}")
    return _normalize_key(name), values.split(",")


def _parse_block(block: Block) -> Block:
    selectors: Block = {
        name: _parse_axis(name, get_hyperparameter(name), block[name])
        for name in ("model", "loss")
        if name in block
    }
    active = get_block_hyperparameters(selectors)
    return {
        name: _parse_axis(name, active.get(name) or get_hyperparameter(name), axis)
        for name, axis in block.items()
    }


def _parse_axis(name: str, hyperparameter: Hyperparameter, axis: Any) -> Axis:
    if not isinstance(axis, dict):
        choices = axis if isinstance(axis, list) else [axis]
        if not choices:
            raise UserError(f"{name} must have at least one value, got an empty list")
        return list(dict.fromkeys(hyperparameter.parse_value(name, value) for value in choices))
    if not isinstance(hyperparameter.default, float):
        raise UserError(f"{name} must be a list of choices, got the range {reprlib.repr(axis)}")
    axis = _normalize_keys(axis)
    if axis.keys() - {"log"} != {"low", "high"}:
        raise UserError(
            f"the range of {name} must have the keys low, high and optionally log, got "
            f"{reprlib.repr(axis)}"
        )
    is_log = Hyperparameter(False).parse_value(f"log of {name}", axis.get("log", False))
    low, high = (hyperparameter.parse_value(name, axis[bound]) for bound in ("low", "high"))
    if low >= high or (is_log and low <= 0):
        raise UserError(
            f"the range of {name} must have low < high, and low > 0 with log, "
            f"got low={low:g} and high={high:g}"
        )
    return {"low": low, "high": high, "log": is_log}


def _drop_inactive_axes(block: Block) -> Block:
    active = get_block_hyperparameters(block)
    return {name: axis for name, axis in block.items() if name in active}
