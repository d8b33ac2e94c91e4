"""From training data to a `LatentModel`, for the estimators, the final model and export."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tune_tae.core.trial_config import TrialConfig
from tune_tae.core.workload import estimate_workload
from tune_tae.evaluation.probe import Probe
from tune_tae.evaluation.samples import fit_probes
from tune_tae.inference.latent_model import LatentModel
from tune_tae.models.apply import apply_function_in_batches
from tune_tae.training.device import resolve_device
from tune_tae.training.trainer import Trainer
from tune_tae.training.training_data import TrainingData
from tune_tae.training.validation import fit_plain_probes


def fit_model(
    data: TrainingData, config: TrialConfig, *, epochs: int, seed: int, device: str = "cpu"
) -> tuple[LatentModel, float]:
    """Train one network on `data`, and fit the probes of its targets.

    Parameters
    ----------
    data : TrainingData
    config : TrialConfig
    epochs : int
    seed : int
    device : {"auto", "cpu", "cuda"}
        With ``auto``, a GPU is used if there is one and it is estimated to be faster.

    Returns
    -------
    model : LatentModel
    loss : float
        The mean training loss of the last epoch.
    """
    supervised = data.get_supervised_coordinates(config)
    fixed = None if supervised is None else [supervised.train_coordinates]
    input_shape, thread_count = data.fitted.training.rows.inputs.shape, torch.get_num_threads()
    workload = estimate_workload([config], input_shape, epochs, thread_count=thread_count)
    device = resolve_device(device, workload)
    trainer = Trainer(
        config, [data.fitted.training], seeds=[seed], device=device, fixed_coordinates=fixed
    )
    loss = trainer.train_until_epoch(epochs)
    model = build_model(data, config.get_active_parameters(), trainer.get_weights(0), {})
    latent = encode_training_samples(model, data).astype(float)
    probes = fit_probes(data.training_spec.targets, latent, data.target_values)
    if data.training_spec.protocol.uses_plain_probe:
        probes |= fit_plain_probes(data.training_spec.targets, latent, data.target_values)
    return replace(model, probes=probes), loss


def build_model(
    data: TrainingData,
    hyperparameters: dict[str, Any],
    weights: dict[str, np.ndarray],
    probes: dict[str, Probe],
) -> LatentModel:
    """Combine a trained network and its probes with the preprocessing of `data`."""
    supervised = data.get_supervised_coordinates(TrialConfig.parse_values(hyperparameters))
    return LatentModel(
        hyperparameters=hyperparameters,
        preprocessor=data.preprocessor,
        projection=data.fitted.projection,
        weights=weights,
        targets=list(data.training_spec.targets),
        probes=probes,
        batch_column=data.training_spec.config.batch,
        supervised_projection=None if supervised is None else supervised.projection,
    )


def calibrate_model(
    model: LatentModel, data: TrainingData, validation_index: np.ndarray | None = None
) -> LatentModel:
    """Return `model` with its imputation of absent features and its out-of-distribution limit.

    `validation_index` are held-out samples of `data`'s dataset, never test samples. Without any,
    the limit is cross-validated on the training samples.
    """
    index, validation_features = data.train_index, None
    if validation_index is not None and len(validation_index):
        index = np.concatenate([index, validation_index])
        validation_features = data.transform(validation_index)
    sample_ids = list(data.training_spec.dataset.sample_ids[index])
    return model.calibrate_outlier_scores(
        data.features, data.groups, validation_features, sample_ids
    )


def encode_training_samples(model: LatentModel, data: TrainingData) -> np.ndarray:
    """Return the latent coordinates of `data`'s training samples, (n_train, latent_dim).

    A sample's supervised coordinates come from a fit that excludes its subject.
    """
    learned = apply_function_in_batches(model.network.encode, data.fitted.training.rows.inputs)
    supervised = data.get_supervised_coordinates(TrialConfig.parse_values(model.hyperparameters))
    return learned if supervised is None else np.hstack([learned, supervised.train_coordinates])
