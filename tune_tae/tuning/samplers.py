"""The source of the next configuration: a grid, or an Optuna sampler."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState

from tune_tae.core.config import TuningConfig
from tune_tae.core.errors import UserError
from tune_tae.core.metrics import get_signed_metric
from tune_tae.core.search_space import SearchSpace
from tune_tae.core.trial_config import TrialConfig
from tune_tae.runs.records import TrialRecord
from tune_tae.tuning.extensions import SearchExtensions
from tune_tae.tuning.study import (
    get_distributions,
    get_objective_directions,
    get_trial_parameters,
    serialize_parameters,
    silence_optuna,
)

_STARTUP_TRIALS = 8
_SEED_STRIDE = 1_000_003
_MAX_REJECTED_DRAWS = 100


class Sampler(Protocol):
    """Source of configurations."""

    is_exhausted: bool
    """Whether the sampler has declared that it has no further configuration."""

    def requires_trial_results(self, number: int) -> bool:
        """Return whether trial `number` should wait for the results of running trials."""

    def suggest_trial(self, number: int) -> TrialRecord | None:
        """Return a new trial, or None if the sampler turns out to be exhausted."""

    def record_result(self, trial: TrialRecord) -> None:
        """Receive a trial that has ended."""


class GridSampler:
    """Enumerate a grid in the order of its file."""

    is_exhausted = False

    def __init__(self, space: SearchSpace, config: TuningConfig) -> None:
        self._grid, self._config = space.expand_grid(), config

    def requires_trial_results(self, number: int) -> bool:
        """Return False, as the order is fixed."""
        return False

    def suggest_trial(self, number: int) -> TrialRecord:
        """Return the grid point at index `number`."""
        return _create_trial(number, self._grid[number], self._config, "grid")

    def record_result(self, trial: TrialRecord) -> None:
        """Ignore the result."""


class OptunaSampler:
    """Draw configurations from an in-memory Optuna study.

    Parameters
    ----------
    space : SearchSpace
        Space to draw from.
    config : TuningConfig
        Sampler name, seed, objectives and total trial count.
    stored_trials : sequence of TrialRecord
        Trials of earlier invocations, from which the study is rebuilt.
    extensions : SearchExtensions
        The caller's sampler and define-by-run function.
    """

    def __init__(
        self,
        space: SearchSpace,
        config: TuningConfig,
        stored_trials: Sequence[TrialRecord],
        extensions: SearchExtensions,
    ) -> None:
        sampler, space_function = extensions.sampler, extensions.space_function
        self.is_exhausted = False
        self._space, self._config, self._space_function = space, config, space_function
        self._distributions = get_distributions(space)
        self._asked: dict[int, optuna.Trial] = {}
        # A sampler with the user's seed or a fixed sequence would draw these again.
        self._stored_configs = [trial.hyperparameters for trial in stored_trials if sampler]
        with silence_optuna():
            self._study = optuna.create_study(
                directions=get_objective_directions(config.objectives),
                sampler=sampler or _create_sampler(config, len(stored_trials)),
            )
        # Exhaustive samplers call this method, which otherwise works only in `Study.optimize`.
        self._study.stop = self._mark_sampler_exhausted  # type: ignore[method-assign]
        self._startup_count = getattr(self._study.sampler, "_n_startup_trials", 0)
        self._result_count = 0
        for trial in stored_trials:
            if trial.status != "running":
                self.record_result(trial)
        self._name = extensions.names.get("sampler", config.sampler)
        self._has_initial_trial = self._name == "tpe" and not (stored_trials or space_function)
        if self._has_initial_trial:
            # The best known configuration runs first, and sets the pruning threshold.
            (block,) = space.blocks
            self._study.enqueue_trial(
                {n: _get_initial_value(block[n]) for n in self._distributions}
            )

    def requires_trial_results(self, number: int) -> bool:
        """Limit the random startup phase to half of the trials, whatever the concurrency."""
        max_random_count = max(self._startup_count, (self._config.trials or 0) // 2)
        return self._result_count < self._startup_count and number >= max_random_count

    def suggest_trial(self, number: int) -> TrialRecord | None:
        """Draw a configuration, and record which sampler drew it."""
        if self._has_initial_trial and number == 0:
            sampler_name = "initial"
        elif self._result_count < self._startup_count:
            sampler_name = "random"
        else:
            sampler_name = self._name
        rejected_count = 0
        while not self.is_exhausted:
            with silence_optuna():
                asked = self._study.ask()
                trial_config = self._suggest_config(asked)
                trial = _create_trial(number, trial_config, self._config, sampler_name)
                if trial.hyperparameters in self._stored_configs:
                    self._stored_configs.remove(trial.hyperparameters)
                elif trial_config.latent_dim in self._space.get_latent_dims():
                    self._asked[number] = asked
                    if self._space_function:
                        trial.sampler_parameters = serialize_parameters(asked)
                    return trial
                elif (rejected_count := rejected_count + 1) == _MAX_REJECTED_DRAWS:
                    raise UserError(
                        f"the space function returned latent_dim={trial_config.latent_dim} and "
                        f"{rejected_count - 1} other unsupported values, expected one of "
                        f"{self._space.get_latent_dims()}; narrow its range"
                    )
                self._study.tell(asked, state=TrialState.FAIL)
        return None

    def record_result(self, trial: TrialRecord) -> None:
        """Add `trial` to the study. A failure has the worst value, so its region is avoided."""
        metrics = trial.best_metrics if trial.has_result else {}
        values = [
            get_signed_metric(metrics, name) * (1 if direction.name == "MAXIMIZE" else -1)
            for name, direction in zip(self._config.objectives, self._study.directions, strict=True)
        ]
        self._result_count += 1
        with silence_optuna():
            if trial.number in self._asked:
                self._study.tell(self._asked.pop(trial.number), values)
                return
            params, distributions = get_trial_parameters(trial, self._distributions)
            self._study.add_trial(
                optuna.trial.create_trial(params=params, distributions=distributions, values=values)
            )

    def _suggest_config(self, trial: optuna.Trial) -> TrialConfig:
        def suggest_value(name: str, axis: Any) -> Any:
            if isinstance(axis, dict):
                return trial.suggest_float(name, **axis)
            return trial.suggest_categorical(name, axis)

        if self._space_function is None:
            return self._space.build_config(suggest_value)
        values = self._space_function.suggest_values(trial)
        # The workflow may add axes of its own, such as `supervised_dims`.
        for name in self._distributions:
            if name not in self._space_function.document:
                values[name] = suggest_value(name, self._space.blocks[0][name])
        return TrialConfig.parse_values(values)

    def _mark_sampler_exhausted(self) -> None:
        self.is_exhausted = True


def _create_trial(
    number: int, trial_config: TrialConfig, config: TuningConfig, sampler_name: str
) -> TrialRecord:
    hyperparameters = trial_config.get_active_parameters()
    return TrialRecord(
        number, hyperparameters, config.seed, config.epochs or 0, sampler=sampler_name
    )


def _create_sampler(config: TuningConfig, stored_count: int) -> BaseSampler:
    # On a resume, the same seed would draw the stored configurations again.
    seed = (config.seed + _SEED_STRIDE * stored_count) % 2**32
    if config.sampler == "random":
        return RandomSampler(seed)
    startup_count = max(1, min(_STARTUP_TRIALS, (config.trials or 0) // 2))
    return TPESampler(seed=seed, n_startup_trials=startup_count, multivariate=True, group=True)


def _get_initial_value(axis: list[Any] | dict[str, Any]) -> Any:
    """Return the first choice, or the middle of a range."""
    if isinstance(axis, list):
        return axis[0]
    low, high = axis["low"], axis["high"]
    return math.sqrt(low * high) if axis["log"] else (low + high) / 2
