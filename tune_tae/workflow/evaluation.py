"""Evaluation of the selected model and its baselines. Nothing else touches the test set."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError
from tune_tae.core.metrics import COLLAPSED
from tune_tae.evaluation.baselines import predict_baselines
from tune_tae.evaluation.result_tables import compare_methods
from tune_tae.evaluation.samples import (
    EvaluationSamples,
    SampleResults,
    fit_probes,
    predict_targets,
)
from tune_tae.evaluation.selection import Candidate, Selection
from tune_tae.evaluation.targets import ClassificationTarget
from tune_tae.evaluation.variance import compute_variance_explained
from tune_tae.inference.latent_model import LatentModel
from tune_tae.models.apply import apply_function_in_batches
from tune_tae.preprocessing.training_set import fit_projection
from tune_tae.runs.checkpoints import CheckpointStore
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.records import TrialRecord
from tune_tae.training.fitting import encode_training_samples
from tune_tae.training.training_data import TrainingData
from tune_tae.training.trial_data import FoldData, create_evaluation_samples, evaluate_pca
from tune_tae.workflow.prepare import PreparedData, PreparedFolds


@dataclass
class Evaluation:
    """The selected model's results on the held-out samples `index`, and the comparison tables."""

    index: np.ndarray
    samples: EvaluationSamples
    results: SampleResults
    test_results: pd.DataFrame | None = None
    target_results: pd.DataFrame | None = None
    batch_effects: dict[str, float] = field(default_factory=dict)


def evaluate_test_set(prepared: PreparedData, models: Sequence[LatentModel]) -> Evaluation:
    """Evaluate `models`, the seeds of the selected configuration, and the baselines."""
    data, index = prepared.final, prepared.assignment.split.test_index
    fold = FoldData.from_training_data(data, index)
    samples = create_evaluation_samples(data.training_spec, [fold], [index])
    features, latent_dim = data.transform(index), len(models[0].dimension_names)
    replicates = [_evaluate_model(model, data, fold, features) for model in models]
    methods = {"chosen": replicates[0], **_evaluate_baselines(data, fold, index, latent_dim)}
    tables = compare_methods(samples, methods, replicates)
    latent = models[0].encode(features)
    batch_effects = _measure_batch_effects([data], [index], samples, latent_dim, latent)
    return Evaluation(index, samples, replicates[0], *tables, batch_effects)


def evaluate_validation_set(
    prepared: PreparedData, folds: PreparedFolds, model: LatentModel
) -> Evaluation:
    """Evaluate `model` on the validation set that selected it; this supports no comparison."""
    data, index = prepared.final, prepared.validation_index
    results = _evaluate_model(model, data, folds.trial_data.folds[0], data.transform(index))
    return Evaluation(index, folds.trial_data.samples, results)


def evaluate_cross_validation(
    run: RunDirectory, prepared: PreparedData, folds: PreparedFolds, selected: TrialRecord
) -> Evaluation:
    """Evaluate the out-of-fold results of `selected`, corrected for its selection."""
    data, latent_dim = folds.trial_data, selected.hyperparameters["latent_dim"]
    indices = [fold.validation_index for fold in prepared.assignment.split.folds]
    fold_methods = []
    for fit, fold, index in zip(folds.fits, data.folds, indices, strict=True):
        fold_methods.append(_evaluate_baselines(fit, fold, index, latent_dim))
        fit.release_features()
    methods = {"chosen": _load_results(run, selected, selected.best_metrics["epoch"])}
    for name in fold_methods[0]:
        methods[name] = SampleResults.concatenate_folds([each[name] for each in fold_methods])
    pca_results = {dim: evaluate_pca(data.folds, dim) for dim in data.pca_metrics}
    candidates = [
        Candidate(
            _load_results(run, trial, metrics["epoch"]),
            pca_results[trial.hyperparameters["latent_dim"]],
        )
        for trial in run.load_trials()
        for metrics in trial.history
        if trial.has_result and metrics["degenerate"] != COLLAPSED
    ]
    selection = Selection(candidates, run.options.ranking_metric, data.is_supervised)
    tables = compare_methods(data.samples, methods, selection=selection)
    effects = _measure_batch_effects(folds.fits, indices, data.samples, latent_dim)
    return Evaluation(np.concatenate(indices), data.samples, methods["chosen"], *tables, effects)


