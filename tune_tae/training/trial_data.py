"""The data that every trial receives. The test set is never part of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tune_tae.core.trial_config import TrialConfig
from tune_tae.evaluation.geometry import GeometryEvaluator, compute_squared_errors
from tune_tae.evaluation.samples import EvaluationSamples, SampleResults
from tune_tae.preprocessing.projected_samples import ProjectedSamples
from tune_tae.preprocessing.training_set import TrainingSet
from tune_tae.training.training_data import TrainingData, TrainingSpec


@dataclass
class FoldData:
    """A training set and the samples held out from it, without their full feature matrices.

    Attributes
    ----------
    target_values : dict of ndarray of shape (n_train, n_columns)
        Encoded targets of the training samples, by name.
    training_scores, held_out_scores : ndarray of shape (n_samples, max_latent_dim)
        Principal component scores, for the PCA baseline.
    supervised : dict of (ndarray, ndarray)
        Supervised coordinates of the training and of the held-out samples, by
        ``(latent_dim, supervised_dims)``.
    """

    training: TrainingSet
    target_values: dict[str, np.ndarray]
    held_out: ProjectedSamples
    geometry: GeometryEvaluator
    training_scores: np.ndarray
    held_out_scores: np.ndarray
    supervised: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def from_training_data(
        cls,
        data: TrainingData,
        held_out_index: np.ndarray,
        supervised_dimensions: Sequence[tuple[int, int]] = (),
    ) -> "FoldData":
        """Apply the fit `data` to the samples `held_out_index` of its dataset."""
        features, pca = data.transform(held_out_index), data.fitted.pca
        supervised = data.fit_supervised_coordinates(supervised_dimensions)
        return cls(
            training=data.fitted.training,
            target_values=data.target_values,
            held_out=data.fitted.project_samples(features),
            geometry=GeometryEvaluator.from_features(data.features, features),
            training_scores=pca.project_features(data.features),
            held_out_scores=pca.project_features(features),
            supervised={
                pair: (
                    coordinates.train_coordinates,
                    coordinates.projection.project_features(features),
                )
                for pair, coordinates in supervised.items()
            },
        )

    def get_fixed_coordinates(self, config: TrialConfig) -> tuple[np.ndarray, np.ndarray]:
        """Return the training and the held-out samples' (n_samples, supervised_dims) arrays."""
        if not config.supervised_dims:
            return self.training_scores[:, :0], self.held_out_scores[:, :0]
        return self.supervised[config.latent_dim, config.supervised_dims]

    def evaluate_geometry(
        self, training_latent: np.ndarray, latent: np.ndarray, decoded: np.ndarray, metric: str
    ) -> SampleResults:
        """Evaluate a latent space and its reconstruction on the held-out samples.

        Parameters
        ----------
        training_latent : ndarray of shape (n_train, latent_dim)
        latent : ndarray of shape (n_held_out, latent_dim)
        decoded : ndarray of shape (n_held_out, n_inputs)
            The decoder's output for `latent`.
        metric : str
            The distance in the latent space.
        """
        results = self.geometry.evaluate_latent(training_latent, latent, metric)
        results.squared_errors = compute_squared_errors(
            self.held_out.inputs, decoded, self.training.scale, self.held_out.residuals
        )
        return results

    def evaluate_pca(self, latent_dim: int) -> SampleResults:
        """Evaluate the geometry and reconstruction of PCA with `latent_dim` components."""
        scores = self.training_scores[:, :latent_dim], self.held_out_scores[:, :latent_dim]
        return self.geometry.evaluate_pca(*scores, self.held_out.squares)


@dataclass
class TrialData:
    """The folds that a trial trains on, and the rules of its validation.

    Attributes
    ----------
    samples : EvaluationSamples
        The validation samples of all folds, in the order of the folds.
    pca_metrics : dict
        PCA's validation metrics, by latent dimension.
    epoch_metric : str
        The metric that selects a trial's best epoch.
    uses_plain_probe : bool
        Whether the label's metrics come from the COAST study's probe.
    stops_early : bool
        Whether a trial ends once it has stopped improving.
    is_supervised : bool
        Whether trials are ranked by the score of a supervised search.
    """

    folds: list[FoldData]
    samples: EvaluationSamples
    pca_metrics: dict[int, dict[str, float]]
    epoch_metric: str = "score"
    uses_plain_probe: bool = False
    stops_early: bool = False
    is_supervised: bool = False

    @property
    def fold_count(self) -> int:
        """Number of networks that each trial trains."""
        return len(self.folds)

    @property
    def input_count(self) -> int:
        """Number of network inputs in the widest fold."""
        return max(fold.training.rows.inputs.shape[1] for fold in self.folds)


def create_evaluation_samples(
    training_spec: TrainingSpec, folds: Sequence[FoldData], indices: Sequence[np.ndarray]
) -> EvaluationSamples:
    """Pool the held-out samples of `folds`, whose dataset indices are `indices`."""
    index = np.concatenate(indices)
    return EvaluationSamples(
        targets=training_spec.targets,
        target_values=training_spec.get_target_values(index),
        groups=training_spec.groups[index],
        fold_ids=np.repeat(np.arange(len(indices)), [len(each) for each in indices]),
        squared_norms=np.concatenate([fold.held_out.squares for fold in folds]),
    )


def evaluate_pca(folds: Sequence[FoldData], latent_dim: int) -> SampleResults:
    """Return the pooled geometry and reconstruction results of PCA."""
    return SampleResults.concatenate_folds([fold.evaluate_pca(latent_dim) for fold in folds])
