"""Solvers of the logistic and ridge probes, and the penalty choice that Cox shares with ridge."""

import numpy as np

from tune_tae.evaluation.probe import Probe

_MAX_ITERATIONS, _MAX_PLAIN_ITERATIONS = 300, 1000
_ABSENT_CLASS_LOGIT = -1e4
_RIDGE_SIGNAL_VARIANCES = np.logspace(-3.5, 4.5, 81)


def standardize_columns(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the standardized float64 copy of `Z`, its column means and its column scales."""
    mean = Z.mean(axis=0, dtype=np.float64)
    standardized = Z - mean
    scale = np.sqrt(np.einsum("ij,ij->j", standardized, standardized) / len(Z))
    scale[scale <= 1e-6 * np.abs(mean) + 1e-20] = 1
    standardized /= scale
    return standardized, mean, scale


def select_penalty(penalties: np.ndarray, log_evidence: np.ndarray) -> float:
    """Return the posterior median of log-spaced `penalties`, given each one's log evidence.

    Unlike the maximum, the median stays large unless the data speak against it, so that a probe
    of an unpredictable target does not fit noise.
    """
    cumulative = np.exp(log_evidence - log_evidence.max()).cumsum()
    return float(penalties[np.searchsorted(cumulative, cumulative[-1] / 2)])


def fit_ridge_probe(Z: np.ndarray, response: np.ndarray, penalty: float | None = None) -> Probe:
    """Fit a ridge regression on the standardized columns of `Z`.

    Parameters
    ----------
    Z : ndarray of shape (n_samples, n_dimensions)
    response : ndarray of shape (n_samples,)
    penalty : float, optional
        scikit-learn's ``alpha``. By default it is chosen by the marginal likelihood.

    Returns
    -------
    Probe
        With one output, in the units of `response`.
    """
    X, mean, scale = standardize_columns(Z)
    centered = response - response.mean()
    eigenvalues, eigenvectors = np.linalg.eigh(X.T @ X)
    eigenvalues, projections = eigenvalues.clip(0), centered @ X @ eigenvectors
    if penalty is None:
        penalties = X.shape[1] / _RIDGE_SIGNAL_VARIANCES
        explained = (projections**2 / (eigenvalues + penalties[:, None])).sum(axis=1)
        residual = (centered @ centered - explained).clip(np.finfo(float).tiny)
        complexity = np.log1p(eigenvalues / penalties[:, None]).sum(axis=1)
        penalty = select_penalty(penalties, -(complexity + (len(X) - 1) * np.log(residual)) / 2)
    weights = (eigenvectors @ (projections / (eigenvalues + penalty)) / scale)[None]
    return Probe(weights, response.mean() - weights @ mean)


def fit_logistic_probe(
    Z: np.ndarray, codes: np.ndarray, class_count: int, *, plain: bool = False
) -> Probe:
    """Fit a class-balanced logistic regression with C = 1 on the standardized columns of `Z`.

    Parameters
    ----------
    Z : ndarray of shape (n_samples, n_dimensions)
    codes : ndarray of int, shape (n_samples,)
        Class indices. A class without samples gets probability zero.
    class_count : int
    plain : bool
        Neither standardize nor balance, as in the COAST study.

    Returns
    -------
    Probe
        With one logit per class.
    """
    present, codes, counts = np.unique(codes, return_inverse=True, return_counts=True)
    weights = np.zeros((class_count, Z.shape[1]))
    intercepts = np.full(class_count, _ABSENT_CLASS_LOGIT)
    intercepts[present] = 0
    if len(present) < 2:
        return Probe(weights, intercepts)
    if plain:
        X, mean, scale = Z, np.zeros(Z.shape[1]), np.ones(Z.shape[1])
        sample_weights, max_iterations = np.full(len(Z), 1 / len(Z)), _MAX_PLAIN_ITERATIONS
    else:
        X, mean, scale = standardize_columns(Z)
        sample_weights, max_iterations = 1 / (len(present) * counts[codes]), _MAX_ITERATIONS
    coefficients = _minimize_log_loss(X, codes, sample_weights, max_iterations)
    fitted = present[-len(coefficients) :]
    weights[fitted] = coefficients[:, :-1] / scale
    intercepts[fitted] = coefficients[:, -1] - weights[fitted] @ mean
    return Probe(weights, intercepts)


def _minimize_log_loss(
    X: np.ndarray, codes: np.ndarray, sample_weights: np.ndarray, max_iterations: int
) -> np.ndarray:
    """Follow the iterates of scikit-learn's `LogisticRegression`, without its overhead per fit."""
    # Deferred, as applying a saved probe does not need it.
    from scipy.optimize import minimize

    class_count = codes.max() + 1
    row_count = 1 if class_count == 2 else class_count
    design = np.vstack([X.T, np.ones(len(X))])
    one_hot = np.arange(class_count)[-row_count:, None] == codes
    observed_moments = (one_hot * sample_weights) @ design.T
    penalties = np.append(np.ones(X.shape[1]), 0) / len(X)

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = parameters.reshape(row_count, -1)
        logits = coefficients @ design
        # Of two classes, the first has the constant logit 0.
        shift = logits[0].clip(0) if class_count == 2 else logits.max(axis=0)
        odds = np.exp(logits - shift)
        total = odds[0] + np.exp(-shift) if class_count == 2 else odds.sum(axis=0)
        shrinkage = penalties * coefficients
        loss = sample_weights @ (shift + np.log(total))
        loss += np.vdot(shrinkage / 2 - observed_moments, coefficients)
        gradient = (odds * (sample_weights / total)) @ design.T - observed_moments + shrinkage
        return loss, gradient.ravel()

    options = {"maxiter": max_iterations, "maxls": 50, "gtol": 1e-4, "ftol": 2.0**-46}
    start = np.zeros(observed_moments.size)
    result = minimize(
        compute_loss_and_gradient, start, method="L-BFGS-B", jac=True, options=options
    )
    return result.x.reshape(row_count, -1)
