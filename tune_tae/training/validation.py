"""The metrics that a trial reports, from the pooled validation samples of its folds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from tune_tae.core.metrics import TARGET_SEPARATOR, EpochMetrics
from tune_tae.evaluation.degeneracy import compute_effective_rank, detect_latent_collapse
from tune_tae.evaluation.probe import Probe
from tune_tae.evaluation.samples import SampleResults, compute_score, fit_probes, predict_targets
from tune_tae.evaluation.targets import ClassificationTarget, Target
from tune_tae.evaluation.targets.base import get_observed_mask
from tune_tae.training.trainer import Trainer
from tune_tae.training.trial_data import TrialData


@dataclass
class ValidationResult:
    """One epoch's metrics, the per-sample results behind them, and the first fold's probes."""

    metrics: EpochMetrics
    results: SampleResults
    probes: dict[str, Probe]


@dataclass
class _FoldResult:
    results: SampleResults
    plain_results: SampleResults
    diagnostics: dict[str, float]
    probes: dict[str, Probe]


def validate_epoch(trainer: Trainer, data: TrialData) -> ValidationResult:
    """Evaluate each network of `trainer` on the validation samples of its fold.

    Raises
    ------
    FloatingPointError
        If a network's output is not finite.
    """
    folds = [_validate_fold(trainer, data, member) for member in range(data.fold_count)]
    results = SampleResults.concatenate_folds([fold.results for fold in folds])
    metrics: EpochMetrics = data.samples.compute_metrics(results)
    for name in dict.fromkeys(name for fold in folds for name in fold.diagnostics):
        values = [fold.diagnostics[name] for fold in folds if name in fold.diagnostics]
        metrics[name] = round(fmean(values)) if isinstance(values[0], int) else fmean(values)
    plain_results = SampleResults.concatenate_folds([fold.plain_results for fold in folds])
    if plain_results.predictions:
        metrics |= _compute_plain_metrics(data, plain_results)
    latent_dim = trainer.config.latent_dim
    metrics["score"] = compute_score(
        metrics, data.samples.targets, data.pca_metrics[latent_dim], data.is_supervised
    )
    metrics = {name: value for name, value in metrics.items() if math.isfinite(value)}

    flags = data.samples.detect_degenerate_probes(results)
    if len(flags) > 1:
        metrics |= {f"{name}{TARGET_SEPARATOR}degenerate": flag for name, flag in flags.items()}
    # One unpredictable target among several must not decide the ranking.
    probe_flag = next(iter(flags.values()), "") if all(flags.values()) else ""
    min_rank = min(fold.diagnostics["effective_rank"] for fold in folds)
    metrics["degenerate"] = detect_latent_collapse(min_rank, latent_dim) or probe_flag
    probes = folds[0].probes
    return ValidationResult({"epoch": trainer.epoch, **metrics}, results, probes)


def fit_plain_probes(
    targets: Sequence[Target], latent: np.ndarray, target_values: Mapping[str, np.ndarray]
) -> dict[str, Probe]:
    """Fit the COAST study's probe for the first target, if that has classes."""
    return {
        target.name: target.fit_probe(latent, target_values[target.name], plain=True)
        for target in targets[:1]
        if isinstance(target, ClassificationTarget)
    }


def _validate_fold(trainer: Trainer, data: TrialData, member: int) -> _FoldResult:
    fold, targets = data.folds[member], data.samples.targets
    training_fixed, held_out_fixed = fold.get_fixed_coordinates(trainer.config)
    training_latent = trainer.encode(member, fold.training.rows.inputs, training_fixed)
    latent = trainer.encode(member, fold.held_out.inputs, held_out_fixed)
    decoded = trainer.decode(member, latent)
    if not all(np.isfinite(values).all() for values in (training_latent, latent, decoded)):
        raise FloatingPointError(f"the network's output is not finite at epoch {trainer.epoch}")
    diagnostics = trainer.compute_losses(member, fold.held_out, held_out_fixed)
    diagnostics |= trainer.get_diagnostics(member, training_latent)
    diagnostics["effective_rank"] = compute_effective_rank(training_latent)

    results = fold.evaluate_geometry(training_latent, latent, decoded, trainer.config.metric)
    probes = fit_probes(targets, training_latent.astype(float), fold.target_values)
    results.predictions = predict_targets(targets, probes, latent)
    plain_probes = fit_plain_probes(targets, training_latent.astype(float), fold.target_values)
    plain_predictions = predict_targets(targets[: len(plain_probes)], plain_probes, latent)
    if data.uses_plain_probe:
        probes |= plain_probes
    return _FoldResult(results, SampleResults(plain_predictions), diagnostics, probes)


def _compute_plain_metrics(data: TrialData, plain_results: SampleResults) -> EpochMetrics:
    ((_, y, predictions),) = data.samples.get_predicted_targets(plain_results)
    plain_metrics = data.samples.compute_metrics(plain_results)
    # The balanced probe's figure stays: it tells a misplaced threshold from a dead latent space.
    del plain_metrics["balanced_accuracy"]
    return (plain_metrics if data.uses_plain_probe else {}) | {
        "plain_accuracy": plain_metrics["accuracy"],
        "plain_one_class": len(np.unique(predictions[get_observed_mask(y)].argmax(axis=1))) == 1,
    }
