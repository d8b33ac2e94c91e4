"""From a dataset and its split to the data of the trials and of the final model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tune_tae.core.dataset import Dataset
from tune_tae.core.errors import UserError
from tune_tae.core.options import SearchOptions
from tune_tae.core.search_space import SearchSpace
from tune_tae.core.serialization import serialize_record
from tune_tae.core.threads import map_in_threads
from tune_tae.evaluation.targets import ClassificationTarget
from tune_tae.model_selection import PARTITIONS, TRAIN, VALIDATION, Fold
from tune_tae.preprocessing import batch_correction
from tune_tae.training.training_data import TrainingData, TrainingSpec
from tune_tae.training.trial_data import (
    FoldData,
    TrialData,
    create_evaluation_samples,
    evaluate_pca,
)
from tune_tae.workflow.assignment import SampleAssignment


@dataclass
class PreparedData:
    """A run's dataset, sorted by partition, and the fit of the final model's training set.

    Attributes
    ----------
    final : TrainingData
        Fitted on the ``train`` partition: under cross-validation, on all samples of all folds.
    space : SearchSpace
        Without the latent dimensions that the data cannot fill.
    """

    assignment: SampleAssignment
    final: TrainingData
    space: SearchSpace
    checksums: dict[str, str]

    @property
    def training_spec(self) -> TrainingSpec:
        """The dataset, targets and preprocessing options."""
        return self.final.training_spec

    @property
    def dataset(self) -> Dataset:
        """Raw values, sample sheet, and the notes on all decisions."""
        return self.training_spec.dataset

    @property
    def validation_index(self) -> np.ndarray:
        """The samples that are held out from `final` but not test samples; none under folds."""
        return np.flatnonzero(self.assignment.split.partitions == VALIDATION)

    def summarize_preprocessing(self) -> dict[str, Any]:
        """Return the decisions as values, for ``run.json``."""
        preprocessor, axes = self.final.preprocessor, self.final.fitted.projection.axes
        assignment, partitions = self.assignment, self.assignment.split.partitions
        labels = [t for t in assignment.targets[:1] if isinstance(t, ClassificationTarget)]
        return {
            "samples": {name: int(np.sum(partitions == i)) for i, name in enumerate(PARTITIONS)},
            "subjects": len(np.unique(assignment.groups)),
            "folds": len(assignment.split.folds),
            "targets": [
                {"kind": target.kind, **serialize_record(target)} for target in assignment.targets
            ],
            "label": labels[0].name if labels else None,
            "classes": labels[0].classes if labels else [],
            "group": next(iter(assignment.group_names), None),
            "groups": assignment.group_names,
            "batch": self.training_spec.config.batch,
            "batches": preprocessor.combat.batches if preprocessor.combat else [],
            "values": preprocessor.value_transform.kind,
            "value_description": preprocessor.value_transform.format_description(),
            "input_features": len(preprocessor.input_features),
            "features": len(preprocessor.selected_feature_index),
            "unit_range": preprocessor.unit_range is not None,
            "components": 0 if axes is None else len(axes),
        }


@dataclass
class PreparedFolds:
    """The fit of each fold, and what the trials receive of it."""

    fits: list[TrainingData]
    trial_data: TrialData
    space: SearchSpace


def prepare_data(
    training_spec: TrainingSpec,
    assignment: SampleAssignment,
    space: SearchSpace,
    checksums: dict[str, str],
) -> PreparedData:
    """Fit the preprocessing of the final model; its decisions go to the dataset's notes."""
    obs, notes, batch_column = (
        training_spec.dataset.obs,
        training_spec.dataset.notes,
        training_spec.config.batch,
    )
    train_index = np.flatnonzero(assignment.split.partitions == TRAIN)
    fit_obs = obs if training_spec.protocol.preprocesses_all_samples else obs.iloc[train_index]
    for target in training_spec.targets:
        if batch_column and isinstance(target, ClassificationTarget):
            batch_correction.check_confounding(fit_obs[batch_column], fit_obs[target.name], notes)
    final = TrainingData(training_spec, train_index)
    notes += final.notes
    selected_index = final.preprocessor.selected_feature_index
    incomplete_rows = (row for row in training_spec.dataset.X if np.isnan(row.sum()))
    if missing_count := sum(int(np.isnan(row[selected_index]).sum()) for row in incomplete_rows):
        notes.append(
            f"Filled {missing_count:,} missing values with their features' training means."
        )
    if batch_column:
        combat = final.preprocessor.combat
        notes.append(batch_correction.describe_batch_correction(combat, obs[batch_column]))
    notes.append(_describe_inputs(final))
    return PreparedData(assignment, final, _limit_latent_dims(space, [final], notes), checksums)


def prepare_folds(prepared: PreparedData, options: SearchOptions) -> PreparedFolds:
    """Fit the preprocessing within each fold, and evaluate PCA on the validation samples."""
    training_spec, split, final = prepared.training_spec, prepared.assignment.split, prepared.final

    def prepare_fold(fold: Fold) -> tuple[TrainingData, FoldData]:
        fit = final
        if split.is_cross_validation:
            final.release_features()
            fit = TrainingData(training_spec, fold.train_index, final.preprocessor.value_transform)
        dimensions = prepared.space.filter_latent_dims(fit.rank).get_supervised_dimensions()
        fold_data = FoldData.from_training_data(fit, fold.validation_index, dimensions)
        fit.release_features()
        return fit, fold_data

    fits, folds = map(list, zip(*map_in_threads(prepare_fold, split.folds), strict=True))
    space = _limit_latent_dims(prepared.space, fits, prepared.dataset.notes)
    samples = create_evaluation_samples(
        training_spec, folds, [f.validation_index for f in split.folds]
    )
    pca_metrics = {
        latent_dim: samples.compute_metrics(evaluate_pca(folds, latent_dim))
        for latent_dim in space.get_latent_dims()
    }
    trial_data = TrialData(
        folds,
        samples,
        pca_metrics,
        epoch_metric=training_spec.protocol.epoch_metric or options.ranking_metric,
        uses_plain_probe=training_spec.protocol.uses_plain_probe,
        stops_early=space.is_sampled and options.prune and training_spec.protocol.allows_pruning,
        is_supervised=options.supervised,
    )
    return PreparedFolds(fits, trial_data, space)


def _describe_inputs(data: TrainingData) -> str:
    samples = data.fitted.training.rows
    input_count = samples.inputs.shape[1]
    if data.fitted.projection.axes is None:
        return f"Training on the {input_count:,} features themselves."
    variance_fraction = 1 - samples.residuals.sum() / samples.squares.sum()
    return f"Training on {input_count} components, with {variance_fraction:.0%} of the variance."


def _limit_latent_dims(
    space: SearchSpace, fits: Sequence[TrainingData], notes: list[str]
) -> SearchSpace:
    rank = min(fit.rank for fit in fits)
    skipped = [latent_dim for latent_dim in space.get_latent_dims() if latent_dim > rank]
    reason = f"the training data has only {rank} dimensions (its rank, or --components)"
    if skipped == space.get_latent_dims():
        raise UserError(
            f"the smallest latent_dim is {skipped[0]}, but {reason}; pass --set "
            f"latent_dim={max(rank // 2, 1)}"
        )
    if skipped:
        notes.append(f"Skipped latent dimension {', '.join(map(str, skipped))}, as {reason}.")
    return space.filter_latent_dims(rank)
