"""Simulated samples from a generative model."""

from typing import TYPE_CHECKING

import numpy as np

from tune_tae.core.chunks import iterate_chunks

if TYPE_CHECKING:
    from tune_tae.inference.latent_model import LatentModel

_REFERENCE_SAMPLE_COUNT = 500
_MOMENT_ITERATION_COUNT = 10


def generate_features(model: "LatentModel", count: int, seed: int) -> np.ndarray:
    """Decode latent draws and add residual noise, so that each feature has its training variance.

    The latent draws come from a Gaussian fitted to encoded reference samples, which the factor
    model simulates. The noise is the reconstruction residual of further such samples, so it has
    the correlations that the decoder misses. A model of format version 1 has no factor model, and
    uses the prior and independent noise.

    Returns
    -------
    ndarray of shape (count, n_selected)
        Preprocessed features.
    """
    rng, factor_model = np.random.default_rng(seed), model.factor_model
    mean, variance = model.get_feature_moments()
    latent_dim = len(model.dimension_names)
    latent_mean, latent_covariance = np.zeros(latent_dim), np.eye(latent_dim)
    if factor_model is not None:
        latent = model.encode(factor_model.sample_features(_REFERENCE_SAMPLE_COUNT, rng))
        latent_mean, latent_covariance = latent.mean(axis=0), np.atleast_2d(np.cov(latent.T))

    def sample_decoded_features(size: int) -> np.ndarray:
        return model.decode(rng.multivariate_normal(latent_mean, latent_covariance, size))

    def sample_residuals(size: int) -> np.ndarray:
        if factor_model is None:
            return rng.standard_normal((size, len(mean)), dtype=np.float32)
        reference = factor_model.sample_features(size, rng)
        return reference - model.decode(model.encode(reference))

    low = 0 if model.preprocessor.is_bounded or model.preprocessor.non_negative else -np.inf
    high = 1 if model.preprocessor.is_bounded else np.inf
    decoded, residuals = (
        draw(_REFERENCE_SAMPLE_COUNT) for draw in (sample_decoded_features, sample_residuals)
    )
    residual_variance = np.maximum(residuals.var(axis=0), 1e-20)
    noise_variance, offset = (variance - decoded.var(axis=0)).clip(0), np.zeros_like(mean)
    # Clipping to the valid range shifts the mean and removes variance; the iteration restores both.
    for _ in range(_MOMENT_ITERATION_COUNT):
        clipped = (decoded + np.sqrt(noise_variance / residual_variance) * residuals + offset).clip(
            low, high
        )
        offset += mean - clipped.mean(axis=0)
        noise_variance = (noise_variance + variance - clipped.var(axis=0)).clip(0)
    noise_scale = np.sqrt(noise_variance / residual_variance)
    features = np.empty((count, len(mean)), dtype=np.float32)
    for rows in iterate_chunks(*features.shape):
        size = len(features[rows])
        features[rows] = (
            sample_decoded_features(size) + noise_scale * sample_residuals(size) + offset
        )
    return features.clip(low, high, out=features)
