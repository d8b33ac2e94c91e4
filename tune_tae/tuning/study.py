"""Converting a run's trial records to Optuna's objects."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    distribution_to_json,
    json_to_distribution,
)
from optuna.trial import FrozenTrial, TrialState

from tune_tae.core.errors import UserError
from tune_tae.core.metrics import get_metric_spec, select_metrics
from tune_tae.core.search_space import SearchSpace
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.ranking import exclude_replicates
from tune_tae.runs.records import TrialRecord

Distributions = Mapping[str, BaseDistribution]
_STATES = {
    "running": TrialState.RUNNING,
    "finished": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


def load_study(run: RunDirectory, storage: str | None = None) -> optuna.Study:
    """Build an Optuna study that has one trial for each trial of the search.

    Parameters
    ----------
    run : RunDirectory
        Finished or running search. Its confirmation replicates are left out.
    storage : str, optional
        Database URL to write the study to, such as ``"sqlite:///study.db"``. By default the
        study is in memory.

    Returns
    -------
    optuna.Study
        Named after the run, with the same trial numbers. A trial's values are the objectives at
        its best epoch, its intermediate values are the first objective by epoch, and its user
        attributes hold the other metrics.

    Raises
    ------
    UserError
        If `storage` already has a study of that name.
    """
    objectives = run.options.objectives
    distributions = get_distributions(run.manifest.search_space)
    with silence_optuna():
        try:
            study = optuna.create_study(
                storage=storage,
                study_name=run.name,
                directions=get_objective_directions(objectives),
            )
        except optuna.exceptions.DuplicatedStudyError:
            raise UserError(
                f"storage={storage!r} already contains a study named {run.name!r}; remove it with "
                "optuna.delete_study, or use another storage"
            ) from None
        study.set_metric_names(objectives)
        if run.manifest.caveats:
            study.set_user_attr("caveats", run.manifest.caveats)
        study.add_trials(
            _create_frozen_trial(trial, objectives, distributions)
            for trial in exclude_replicates(run.load_trials())
        )
    return study


def get_objective_directions(objectives: Sequence[str]) -> list[Literal["minimize", "maximize"]]:
    """Return ``"minimize"`` for each loss and ``"maximize"`` for each other metric."""
    specs = map(get_metric_spec, objectives)
    return ["minimize" if spec and not spec.greater_is_better else "maximize" for spec in specs]


def get_distributions(space: SearchSpace) -> Distributions:
    """Return the distribution of each hyperparameter that varies in `space`."""
    if not space.is_sampled:
        choices: dict[str, dict[Any, None]] = {}
        for config in space.expand_grid():
            for name, value in config.get_active_parameters().items():
                choices.setdefault(name, {})[value] = None
        return {n: CategoricalDistribution([*each]) for n, each in choices.items() if len(each) > 1}
    (block,) = space.blocks
    return {
        name: FloatDistribution(**axis) if isinstance(axis, dict) else CategoricalDistribution(axis)
        for name, axis in block.items()
        if len(axis) > 1
    }


def serialize_parameters(trial: optuna.Trial) -> dict[str, Any]:
    """Return the parameters of a define-by-run trial as `TrialRecord.sampler_parameters`."""
    return {
        name: {
            "value": distribution.to_internal_repr(trial.params[name]),
            "distribution": distribution_to_json(distribution),
        }
        for name, distribution in trial.distributions.items()
    }


def get_trial_parameters(
    trial: TrialRecord, space_distributions: Distributions
) -> tuple[dict[str, Any], dict[str, BaseDistribution]]:
    """Return the parameters of `trial` and their distributions, as Optuna names them."""
    if stored := trial.sampler_parameters:
        distributions = {n: json_to_distribution(stored[n]["distribution"]) for n in stored}
        params = {n: distributions[n].to_external_repr(stored[n]["value"]) for n in stored}
        return params, distributions
    names = [name for name in space_distributions if name in trial.hyperparameters]
    return {n: trial.hyperparameters[n] for n in names}, {n: space_distributions[n] for n in names}


@contextmanager
def silence_optuna() -> Iterator[None]:
    """Hide Optuna's informational log lines and its warnings about experimental features."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(verbosity, optuna.logging.WARNING))
    try:
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _create_frozen_trial(
    trial: TrialRecord, objectives: Sequence[str], space_distributions: Distributions
) -> FrozenTrial:
    params, distributions = get_trial_parameters(trial, space_distributions)
    metrics, state = trial.best_metrics, _STATES[trial.status]
    has_values = trial.has_result and all(name in metrics for name in objectives)
    if state == TrialState.COMPLETE and not has_values:
        state = TrialState.FAIL  # Optuna requires the values of a complete trial.
    details = {
        "best_epoch": trial.best_epoch,
        "degenerate": metrics.get("degenerate"),
        "sampler": trial.sampler,
        "error": trial.error,
    }
    return optuna.trial.create_trial(
        state=state,
        values=[metrics[name] for name in objectives] if has_values else None,
        params=params,
        distributions=distributions,
        intermediate_values={
            report["epoch"]: report[objectives[0]]
            for report in trial.history
            if objectives[0] in report
        },
        user_attrs=select_metrics(metrics) | {k: value for k, value in details.items() if value},
    )
