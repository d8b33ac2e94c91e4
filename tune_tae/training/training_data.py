"""The preprocessing and projection of one training set: a fold's, or the final model's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from tune_tae.core.config import PreprocessingConfig
from tune_tae.core.dataset import Dataset
from tune_tae.core.specs import ModelSpec
from tune_tae.core.trial_config import TrialConfig
from tune_tae.evaluation.protocols import DEFAULT_PROTOCOL, EvaluationProtocol
from tune_tae.evaluation.targets import Target
from tune_tae.preprocessing.combat import build_label_covariates
from tune_tae.preprocessing.component_basis import fit_component_basis
from tune_tae.preprocessing.preprocessor import fit_preprocessor
from tune_tae.preprocessing.supervised import SupervisedCoordinates, fit_supervised_coordinates
from tune_tae.preprocessing.target_regression import TargetRegression
from tune_tae.preprocessing.training_set import fit_projection, get_default_component_count
from tune_tae.preprocessing.value_transform import ValueTransform


@dataclass(frozen=True)
class TrainingSpec:
    """What all training sets of one dataset have in common.

    Attributes
    ----------
    dataset : Dataset
        Raw values and sample sheet of all samples.
    groups : ndarray of shape (n_samples,)
        Subject id of each sample.
    config : PreprocessingConfig
        Its `batch` is spelled as in the sample sheet.
    preprocessing_version : {1, 2}
        The format version that the run was created with, whose preprocessing it keeps.
    """

    dataset: Dataset
    groups: np.ndarray
    targets: Sequence[Target]
    config: PreprocessingConfig
    model_spec: ModelSpec
    max_latent_dim: int
    protocol: EvaluationProtocol = DEFAULT_PROTOCOL
    preprocessing_version: Literal[1, 2] = 2

    @cached_property
    def batch(self) -> np.ndarray | None:
        """Batch name of each sample, of shape (n_samples,)."""
        return self.dataset.obs[self.config.batch].to_numpy() if self.config.batch else None

    @cached_property
    def covariates(self) -> np.ndarray | None:
        """ComBat's covariates, of shape (n_samples, n_covariates); only the study has them."""
        if self.batch is None or not self.protocol.preprocesses_all_samples:
            return None
        label = self.targets[0]
        return build_label_covariates(label.get_strata(self._target_values[label.name]))

    @cached_property
    def _target_values(self) -> dict[str, np.ndarray]:
        return {target.name: target.encode_values(self.dataset.obs) for target in self.targets}

    def get_target_values(self, index: np.ndarray) -> dict[str, np.ndarray]:
        """Return each target's encoded values for the samples `index`, by target name."""
        return {name: values[index] for name, values in self._target_values.items()}

    def select_samples(
        self, index: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """Return the raw values, batches and covariates of the ascending sample indices `index`."""
        is_contiguous = len(index) > 0 and index[-1] - index[0] == len(index) - 1
        rows = slice(index[0], index[-1] + 1) if is_contiguous else index  # A slice copies nothing.
        batch, covariates = (None if a is None else a[rows] for a in (self.batch, self.covariates))
        return self.dataset.X[rows], batch, covariates


class TrainingData:
    """Preprocessing and projection, fitted on the samples `train_index` of `training_spec`.

    Parameters
    ----------
    training_spec : TrainingSpec
    train_index : ndarray of shape (n_train,)
        Ascending sample indices.
    value_transform : ValueTransform, optional
        Another fit whose value type to reuse, so that all folds of a run agree on it.

    Attributes
    ----------
    preprocessor : Preprocessor
    fitted : FittedProjection
    notes : list of str
        The preprocessing decisions, one sentence each.
    """

    def __init__(
        self,
        training_spec: TrainingSpec,
        train_index: np.ndarray,
        value_transform: ValueTransform | None = None,
    ) -> None:
        self.training_spec, self.train_index = training_spec, train_index
        self.groups = training_spec.groups[train_index]
        self.target_values = training_spec.get_target_values(train_index)
        self._supervised: dict[tuple[int, int], SupervisedCoordinates] = {}
        config, protocol = training_spec.config, training_spec.protocol
        all_index = np.arange(len(training_spec.groups))
        raw, batch, covariates = training_spec.select_samples(
            all_index if protocol.preprocesses_all_samples else train_index
        )
        self.preprocessor, self.notes = fit_preprocessor(
            raw,
            list(training_spec.dataset.feature_names),
            values=value_transform or config.values,
            top_features=config.top_features,
            batch=batch,
            covariates=covariates,
            unit_range=training_spec.model_spec.requires_unit_range,
            log_mode=protocol.log_mode,
            version=training_spec.preprocessing_version,
        )
        del raw
        default_components = get_default_component_count(training_spec.max_latent_dim)
        self.fitted = fit_projection(
            self.features,
            components=default_components if config.components is None else config.components,
            largest_latent_dim=training_spec.max_latent_dim,
            non_negative=self.preprocessor.non_negative,
            skip_projection=training_spec.model_spec.requires_features,
            loss_scale=protocol.loss_scale,
        )

    @cached_property
    def features(self) -> np.ndarray:
        """Preprocessed training samples, of shape (n_train, n_features)."""
        return self.transform(self.train_index)

    @property
    def rank(self) -> int:
        """The largest latent dimension that the training samples can fill."""
        return 0 if self.fitted.pca.axes is None else len(self.fitted.pca.axes)

    @cached_property
    def target_regression(self) -> TargetRegression:
        """The regression problem of the targets, for the baselines and supervised dimensions."""
        responses = [
            target.get_regression_response(self.target_values[target.name])
            for target in self.training_spec.targets
        ]
        basis = fit_component_basis(self.features, self.fitted.training.rows.squared_distances)
        return TargetRegression(basis, responses, self.groups)

    def fit_supervised_coordinates(
        self, dimensions: Sequence[tuple[int, int]]
    ) -> dict[tuple[int, int], SupervisedCoordinates]:
        """Return the coordinates of each ``(latent_dim, supervised_dims)``, fitted once."""
        if new_pairs := [pair for pair in dimensions if pair not in self._supervised]:
            regression = self.target_regression
            self._supervised |= fit_supervised_coordinates(regression, self.features, new_pairs)
        return {pair: self._supervised[pair] for pair in dimensions}

    def get_supervised_coordinates(self, config: TrialConfig) -> SupervisedCoordinates | None:
        """Return the supervised coordinates of `config`, or None if it has none."""
        pair = config.latent_dim, config.supervised_dims
        return self.fit_supervised_coordinates([pair])[pair] if config.supervised_dims else None

    def release_features(self) -> None:
        """Free `features`; the next access recomputes them."""
        vars(self).pop("features", None)

    def transform(self, index: np.ndarray) -> np.ndarray:
        """Preprocess the samples `index` of the dataset, to shape (len(index), n_features)."""
        return self.preprocessor.transform(*self.training_spec.select_samples(index))
