"""The projection fitted on the training samples, and the arrays that training needs."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tune_tae.preprocessing.projected_samples import ProjectedSamples
from tune_tae.preprocessing.projection import (
    Projection,
    compute_gram_matrix,
    compute_principal_axes,
)

LossScale = Literal["variance", "features"]
"""Divisor of a sample's squared error: the total training variance, or the feature count."""

_DEFAULT_COMPONENT_COUNT = 128


@dataclass
class TrainingSet:
    """Projected training samples with the constants of the network and the loss."""

    rows: ProjectedSamples
    scale: float
    """Feature units per input unit."""
    reconstruction_unit: float
    """Divisor of a sample's squared error in the loss."""
    input_mean: np.ndarray
    principal_axes: np.ndarray
    """In input coordinates, for the PCA skip."""
    floor: np.ndarray | None
    """For non-negative features, the inputs that correspond to 0; the output is clipped there."""


@dataclass
class FittedProjection:
    """Result of `fit_projection`."""

    projection: Projection
    pca: Projection
    """Unscaled PCA up to the largest latent dimension, or to the rank if that is lower."""
    training: TrainingSet

    def project_samples(self, features: np.ndarray) -> ProjectedSamples:
        """Project held-out features of shape (n_samples, n_features)."""
        mean = self.pca.mean
        gram = compute_gram_matrix(features, mean)
        return ProjectedSamples.from_features(features, self.projection, mean, gram)


def get_default_component_count(largest_latent_dim: int) -> int:
    """Return the number of principal components to train on if `--components` is omitted."""
    return max(_DEFAULT_COMPONENT_COUNT, 2 * largest_latent_dim)


def fit_projection(
    features: np.ndarray,
    *,
    components: int,
    largest_latent_dim: int,
    non_negative: bool,
    skip_projection: bool = False,
    loss_scale: LossScale = "variance",
) -> FittedProjection:
    """Fit the map from features to network inputs.

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
        Preprocessed training samples.
    components : int
        Number of principal components; 0, or at least n_features, keeps the features.
    largest_latent_dim : int
        Number of axes of the PCA baseline.
    non_negative : bool
        Whether reconstructions are clipped at 0.
    skip_projection : bool
        Whether the inputs are the unchanged features, as the loss of the VAE requires.
    loss_scale : {"variance", "features"}
        With "variance", the inputs have a mean variance of 1. With "features", their mean squared
        error equals that of the features.
    """
    feature_count, is_per_feature = features.shape[1], loss_scale == "features"
    if skip_projection or feature_count <= components:
        components = 0
    mean = features.mean(axis=0, dtype=np.float64).astype(np.float32)
    gram = compute_gram_matrix(features, mean)
    axes = compute_principal_axes(features, mean, components or largest_latent_dim, gram)
    pca = Projection(mean, axes[:largest_latent_dim])

    is_identity = not components and (skip_projection or is_per_feature)
    origin = np.zeros_like(mean) if is_identity else mean
    projection = Projection(origin, axes if components else None, 1.0, non_negative)
    samples = ProjectedSamples.from_features(features, projection, mean, gram)
    input_count = samples.inputs.shape[1]
    if not is_identity:
        captured = float(np.mean(samples.squares - samples.residuals))
        projection.scale = ((feature_count if is_per_feature else captured) / input_count) ** 0.5
        samples.inputs = samples.inputs / np.float32(projection.scale)
    training = TrainingSet(
        rows=samples,
        scale=projection.scale,
        reconstruction_unit=feature_count if is_per_feature else float(samples.squares.mean()),
        input_mean=samples.inputs.mean(axis=0),
        principal_axes=np.eye(input_count, dtype=np.float32) if components else axes,
        floor=-origin / np.float32(projection.scale) if non_negative and not components else None,
    )
    return FittedProjection(projection, pca, training)
