"""Search spaces given as Python objects: Ray Tune domains, or a define-by-run function."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import optuna

from tune_tae.core.errors import UserError
from tune_tae.core.trial_config import TrialConfig, get_hyperparameter_names
from tune_tae.tuning.study import silence_optuna

_TRACE_DRAW_COUNT = 500
_MAX_LISTED_FLOATS = 20
_MAX_DOMAIN_SIZE = 1000


class SpaceFunction:
    """A define-by-run function, and the values that it yields under random sampling.

    Preprocessing needs the model and the latent dimensions before the first trial, so the function
    is first called `_TRACE_DRAW_COUNT` times with a seeded random sampler.

    Parameters
    ----------
    function : callable
        Takes an `optuna.Trial`. Suggested parameters with a hyperparameter's name apply directly;
        a returned dict adds to them or overrides them.

    Attributes
    ----------
    document : dict
        The choices or the range that each hyperparameter took, for `create_search_space`.
    """

    def __init__(self, function: Callable[[optuna.Trial], Mapping[str, Any] | None]) -> None:
        self._function = function
        with silence_optuna():
            study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
            draws = [self.suggest_values(study.ask()) for _ in range(_TRACE_DRAW_COUNT)]
        names = {name for draw in draws for name in draw}
        if not names:
            raise UserError(
                "the space function defined no hyperparameter; suggest or return at least one of "
                f"{', '.join(get_hyperparameter_names())}"
            )
        values: dict[str, dict[Any, None]] = {}
        for draw in draws:
            for name, value in TrialConfig.parse_values(draw).get_active_parameters().items():
                if name in names:
                    values.setdefault(name, {})[value] = None
        self.document = {name: _summarize_values(list(each)) for name, each in values.items()}

    def suggest_values(self, trial: optuna.Trial) -> dict[str, Any]:
        """Call the function on `trial`, and return the hyperparameters that it sets."""
        returned = self._function(trial)
        if returned is None:
            return trial.params
        if not isinstance(returned, Mapping):
            raise UserError(f"the space function must return a dict or None, got {returned!r}")
        known_names = get_hyperparameter_names()
        return {n: value for n, value in trial.params.items() if n in known_names} | dict(returned)


def convert_domains(space: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """Convert a dict with `ray.tune` domains to the form of a search space file.

    Returns
    -------
    document : dict
        Input of `create_search_space`.
    is_sampled : bool
        Whether there is a random domain, so that even a space of choices is not a grid.

    Raises
    ------
    UserError
        If a domain has no equivalent, or `tune.grid_search` is combined with a random domain.
    """
    domains = {n: axis for n, axis in space.items() if _is_domain(axis)}
    grids = {
        name: list(axis["grid_search"])
        for name, axis in space.items()
        if isinstance(axis, Mapping) and "grid_search" in axis
    }
    if domains and grids:
        raise UserError(
            f"space contains tune.grid_search for {next(iter(grids))} and a random domain for "
            f"{next(iter(domains))}, which cannot be combined; replace tune.grid_search with "
            "tune.choice"
        )
    converted = {name: _convert_domain(name, domain) for name, domain in domains.items()}
    return {**space, **grids, **converted}, bool(domains)


def _is_domain(axis: Any) -> bool:
    # Checked by name, so that a plain dict does not import Ray.
    return any(base.__module__ == "ray.tune.search.sample" for base in type(axis).__mro__)


def _convert_domain(name: str, domain: Any) -> list[Any] | dict[str, Any]:
    from ray.tune.search import sample

    sampler, step = domain.get_sampler(), None
    if isinstance(sampler, sample.Quantized):
        sampler, step = sampler.get_sampler(), sampler.q
    if isinstance(domain, sample.Categorical):
        return list(domain.categories)
    is_log = isinstance(sampler, sample.LogUniform)
    is_uniform = isinstance(sampler, sample.Uniform)
    if isinstance(domain, sample.Float) and step is None and (is_log or is_uniform):
        return {"low": domain.lower, "high": domain.upper, "log": is_log}
    if isinstance(domain, sample.Float | sample.Integer) and is_uniform:
        # Tune's integer domains exclude the upper bound, unless their step exceeds 1.
        is_half_open = isinstance(domain, sample.Integer) and step in (None, 1)
        step = step or 1
        first = math.ceil(round(domain.lower / step, 9))
        last = math.floor(round(domain.upper / step, 9)) - is_half_open
        if last - first < _MAX_DOMAIN_SIZE:
            return [round(index * step, 12) for index in range(first, last + 1)]
    raise UserError(
        f"space[{name!r}] must be tune.choice, uniform, loguniform, or randint, qrandint or "
        f"quniform with at most {_MAX_DOMAIN_SIZE} values, got a {type(domain).__name__} domain "
        f"with a {type(sampler).__name__.lstrip('_')} sampler; use a define-by-run function"
    )


def _summarize_values(values: list[Any]) -> list[Any] | dict[str, Any]:
    if len(values) > _MAX_LISTED_FLOATS and isinstance(values[0], float):
        return {"low": min(values), "high": max(values)}
    return sorted(values)