def _load_results(run: RunDirectory, trial: TrialRecord, epoch: int) -> SampleResults:
    store = CheckpointStore(run.get_trial_directory(trial))
    if (results := store.load_results(epoch)) is None:
        raise UserError(
            f"{store.get_results_path(epoch)} is missing or corrupt; restore it from a backup, or "
            "start a new run under another --name"
        )
    return results


def _evaluate_model(
    model: LatentModel, data: TrainingData, fold: FoldData, features: np.ndarray
) -> SampleResults:
    latent = model.encode(features)
    results = fold.evaluate_geometry(
        encode_training_samples(model, data),
        latent,
        apply_function_in_batches(model.network.decode, latent),
        model.hyperparameters["metric"],
    )
    results.predictions = predict_targets(model.targets, model.probes, latent)
    return results


def _evaluate_baselines(
    data: TrainingData, fold: FoldData, index: np.ndarray, latent_dim: int
) -> dict[str, SampleResults]:
    targets, batch = data.training_spec.targets, data.training_spec.batch
    methods = {"pca": fold.evaluate_pca(latent_dim)}
    if not targets:
        return methods
    scores = fold.training_scores[:, :latent_dim], fold.held_out_scores[:, :latent_dim]
    methods["pca"].predictions = _predict_with_probes(data, *scores)
    baselines = predict_baselines(
        data.target_regression,
        data.features,
        data.transform(index),
        targets,
        data.target_values,
        latent_dim,
    )
    methods |= {name: SampleResults(predictions) for name, predictions in baselines.items()}
    class_fractions = {
        target.name: np.nanmean(target.get_regression_response(data.target_values[target.name]), 0)
        for target in targets
        if isinstance(target, ClassificationTarget)
    }
    if class_fractions:
        tiled = {name: np.tile(row, (len(index), 1)) for name, row in class_fractions.items()}
        methods["majority"] = SampleResults(tiled)
    if batch is not None:
        indicators = pd.get_dummies(batch, dummy_na=True, dtype=float).to_numpy()
        predictions = _predict_with_probes(data, indicators[data.train_index], indicators[index])
        methods["batch_only"] = SampleResults(predictions)
    return methods


def _predict_with_probes(
    data: TrainingData, training: np.ndarray, held_out: np.ndarray
) -> dict[str, np.ndarray]:
    probes = fit_probes(data.training_spec.targets, training.astype(float), data.target_values)
    return predict_targets(data.training_spec.targets, probes, held_out.astype(float))


def _measure_batch_effects(
    fits: Sequence[TrainingData],
    indices: Sequence[np.ndarray],
    samples: EvaluationSamples,
    latent_dim: int,
    test_latent: np.ndarray | None = None,
) -> dict[str, float]:
    """Evaluate the PCA that each fit would have without ComBat, on its held-out samples.

    The batch's share of the variance needs one latent space, so only a test set has it.
    """
    if (batch := fits[0].training_spec.batch) is None:
        return {}
    effects, uncorrected = {}, []
    if all(fit.preprocessor.combat is not None for fit in fits):
        pairs = zip(fits, indices, strict=True)
        uncorrected = [_evaluate_uncorrected_pca(*pair, latent_dim) for pair in pairs]
        metrics = samples.compute_metrics(
            SampleResults.concatenate_folds([r for _, r in uncorrected])
        )
        effects["uncorrected_pca_balanced_accuracy"] = metrics.get("balanced_accuracy", math.nan)
    if test_latent is not None:
        test_batch = batch[indices[0]]
        effects["latent_variance"] = compute_variance_explained(test_latent, test_batch)
        for scores, _ in uncorrected:
            effects["uncorrected_pca_variance"] = compute_variance_explained(scores, test_batch)
    return {name: value for name, value in effects.items() if math.isfinite(value)}


def _evaluate_uncorrected_pca(
    data: TrainingData, index: np.ndarray, latent_dim: int
) -> tuple[np.ndarray, SampleResults]:
    """Return the PCA scores of the samples `index` without ComBat, and their predictions."""
    data.release_features()
    preprocessor = data.preprocessor.drop_combat_step()
    training, held_out = (
        preprocessor.transform(data.training_spec.select_samples(each)[0])
        for each in (data.train_index, index)
    )
    pca = fit_projection(
        training, components=latent_dim, largest_latent_dim=latent_dim, non_negative=False
    ).pca
    scores = pca.project_features(held_out)
    return scores, SampleResults(_predict_with_probes(data, pca.project_features(training), scores))
