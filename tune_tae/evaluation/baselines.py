"""The supervised linear baselines that a latent space is compared with."""

from collections.abc import Mapping, Sequence

import numpy as np

from tune_tae.evaluation.pls import fit_pls
from tune_tae.evaluation.targets import Target
from tune_tae.preprocessing.projection import Projection
from tune_tae.preprocessing.ridge import LinearScores
from tune_tae.preprocessing.target_regression import TargetRegression


def predict_baselines(
    regression: TargetRegression,
    train_features: np.ndarray,
    held_out_features: np.ndarray,
    targets: Sequence[Target],
    train_values: Mapping[str, np.ndarray],
    latent_dim: int,
) -> dict[str, dict[str, np.ndarray]]:
    """Predict held-out samples with PLS and with ridge regression on all features.

    Each target gets its own component count and penalty, cross-validated by subject on the training
    samples. The target's probe, fitted on the cross-validated scores, converts scores to class
    probabilities, values or risks, so classes are balanced exactly as for a latent space.

    Parameters
    ----------
    regression : TargetRegression
        Of `train_features`, with the responses of `targets`.
    train_features : ndarray of shape (n_train, n_features)
    held_out_features : ndarray of shape (n_held_out, n_features)
    targets : sequence of Target
    train_values : mapping of str to ndarray of shape (n_train, n_columns)
        Encoded values of each target, by name.
    latent_dim : int
        Maximum number of PLS components.

    Returns
    -------
    dict
        For ``"pls"`` and ``"all_features"``, the predictions of shape (n_held_out, n_outputs) by
        target name.
    """
    predictions: dict[str, dict[str, np.ndarray]] = {"pls": {}, "all_features": {}}
    basis, ridge_scores, fits = regression.basis, regression.fit_ridge_scores()[0], []
    for target, response, scores in zip(targets, regression.responses, ridge_scores, strict=True):
        pls_scores = fit_pls(basis.scores, response, regression.groups, latent_dim)
        fits.append(("pls", target, _orient_scores(pls_scores, response)))
        fits.append(("all_features", target, _orient_scores(scores, response)))
    # One pass over each feature matrix serves all fits.
    coefficients = np.hstack([fit.coefficients for _, _, fit in fits])
    weights = basis.compute_feature_weights(coefficients, train_features)
    all_scores = (
        Projection(basis.mean, weights).project_features(held_out_features).astype(np.float64)
    )
    start = 0
    for method, target, fit in fits:
        stop = start + fit.coefficients.shape[1]
        probe = target.fit_probe(fit.train_scores, train_values[target.name])
        predictions[method][target.name] = target.predict(probe, all_scores[:, start:stop])
        start = stop
    return predictions


def _orient_scores(scores: LinearScores, response: np.ndarray) -> LinearScores:
    """Reflect training scores that oppose `response`, so that the probe never inverts the fit."""
    is_labeled = ~np.isnan(response).any(axis=1)
    labeled_scores = scores.train_scores[is_labeled]
    mean = labeled_scores.sum(axis=0) / max(len(labeled_scores), 1)
    if np.vdot(labeled_scores - mean, response[is_labeled]) >= 0:
        return scores
    return LinearScores(scores.coefficients, 2 * mean - scores.train_scores)
