"""Ridge regression with closed-form leave-one-subject-out cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tune_tae.core.chunks import iterate_chunks

# Multiples of the mean nonzero eigenvalue, in decreasing order so that a tie selects the largest.
_RELATIVE_PENALTIES = np.logspace(3, -3, 13)
_MIN_PIVOT = 1e-12


@dataclass
class LinearScores:
    """A linear predictor without its intercept, and its out-of-sample values on the training set.

    The intercept is omitted because, fitted without a sample, it is a decreasing function of that
    sample's response. Under strong shrinkage that term dominates, and would separate any labels.

    Attributes
    ----------
    coefficients : ndarray of shape (n_components, n_responses)
        Fitted on all labeled samples.
    train_scores : ndarray of shape (n_samples, n_responses)
        Each training sample's value under coefficients that were fitted without its subject.
    """

    coefficients: np.ndarray
    train_scores: np.ndarray


@dataclass
class _RidgeFit:
    """A fit whose hat matrix is ``factor @ factor.T``; see `SubjectRidge._compute_hat_factor`."""

    whitening: np.ndarray
    covariate_factor: np.ndarray
    """The last columns of the factor, which belong to the unpenalized covariates."""
    covariate_coefficients: np.ndarray
    """The component coefficients that reproduce `covariate_factor`."""
    coefficients: np.ndarray
    residuals: np.ndarray


class SubjectRidge:
    """Ridge regression whose penalty minimizes the leave-one-subject-out squared error.

    Parameters
    ----------
    scores : ndarray of shape (n_samples, n_components)
        Centered principal component scores, in order of decreasing variance.
    response : ndarray of shape (n_samples, n_responses)
        NaN rows mark unlabeled samples, which are scored but not fitted.
    groups : ndarray of shape (n_samples,)
        Subject of each sample.

    Attributes
    ----------
    penalty : float
        Coefficient of the squared norm in the loss, as `alpha` in scikit-learn's ``Ridge``.
    """

    def __init__(self, scores: np.ndarray, response: np.ndarray, groups: np.ndarray) -> None:
        self._scores = scores
        self._is_labeled = ~np.isnan(response).any(axis=1)
        labeled_count = int(self._is_labeled.sum())
        self._response = np.where(self._is_labeled[:, None], response, 0.0)
        self._response[self._is_labeled] -= self._response.sum(axis=0) / max(labeled_count, 1)
        _, self._group_ids = np.unique(groups, return_inverse=True)
        labeled_counts = np.bincount(self._group_ids, self._is_labeled)
        self._min_fit_count = int(labeled_counts.sum() - labeled_counts.max())

        covariance = np.zeros((scores.shape[1],) * 2)
        for rows in iterate_chunks(*scores.shape):
            labeled_scores = scores[rows][self._is_labeled[rows]].astype(np.float64)
            covariance += labeled_scores.T @ labeled_scores
        eigenvalues, self._rotation = np.linalg.eigh(covariance)
        self._eigenvalues = eigenvalues.clip(0)
        self._rotated = scores @ self._rotation.astype(scores.dtype, copy=False)

        rank = max(min(labeled_count, scores.shape[1]), 1)
        penalties = _RELATIVE_PENALTIES * self._eigenvalues.sum() / rank
        errors = (
            [self._compute_leave_subject_out_error(each) for each in penalties]
            if self._min_fit_count
            else [0]
        )
        self.penalty = float(penalties[np.argmin(errors)])

    def fit_scores(self, excluded_count: int = 0) -> LinearScores:
        """Fit the part of the prediction that lies outside the leading components.

        The leading components are unpenalized covariates, and their part of the prediction is
        dropped together with the intercept. Regressing them out of finished leave-out scores
        instead would leave a negative trace of each sample's own response.

        Parameters
        ----------
        excluded_count : int
            Number of leading components to exclude.

        Returns
        -------
        LinearScores
            Zero if fewer than two subjects are labeled.
        """
        train_scores = np.zeros_like(self._response)
        if not self._min_fit_count:
            return LinearScores(
                np.zeros((self._scores.shape[1], train_scores.shape[1])), train_scores
            )
        # Unpenalized covariates must be identifiable whichever subject is left out.
        covariate_count = min(excluded_count, max(self._min_fit_count - 3, 0))
        fit = self._solve_ridge_system(self.penalty, covariate_count)
        coefficients = fit.coefficients.copy()
        coefficients[:excluded_count] = 0
        leading_rotation = (self._rotation[:excluded_count] * fit.whitening).astype(
            self._scores.dtype
        )
        remaining_factor = _multiply_matrices(
            self._scores[:, excluded_count:], fit.covariate_coefficients[excluded_count:]
        )
        for index in self._iterate_subjects():
            factor = self._compute_hat_factor(fit, index)
            downdates = self._compute_downdates(fit, index, factor)
            # The factor's rows, restricted to the components that are not excluded.
            factor[..., len(fit.whitening) :] = remaining_factor[index]
            leading_part = self._scores[index.ravel(), :excluded_count] @ leading_rotation
            factor[..., : len(fit.whitening)] -= leading_part.reshape(*index.shape, -1)
            train_scores[index] = -factor @ downdates
        return LinearScores(
            coefficients, train_scores + _multiply_matrices(self._scores, coefficients)
        )

    def _compute_leave_subject_out_error(self, penalty: float) -> float:
        fit, squared_error = self._solve_ridge_system(penalty, 0), 0.0
        for index in self._iterate_subjects():
            residuals = fit.residuals[index]
            if index.shape[1] <= len(fit.whitening):  # The hat matrix's diagonal blocks suffice.
                whitened, covariates = self._rotated[index], fit.covariate_factor[index]
                whitened *= fit.whitening
                blocks = whitened @ whitened.mT + covariates @ covariates.mT
                blocks *= self._is_labeled[index][:, None]
                residuals = _solve_complement_system(blocks, residuals)
            else:
                factor = self._compute_hat_factor(fit, index)
                residuals = residuals + factor @ self._compute_downdates(fit, index, factor)
            squared_error += np.square(residuals[self._is_labeled[index]]).sum()
        return squared_error

    def _solve_ridge_system(self, penalty: float, covariate_count: int) -> _RidgeFit:
        """Fit with an unpenalized intercept and leading components, by the Schur complement."""
        mask = self._is_labeled[:, None]
        covariates = np.hstack([np.ones_like(mask), self._scores[:, :covariate_count]], dtype=float)
        columns = np.hstack([covariates, self._response])
        rotated_coefficients = _multiply_matrices(self._rotated.T, columns * mask)
        rotated_coefficients /= self._eigenvalues[:, None] + penalty
        residuals = columns - _multiply_matrices(self._rotated, rotated_coefficients)
        coefficients = self._rotation @ rotated_coefficients

        width = covariates.shape[1]
        values, vectors = np.linalg.eigh((covariates * mask).T @ residuals[:, :width])
        is_identifiable = values > values[-1] * _MIN_PIVOT
        inverse_root = vectors[:, is_identifiable] / np.sqrt(values[is_identifiable])
        covariate_factor = residuals[:, :width] @ inverse_root
        selector = np.eye(len(coefficients), width, k=1)
        covariate_coefficients = (selector - coefficients[:, :width]) @ inverse_root
        loadings = covariate_factor.T @ self._response
        return _RidgeFit(
            whitening=((self._eigenvalues + penalty) ** -0.5).astype(self._scores.dtype),
            covariate_factor=covariate_factor,
            covariate_coefficients=covariate_coefficients,
            coefficients=coefficients[:, width:] + covariate_coefficients @ loadings,
            residuals=(residuals[:, width:] - covariate_factor @ loadings) * mask,
        )

    def _iterate_subjects(self) -> Iterator[np.ndarray]:
        """Yield sample indices of shape (n_subjects, subject_size), in chunks of equal size."""
        order = np.argsort(self._group_ids, kind="stable")
        sizes = np.bincount(self._group_ids)[self._group_ids[order]]
        for size in np.unique(sizes):
            index = order[sizes == size].reshape(-1, size)
            cell_count = max(size, self._response.shape[1]) * self._scores.shape[1]
            for rows in iterate_chunks(len(index), cell_count):
                yield index[rows]

    def _compute_hat_factor(self, fit: _RidgeFit, index: np.ndarray) -> np.ndarray:
        """Return the rows `index` of the design matrix, whitened by the penalized normal matrix."""
        parts = [self._rotated[index] * fit.whitening, fit.covariate_factor[index]]
        return np.concatenate(parts, axis=-1, dtype=np.float64)

    def _compute_downdates(
        self, fit: _RidgeFit, index: np.ndarray, factor: np.ndarray
    ) -> np.ndarray:
        """Return the decrease of the whitened coefficients when each subject is left out."""
        labeled = factor * self._is_labeled[index][..., None]
        transposed, residuals = labeled.mT, fit.residuals[index]
        # Woodbury's identity gives two forms, of which the one with the smaller system is solved.
        if labeled.shape[1] <= labeled.shape[2]:
            return transposed @ _solve_complement_system(labeled @ transposed, residuals)
        return _solve_complement_system(transposed @ labeled, transposed @ residuals)


def _solve_complement_system(blocks: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Solve ``(I - block) x = value`` for each pair of a stack."""
    return np.linalg.solve(np.eye(blocks.shape[-1]) * (1 + _MIN_PIVOT) - blocks, values)


def _multiply_matrices(large: np.ndarray, small: np.ndarray) -> np.ndarray:
    """Multiply without promoting a float32 `large` to a float64 copy."""
    return (large @ small.astype(large.dtype, copy=False)).astype(np.float64, copy=False)
