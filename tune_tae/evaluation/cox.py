"""Ridge-penalized Cox regression, with Efron's treatment of tied event times."""

import numpy as np

from tune_tae.evaluation.linear_probes import select_penalty, standardize_columns
from tune_tae.evaluation.probe import Probe

_LOG_HAZARD_VARIANCES = np.logspace(-2, 2, 41)
_MAX_ITERATIONS = 100
_TOLERANCE = 1e-9


class _PartialLikelihood:
    """Efron's log partial likelihood, in O(n_samples × n_dimensions²) per evaluation."""

    def __init__(self, X: np.ndarray, times: np.ndarray, events: np.ndarray) -> None:
        # Latest first, and censored before tied events: each risk set is then a prefix.
        order = np.lexsort((events, -times))
        self._X, self._event_index = X[order], np.flatnonzero(events[order])
        _, first, tie_index, tie_counts = np.unique(
            -times[order][self._event_index],
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        self._tie_start = self._event_index[first][tie_index]
        self._tie_stop = self._tie_start + tie_counts[tie_index]
        self._tie_fraction = (self._event_index - self._tie_start) / tie_counts[tie_index]

    def compute_derivatives(self, coefficients: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the log likelihood, its gradient and its negative Hessian."""
        X, start, stop, fraction = self._X, self._tie_start, self._tie_stop, self._tie_fraction
        log_hazards = X @ coefficients
        log_hazards = (log_hazards - log_hazards.max()).clip(-600)
        hazards = np.exp(log_hazards)
        sums = np.zeros((len(X) + 1, X.shape[1] + 1))
        np.cumsum(np.column_stack([hazards, X * hazards[:, None]]), axis=0, out=sums[1:])
        at_risk = fraction[:, None] * sums[start] + (1 - fraction[:, None]) * sums[stop]
        totals, means = at_risk[:, 0], at_risk[:, 1:] / at_risk[:, :1]
        increments = np.bincount(start, fraction / totals, len(X) + 1)
        increments += np.bincount(stop, (1 - fraction) / totals, len(X) + 1)
        expected_events = hazards * increments[:0:-1].cumsum()[::-1]
        return (
            log_hazards[self._event_index].sum() - np.log(totals).sum(),
            X[self._event_index].sum(axis=0) - means.sum(axis=0),
            (X.T * expected_events) @ X - means.T @ means,
        )


def fit_cox_probe(
    Z: np.ndarray, times: np.ndarray, events: np.ndarray, penalty: float | None = None
) -> Probe:
    """Fit a ridge Cox regression on the standardized columns of `Z`, by Newton's method.

    Parameters
    ----------
    Z : ndarray of shape (n_samples, n_dimensions)
    times : ndarray of shape (n_samples,)
    events : ndarray of bool, shape (n_samples,)
    penalty : float, optional
        Factor of half the squared norm of the coefficients. By default it is chosen by the
        marginal likelihood of the quadratic approximation at zero.

    Returns
    -------
    Probe
        With one output: the log hazard relative to the mean of `Z`.
    """
    X, mean, scale = standardize_columns(Z)
    likelihood, coefficients = _PartialLikelihood(X, times, events), np.zeros(X.shape[1])
    objective, gradient, information = likelihood.compute_derivatives(coefficients)
    if penalty is None:
        penalty = _select_cox_penalty(gradient, information)
    ridge, step_size = penalty * np.eye(X.shape[1]), 1.0
    for _ in range(_MAX_ITERATIONS):
        ascent = gradient - penalty * coefficients
        step = step_size * np.linalg.solve(information + ridge, ascent)
        if step @ ascent < _TOLERANCE:
            break
        proposal = coefficients + step
        log_likelihood, *derivatives = likelihood.compute_derivatives(proposal)
        proposed_objective = log_likelihood - penalty * float(proposal @ proposal) / 2
        if proposed_objective >= objective:
            coefficients, objective, step_size = proposal, proposed_objective, 1.0
            gradient, information = derivatives
        else:
            step_size /= 2
    weights = (coefficients / scale)[None]
    return Probe(weights, -weights @ mean)


def _select_cox_penalty(gradient: np.ndarray, information: np.ndarray) -> float:
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    eigenvalues, penalties = eigenvalues.clip(0), len(gradient) / _LOG_HAZARD_VARIANCES
    gain = (gradient @ eigenvectors) ** 2 / (eigenvalues + penalties[:, None])
    complexity = np.log1p(eigenvalues / penalties[:, None])
    return select_penalty(penalties, (gain - complexity).sum(axis=1) / 2)


def compute_martingale_residuals(times: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Return each sample's event indicator minus the Nelson-Aalen cumulative hazard at its time."""
    _, time_index, counts = np.unique(times, return_inverse=True, return_counts=True)
    hazards = np.bincount(time_index, events) / counts[::-1].cumsum()[::-1]
    return events - hazards.cumsum()[time_index]
