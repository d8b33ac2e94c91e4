"""Similarity between samples after the cohort's top principal components are removed.

Tissue, subtype, site and batch effects are shared by many samples and lie in the top components.
What two samples still share after their removal is specific to them, such as a genotype.
"""

import numpy as np
import scipy.linalg

from tune_tae.core.chunks import iterate_chunks

MAX_COMPONENTS = 30
_MAX_FEATURES, _MAX_CELLS = 2_000, 50_000_000
_MAX_REFERENCE_SAMPLES, _MAX_VARIANCE_SAMPLES = 1_200, 200
_RANDOM_PAIR_COUNT = 4_000
_MIN_LINEAR_SKEWNESS = 3
_MEAN_LINEAR_VALUE = 20


class ResidualSimilarity:
    """Correlations between residuals, as percentiles among random pairs of samples.

    Time and memory are linear in the number of samples.

    Parameters
    ----------
    X : ndarray of shape (n_samples, n_features)
        Raw values on any scale; NaN marks a missing value. It is not modified.
    """

    def __init__(self, X: np.ndarray) -> None:
        rng = np.random.default_rng(0)
        sample_count = len(X)
        order = rng.permutation(sample_count)
        self._values = _normalize_values(X, np.sort(order[:_MAX_VARIANCE_SAMPLES]))
        component_count = min(MAX_COMPONENTS, sample_count // 10, self._values.shape[1] // 4)
        axes = _compute_principal_axes(
            self._values[order[:_MAX_REFERENCE_SAMPLES]], component_count, rng
        )
        self._scores = self._values @ axes.T
        self._squared_norms = np.einsum("ij,ij->i", self._values, self._values)
        first = rng.integers(sample_count, size=_RANDOM_PAIR_COUNT)
        second = (first + rng.integers(1, sample_count, size=_RANDOM_PAIR_COUNT)) % sample_count
        self._random_pairs = np.stack([first, second])
        self._random_products = self._compute_inner_products(self._random_pairs)

    def compute_percentiles(self, pairs: np.ndarray, max_components: int) -> np.ndarray:
        """Rank the residual correlations of `pairs` among those of random pairs.

        Parameters
        ----------
        pairs : ndarray of shape (2, n_pairs)
            Sample indices.
        max_components : int
            Upper limit on the number of principal components to remove.

        Returns
        -------
        ndarray of shape (n_pairs,)
            Values in (0, 1), uniform for unrelated samples.
        """
        scores = self._scores[:, :max_components]
        residual_squares = self._squared_norms - np.square(scores).sum(axis=1)
        norms = np.sqrt(np.maximum(residual_squares, 1e-4 * self._squared_norms) + 1e-12)

        def compute_correlations(index: np.ndarray, products: np.ndarray) -> np.ndarray:
            return (products - scores[index].prod(axis=0).sum(axis=1)) / norms[index].prod(axis=0)

        reference = np.sort(compute_correlations(self._random_pairs, self._random_products))
        correlations = compute_correlations(pairs, self._compute_inner_products(pairs))
        # A small cohort has fewer distinct pairs than were drawn, which limits the resolution.
        resolution = 1 / min(len(reference), len(norms) * (len(norms) - 1) / 2)
        percentiles = np.searchsorted(reference, correlations) / len(reference)
        return percentiles.clip(resolution, 1 - resolution)

    def _compute_inner_products(self, pairs: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", self._values[pairs[0]], self._values[pairs[1]])


def _normalize_values(X: np.ndarray, reference_index: np.ndarray) -> np.ndarray:
    """Return the most variable features on a log-like scale, centered on both axes, with no NaN."""
    reference = np.ma.masked_invalid(X[reference_index])
    observed = reference[:, :: max(1, X.shape[1] // _MAX_FEATURES)].compressed().astype(float)
    deviations = observed - observed.mean()
    is_linear = np.mean(deviations**3) > _MIN_LINEAR_SKEWNESS * deviations.std() ** 3

    def transform_rows(rows: np.ndarray, feature_index: np.ndarray | slice) -> np.ma.MaskedArray:
        values = rows[:, feature_index]
        if is_linear:
            depths = np.nansum(np.abs(rows), axis=1, keepdims=True) / rows.shape[1]
            values = np.arcsinh(values * (_MEAN_LINEAR_VALUE / np.maximum(depths, 1e-30)))
        return np.ma.masked_invalid(values)

    reference = transform_rows(X[reference_index], slice(None))
    feature_count = min(_MAX_FEATURES, _MAX_CELLS // len(X))
    feature_index = np.sort(np.argsort(-reference.var(axis=0).filled(0))[:feature_count])
    means = reference[:, feature_index].mean(axis=0).filled(0)
    normalized = np.empty((len(X), len(feature_index)), dtype=np.float32)
    for rows in iterate_chunks(*X.shape):
        centered = transform_rows(X[rows], feature_index) - means
        normalized[rows] = (centered - centered.mean(axis=1, keepdims=True)).filled(0)
    normalized -= normalized.mean(axis=0)
    return normalized


def _compute_principal_axes(values: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the top `count` principal axes as rows, by randomized subspace iteration."""
    basis = rng.standard_normal((len(values), min(2 * count + 1, *values.shape)), dtype=np.float32)
    for _ in range(3):
        basis = scipy.linalg.qr(values @ (values.T @ basis), mode="economic")[0]
    return scipy.linalg.svd(basis.T @ values, full_matrices=False)[2][:count]
