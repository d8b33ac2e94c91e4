"""Any trial as a model: from its stored weights, or retrained from its seed."""

from dataclasses import replace
from typing import Any

import numpy as np

from tune_tae.core.errors import UserError
from tune_tae.core.options import SearchOptions
from tune_tae.core.trial_config import TrialConfig
from tune_tae.evaluation.probe import Probe
from tune_tae.inference.latent_model import LatentModel
from tune_tae.runs.checkpoints import Arrays, CheckpointStore
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.records import TrialRecord
from tune_tae.training.fitting import build_model, calibrate_model, fit_model
from tune_tae.training.torch_settings import limit_threads
from tune_tae.training.training_data import TrainingData
from tune_tae.workflow.load import InMemoryInputs
from tune_tae.workflow.prepare_run import prepare_run

_LABEL_FREE_COMBAT = (
    "This model applies ComBat without the label that it was fitted with, so it does not "
    "reproduce the run's own latent."
)
_REFITTED = (
    "This model was refitted on all samples of its run, the held-out ones included, so no held-out "
    "figure of that run applies to it."
)


def export_trial(
    run: RunDirectory,
    number: int | None = None,
    *,
    seed: int | None = None,
    refit: bool = False,
    inputs: InMemoryInputs | None = None,
) -> LatentModel:
    """Return a trial as a model. The run's data is read only if something has to be refitted.

    Parameters
    ----------
    run : RunDirectory
    number : int, optional
        Trial number; by default the selected trial, with its selected seed.
    seed : int, optional
        By default the trial's own.
    refit : bool
        Whether to fit the preprocessing, network and probes on all samples, the test set included.
    inputs : mapping, optional
        The objects that stand for the options `data` and `samples`.
    """
    SearchOptions.parse_values({"seed": seed or 0})
    selected = run.manifest.selected_trial
    if number is None:
        run.require_finished_run()
        number, seed = selected["trial"], selected["seed"] if seed is None else seed
    trial = _find_trial(run, number, seed)
    if run.is_finished and not refit:
        model = LatentModel.load(run.model_directory)
        if (trial.number, trial.seed) == (selected["trial"], selected["seed"]):
            return model
        config = TrialConfig.parse_values(trial.hyperparameters)
        saved_config = TrialConfig.parse_values(model.hyperparameters)
        if not config.supervised_dims:
            model = replace(model, supervised_projection=None)
        # Supervised dimensions of another shape than the saved model's are fitted on the data.
        has_projection = not config.supervised_dims or (
            (config.latent_dim, config.supervised_dims)
            == (saved_config.latent_dim, saved_config.supervised_dims)
        )
        if has_projection and (stored := _load_weights(run, trial)):
            changes: dict[str, Any] = {
                "hyperparameters": trial.hyperparameters,
                "origin": _get_trial_provenance(run, trial),
            }
            return replace(model, weights=stored[0], probes=stored[1], **changes)
    prepared = prepare_run(run, inputs or {})
    data = prepared.final
    if not refit:
        return calibrate_model(build_trial_model(run, trial, data), data, prepared.validation_index)
    data.release_features()
    all_index = np.arange(len(data.training_spec.groups))
    data = TrainingData(data.training_spec, all_index, data.preprocessor.value_transform)
    model = calibrate_model(_attach_provenance(_retrain_trial(run, trial, data), run, trial), data)
    return replace(
        model, origin=model.origin | {"refit": True}, caveats=[*model.caveats, _REFITTED]
    )


def build_trial_model(run: RunDirectory, trial: TrialRecord, data: TrainingData) -> LatentModel:
    """Return the model of `trial` on `data`, retrained if its weights are not stored.

    A cross-validated trial stores none, so its model is always fitted here.
    """
    stored = _load_weights(run, trial)
    if stored is None:
        return _attach_provenance(_retrain_trial(run, trial, data), run, trial)
    return _attach_provenance(build_model(data, trial.hyperparameters, *stored), run, trial)


def _find_trial(run: RunDirectory, number: int, seed: int | None) -> TrialRecord:
    trials = [trial for trial in run.load_trials() if trial.has_result]
    replicates = [trial for trial in trials if trial.number == number]
    if not replicates:
        raise UserError(
            f"--trial must be one of the {len({trial.number for trial in trials})} trials of "
            f"{run.path} that have a result, got {number}; python -m analysis.summarize lists them"
        )
    for trial in replicates:
        if seed in (None, trial.seed):
            return trial
    return replace(replicates[0], seed=seed or 0, is_replicate=True)


def _load_weights(run: RunDirectory, trial: TrialRecord) -> tuple[Arrays, dict[str, Probe]] | None:
    target_names = [target["name"] for target in run.manifest.preprocessing["targets"]]
    store = CheckpointStore(run.get_trial_directory(trial))
    return store.load_weights(trial.best_epoch, target_names)


def _retrain_trial(run: RunDirectory, trial: TrialRecord, data: TrainingData) -> LatentModel:
    config, epochs = TrialConfig.parse_values(trial.hyperparameters), trial.best_metrics["epoch"]
    device = "cpu" if run.options.device == "cpu" else "auto"
    with limit_threads(run.options.cpus_per_trial):
        return fit_model(data, config, epochs=epochs, seed=trial.seed, device=device)[0]


def _attach_provenance(model: LatentModel, run: RunDirectory, trial: TrialRecord) -> LatentModel:
    has_covariates = run.protocol.preprocesses_all_samples and model.preprocessor.combat is not None
    caveats = run.manifest.caveats + [_LABEL_FREE_COMBAT] * has_covariates
    return replace(model, origin=_get_trial_provenance(run, trial), caveats=caveats)


def _get_trial_provenance(run: RunDirectory, trial: TrialRecord) -> dict[str, Any]:
    return {"run": run.name, "trial": trial.number, "seed": trial.seed, "epoch": trial.best_epoch}
