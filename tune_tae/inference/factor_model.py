"""Probabilistic PCA with a noise variance per feature, for imputation and outlier scores."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, NamedTuple

import numpy as np
import scipy.linalg
from pydantic import Field

from tune_tae.core.chunks import iterate_chunks
from tune_tae.preprocessing.feature_selection import summarize_features

_NOISE_FLOOR_FRACTION = 0.25


class Posterior(NamedTuple):
    """What the observed features of each sample imply under a `FactorModel`."""

    scores: np.ndarray
    """Posterior mean of the factors, of shape (n_samples, n_factors)."""
    errors: np.ndarray
    """Standardized reconstruction error; about 1 for a sample from the training distribution."""
    observed_counts: np.ndarray
    signal_fractions: np.ndarray
    """Variance of the top factors that the observed features explain, relative to all features."""


@dataclass(repr=False)
class FactorModel:
    """The model features = mean + scores · loadingsᵀ + noise, with standard normal scores.

    It is independent of the network. Imputing a sample's missing features by their conditional
    mean gives the conditional mean of every linear map of the features: principal components,
    supervised scores and the first layer of a VAE.
    """

    mean: Annotated[np.ndarray, Field(alias="mean")]
    variance: Annotated[np.ndarray, Field(alias="variance")]
    """Training variance of each feature."""
    loadings: Annotated[np.ndarray, Field(alias="loadings")]
    """Of shape (n_features, n_factors), by decreasing variance."""
    noise_variance: Annotated[np.ndarray, Field(alias="noise_variance")]
    """Residual variance of each feature in held-out samples."""
    error_thresholds: Annotated[np.ndarray, Field(alias="error_thresholds")]
    """Increasing numbers of observed features and the error threshold at each: (2, n_levels)."""

    @cached_property
    def _noise_precision(self) -> np.ndarray:
        # The floor keeps rarely expressed features, whose residuals are heavy-tailed, from
        # dominating the scores and the error.
        floor = _NOISE_FLOOR_FRACTION * np.median(self.noise_variance) + 1e-5 * self.variance.mean()
        return 1 / (self.noise_variance + np.float32(max(floor, 1e-30)))

    def infer_posterior(self, features: np.ndarray, signal_factor_count: int = 0) -> Posterior:
        """Condition on the observed features of each sample, independently of the other samples.

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
            Preprocessed samples; NaN is missing.
        signal_factor_count : int
            Number of top factors that `signal_fractions` refers to.
        """
        is_shared = ~np.isnan(np.fmax.reduce(features, axis=0))
        columns = slice(None) if is_shared.all() else np.flatnonzero(is_shared)
        whitening = np.sqrt(self._noise_precision)
        loadings, mean = self.loadings[columns] * whitening[columns, None], self.mean[columns]
        expected_squares = (self.noise_variance * self._noise_precision)[columns]
        sample_count = len(features)
        projections = np.empty((sample_count, loadings.shape[1]))
        squares, expected = np.empty(sample_count), np.full(sample_count, expected_squares.sum())
        observed_counts = np.full(sample_count, len(mean))
        for rows in iterate_chunks(*features.shape):
            whitened = features[rows, columns] - mean
            whitened *= whitening[columns]
            if (is_missing := np.isnan(whitened)).any():
                whitened[is_missing] = 0
                observed_counts[rows] -= np.count_nonzero(is_missing, axis=1)
                expected[rows] = ~is_missing @ expected_squares
            projections[rows] = whitened @ loadings
            squares[rows] = np.einsum("ij,ij->i", whitened, whitened)

        # Samples that have every shared feature solve one linear system; the others their own.
        solve = partial(self._solve_factor_scores, signal_factor_count=signal_factor_count)
        information = loadings.T @ loadings
        scores, explained = np.empty_like(projections), np.empty(sample_count)
        is_complete = observed_counts == len(mean)
        scores[is_complete], explained[is_complete] = solve(information, projections[is_complete])
        for row in np.flatnonzero(~is_complete):
            is_missing = np.isnan(features[row, columns])
            is_downdate = 2 * observed_counts[row] > len(mean)
            subset = loadings[is_missing if is_downdate else ~is_missing]
            product = subset.T @ subset
            scores[[row]], explained[row] = solve(
                information - product if is_downdate else product, projections[[row]]
            )
        if signal_factor_count and not is_shared.all():
            absent_loadings = self.loadings[~is_shared] * whitening[~is_shared, None]
            information += absent_loadings.T @ absent_loadings
        _, max_explained = solve(information, projections[:0])
        # The squared Mahalanobis distance: weighted squared residuals plus squared scores.
        distances = (squares - np.einsum("ij,ij->i", scores, projections)).clip(0)
        return Posterior(
            scores=scores.astype(np.float32),
            errors=distances / np.maximum(expected, 1e-12),
            observed_counts=observed_counts,
            signal_fractions=explained / max_explained if max_explained else np.ones(sample_count),
        )

    @cached_property
    def _factor_variances(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self.loadings, self.loadings)

    def _solve_factor_scores(
        self, information: np.ndarray, projections: np.ndarray, signal_factor_count: int
    ) -> tuple[np.ndarray, float]:
        """Return the scores, and the variance of the top factors that the posterior explains."""
        precision = np.eye(len(information)) + information
        variances = self._factor_variances[:signal_factor_count]
        right_sides = np.hstack([np.eye(len(precision), len(variances)), projections.T])
        # LU tolerates the rounding of a downdated precision matrix, where Cholesky would not.
        factors = scipy.linalg.lu_factor(precision, check_finite=False)
        solution = scipy.linalg.lu_solve(factors, right_sides, check_finite=False)
        posterior_variances = np.diag(solution[:, : len(variances)])
        return solution[:, len(variances) :].T, float(np.dot(variances, 1 - posterior_variances))

    def impute_features(self, features: np.ndarray, scores: np.ndarray) -> None:
        """Replace each NaN of `features` in place by its conditional mean, given `scores`."""
        for rows in iterate_chunks(*features.shape):
            if (is_missing := np.isnan(features[rows])).any():
                estimates = scores[rows] @ self.loadings.T
                estimates += self.mean
                np.copyto(features[rows], estimates, where=is_missing)

    def flag_outliers(self, posterior: Posterior) -> np.ndarray:
        """Return a mask of the samples whose error exceeds the threshold of their feature count."""
        counts, thresholds = self.error_thresholds
        log_counts = np.log(posterior.observed_counts.clip(1))
        return posterior.errors > np.interp(log_counts, np.log(counts), thresholds)

    def adapt_noise_variance(self, features: np.ndarray, scores: np.ndarray) -> "FactorModel":
        """Return a model with the larger noise of another platform, from one EM step on it."""
        residuals = features - self.mean
        residuals -= scores @ self.loadings.T
        noise_variance = np.maximum(summarize_features(residuals).variance, self.noise_variance)
        return replace(self, noise_variance=noise_variance)

    def sample_features(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw `count` samples with the mean and the variance of the training features."""
        scores = rng.standard_normal((count, self.loadings.shape[1]), dtype=np.float32)
        # The in-sample residual completes the training variance; the held-out one would exceed it.
        residual_variance = self.variance - np.einsum("ij,ij->i", self.loadings, self.loadings)
        noise = rng.standard_normal((count, len(self.mean)), dtype=np.float32)
        return self.mean + scores @ self.loadings.T + noise * np.sqrt(residual_variance.clip(0))
