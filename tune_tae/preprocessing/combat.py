"""ComBat (Johnson, Li and Rabinovic 2007) as a fit that can be applied to new samples."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from tune_tae.core.chunks import iterate_chunks
from tune_tae.core.errors import UserError

_TOLERANCE, _MAX_ITERATIONS = 1e-4, 1000


@dataclass
class ComBat:
    """Parametric empirical Bayes correction, as a scale and a shift per batch and feature."""

    batches: Annotated[list[str], Field(alias="batches")]
    scales: Annotated[np.ndarray, Field(alias="scales")]
    shifts: Annotated[np.ndarray, Field(alias="shifts")]
    covariate_effects: Annotated[np.ndarray, Field(alias="covariate_effects")]
    unadjusted_feature_count: Annotated[int, Field(alias="unadjusted_features")]
    """Number of features that are constant within a batch; sva does not adjust them either."""

    @classmethod
    def fit(
        cls, values: np.ndarray, batch: np.ndarray, covariates: np.ndarray | None = None
    ) -> "ComBat | None":
        """Fit on the observed values of the batches that have at least two samples.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_features)
            Transformed values; NaN is missing.
        batch : ndarray of shape (n_samples,)
            Batch names; None is unknown.
        covariates : ndarray of shape (n_samples, n_covariates), optional
            Covariates whose effects are preserved.

        Returns
        -------
        ComBat or None
            None if fewer than two batches have two samples.
        """
        sizes = pd.Series(batch, dtype=object).value_counts().sort_index()
        batches = sizes.index[sizes > 1]
        if len(batches) < 2:
            return None
        codes = batches.get_indexer(batch)
        rows = np.argsort(codes, kind="stable")[np.sum(codes < 0) :]
        design = np.empty((len(rows), 0)) if covariates is None else covariates[rows]
        counts, means, squares, effects, varies = _fit_batch_model(
            values, rows, codes[rows], design
        )

        total_counts = counts.sum(axis=0).clip(1)
        pooled_variance = squares.sum(axis=0) / total_counts
        varies &= pooled_variance > 0
        scales, shifts = np.ones(means.shape, np.float32), np.zeros(means.shape, np.float32)
        grand_mean = ((counts * means).sum(axis=0) / total_counts)[varies]
        deviation = np.sqrt(pooled_variance[varies])
        for index in range(len(batches)):
            count = counts[index, varies]
            location, variance = _compute_posterior(
                (means[index, varies] - grand_mean) / deviation,
                squares[index, varies] / (count - 1).clip(1) / deviation**2,
                count,
            )
            scale = variance**-0.5
            scales[index, varies] = scale
            shifts[index, varies] = grand_mean - scale * (grand_mean + location * deviation)
        return cls(list(batches), scales, shifts, effects, int(np.sum(~varies)))

    def adjust_values(
        self, values: np.ndarray, batch: np.ndarray, covariates: np.ndarray | None = None
    ) -> None:
        """Adjust `values` in place. Missing values and samples of unknown batches are unchanged."""
        codes = {name: code for code, name in enumerate(self.batches)}
        for row, code in enumerate(map(codes.get, batch)):
            if code is not None:
                values[row] *= self.scales[code]
                values[row] += self.shifts[code]
                if covariates is not None:
                    preserved = covariates[row] @ self.covariate_effects
                    values[row] += preserved * (1 - self.scales[code])


def build_label_covariates(labels: np.ndarray) -> np.ndarray:
    """Return centered class indicators, so that omitting them assumes the average sample."""
    indicators = pd.get_dummies(labels, drop_first=True, dtype=np.float64).to_numpy()
    return indicators - indicators.mean(axis=0)


class _BatchModel(NamedTuple):
    """Least-squares fit; the first three fields have shape (n_batches, n_features)."""

    observed_counts: np.ndarray
    means: np.ndarray
    residual_squares: np.ndarray
    covariate_effects: np.ndarray
    varies_in_every_batch: np.ndarray


def _fit_batch_model(
    values: np.ndarray, rows: np.ndarray, codes: np.ndarray, covariates: np.ndarray
) -> _BatchModel:
    """Regress each feature on batch and covariates; `rows` is sorted by batch."""
    feature_count = values.shape[1]
    members = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(codes)) + 1)
    effects = _fit_covariate_effects(values, rows, members, covariates)
    counts, means, squares = np.empty((3, len(members), feature_count))
    varies = np.ones(feature_count, dtype=bool)
    for code, member_index in enumerate(members):
        for columns in iterate_chunks(feature_count, len(member_index)):
            chunk = values[rows[member_index], columns]
            is_missing = np.isnan(chunk)
            missing_index = np.nonzero(is_missing if is_missing.any() else is_missing[:0])
            count = len(chunk) - np.bincount(missing_index[1], minlength=chunk.shape[1])
            varies[columns] &= (np.fmax.reduce(chunk) > np.fmin.reduce(chunk)) | (count < 2)
            residuals = chunk.astype(np.float64)
            if covariates.size:
                residuals -= covariates[member_index] @ effects[:, columns]
            residuals[missing_index] = 0
            mean = residuals.sum(axis=0) / count.clip(1)
            residuals -= mean
            residuals[missing_index] = 0
            counts[code, columns], means[code, columns] = count, mean
            squares[code, columns] = np.einsum("ij,ij->j", residuals, residuals)
    return _BatchModel(counts, means, squares, effects.astype(np.float32), varies)


def _fit_covariate_effects(
    values: np.ndarray, rows: np.ndarray, members: list[np.ndarray], covariates: np.ndarray
) -> np.ndarray:
    """Regress on the covariates centered within batches, which equals the joint fit."""
    effects = np.zeros((covariates.shape[1], values.shape[1]))
    if not covariates.size:
        return effects
    centered = np.vstack([covariates[index] - covariates[index].mean(axis=0) for index in members])
    if np.linalg.matrix_rank(centered, tol=1e-8) < centered.shape[1]:
        raise UserError(
            "--label is confounded with --batch, so ComBat cannot separate their effects; "
            "omit --batch"
        )
    solver = np.linalg.pinv(centered)
    for columns in iterate_chunks(values.shape[1], len(rows)):
        effects[:, columns] = solver @ values[rows, columns]
    # A feature with missing values has its own design matrix.
    starts, sizes = [index[0] for index in members], [len(index) for index in members]
    for feature in np.flatnonzero(np.isnan(effects[0])):
        response = values[rows, feature]
        is_observed = ~np.isnan(response)[:, None]
        sums = np.add.reduceat(covariates * is_observed, starts)
        means = sums / np.add.reduceat(is_observed, starts, dtype=int).clip(1)
        design = (covariates - means.repeat(sizes, axis=0)) * is_observed
        effects[:, feature] = np.linalg.lstsq(design, np.nan_to_num(response), rcond=1e-8)[0]
    return effects


def _compute_posterior(
    location: np.ndarray, variance: np.ndarray, count: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Shrink one batch's estimates toward priors across features; unobserved ones get the prior."""
    is_estimated = count > 1
    locations, variances = location[is_estimated], variance[is_estimated]
    if len(locations) < 2 or variances.var() < 1e-12:
        return np.where(is_estimated, location, 0), np.where(variance > 1e-12, variance, 1)
    prior_mean, weight = locations.mean(), locations.var(ddof=1) * count
    shape = 2 + variances.mean() ** 2 / variances.var(ddof=1)
    rate = variances.mean() * (shape - 1)
    old_location, old_variance = location, np.where(is_estimated, variance, variances.mean())
    for _ in range(_MAX_ITERATIONS):
        new_location = (weight * location + old_variance * prior_mean) / (weight + old_variance)
        squares = (count - 1) * variance + count * (location - new_location) ** 2
        new_variance = (squares / 2 + rate) / (count / 2 + shape - 1)
        # The signed denominators are those of sva, so that both stop at the same iteration.
        with np.errstate(divide="ignore", invalid="ignore"):
            change = np.fmax(
                np.abs(new_location - old_location) / old_location,
                np.abs(new_variance - old_variance) / old_variance,
            )
        old_location, old_variance = new_location, new_variance
        if not np.any(change > _TOLERANCE):
            break
    return old_location, old_variance
