"""95% confidence intervals with the subject as the unit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tune_tae.core.chunks import iterate_chunks

RESAMPLE_COUNT = 500
MIN_SUBJECT_COUNT = 8
"""With fewer subjects, no difference between two methods is claimed."""

WeightedMetrics = dict[str, np.ndarray]
"""Each metric's values, one for each weighting of the samples."""

_NORMAL_QUANTILE = 1.959963984540054
_ROUNDING_ERROR = 1e-12
_MAX_WEIGHT_CELLS = 10_000_000


@dataclass
class SubjectResampler:
    """Weightings of the samples that keep or drop whole subjects.

    Predictions of one fitted model get the delete-one-subject jackknife. Cross-validated
    predictions get the out-of-bag samples of a bootstrap, which vary e − 1 times as much: that
    allows for the dependence between folds.

    Attributes
    ----------
    block_index : ndarray of int, shape (n_samples,)
        Each sample's block: its subject, or a random set of subjects if there are many.
    block_weights : ndarray of shape (n_blocks, n_weightings)
    bootstrap_counts : ndarray of shape (n_blocks, n_weightings), or None for the jackknife
    """

    block_index: np.ndarray
    block_weights: np.ndarray
    bootstrap_counts: np.ndarray | None = None

    @classmethod
    def from_groups(
        cls, groups: np.ndarray, *, cross_validated: bool, resample_count: int = RESAMPLE_COUNT
    ) -> "SubjectResampler":
        """Build at most `resample_count` seeded weightings from each sample's subject id."""
        rng = np.random.default_rng(0)
        subjects, subject_index = np.unique(groups, return_inverse=True)
        block_count = min(len(subjects), resample_count)
        block_index = (rng.permutation(len(subjects)) % block_count)[subject_index]
        if not cross_validated:
            return cls(block_index, 1 - np.eye(block_count))
        probabilities = np.full(block_count, 1 / block_count)
        counts = rng.multinomial(block_count, probabilities, resample_count).T
        return cls(block_index, (counts == 0).astype(float), counts.astype(float))

    def evaluate_metrics(
        self,
        compute_metrics: Callable[[np.ndarray], WeightedMetrics],
        block_weights: np.ndarray | None = None,
    ) -> WeightedMetrics:
        """Apply `compute_metrics` to the weights of shape (n_weightings, n_samples), in chunks.

        `block_weights` replaces the attribute of that name.
        """
        block_weights = self.block_weights if block_weights is None else block_weights
        chunks = [compute_metrics(weights) for weights in self._iterate_weights(block_weights)]
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def compute_margin_of_error(self, values: np.ndarray, degrees_of_freedom: float) -> float:
        """Compute the half-width of a t interval.

        Parameters
        ----------
        values : ndarray of shape (n_weightings,)
            A metric, or a paired difference, under each weighting.
        degrees_of_freedom : float
            Upper limit. The jackknife lowers it where a few subjects cause most of the variance.

        Returns
        -------
        float
            Infinite if the subjects are too few to estimate a variance.
        """
        # Deferred, to keep SciPy out of the start-up of commands that only read results.
        from scipy.special import stdtrit

        is_jackknife, defined = self.bootstrap_counts is None, values[~np.isnan(values)]
        if degrees_of_freedom < 1 or len(defined) < (len(values) if is_jackknife else 2):
            return np.inf
        squares = np.square(defined - defined.mean())
        variance = squares.sum() * (1 - 1 / len(squares)) if is_jackknife else squares.mean()
        if is_jackknife and squares.var() > 0:
            # Satterthwaite's approximation, with the variance of the squares taken from the data.
            empirical = 2 * len(squares) * squares.mean() ** 2 / squares.var()
            degrees_of_freedom = min(degrees_of_freedom, empirical)
        return float(stdtrit(degrees_of_freedom, 0.975) * np.sqrt(variance))

    def _iterate_weights(self, block_weights: np.ndarray) -> Iterator[np.ndarray]:
        weighting_count, sample_count = block_weights.shape[1], len(self.block_index)
        for chunk in iterate_chunks(weighting_count, sample_count, cells=_MAX_WEIGHT_CELLS):
            yield np.ascontiguousarray(block_weights[:, chunk])[self.block_index].T


def count_subjects(groups: np.ndarray) -> int:
    """Count the distinct subject ids."""
    return len(np.unique(groups))


def compute_degrees_of_freedom(
    groups: np.ndarray, sample_weights: np.ndarray | None = None, parameter_count: int = 1
) -> float:
    """Compute the degrees of freedom of a t interval over subjects.

    Parameters
    ----------
    groups : ndarray of shape (n_samples,)
        Subject ids.
    sample_weights : ndarray of shape (n_samples,), optional
        Each sample's weight in the metric. Subjects of unequal weight count as fewer.
    parameter_count : int
        Means that the metric estimates, such as one per class.
    """
    if (limit := count_subjects(groups) - max(parameter_count, 1)) < 1:
        return 0.0
    return min(limit, max(_compute_effective_sample_size(groups, sample_weights) - 1, 1))


def _compute_effective_sample_size(
    groups: np.ndarray, sample_weights: np.ndarray | None = None
) -> float:
    """Return Kish's effective sample size, for samples fully correlated within a subject."""
    subject_weights = np.bincount(np.unique(groups, return_inverse=True)[1], sample_weights)
    return float(subject_weights.sum() ** 2 / max(subject_weights @ subject_weights, 1e-300))


def compute_wilson_interval(successes: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Compute the Wilson interval of a proportion, with a subject's samples counting as one.

    Parameters
    ----------
    successes : ndarray of bool, shape (n_samples,)
    groups : ndarray of shape (n_samples,)
        Subject ids.

    Returns
    -------
    low, high : float
    """
    proportion, prior = (
        successes.mean(),
        _NORMAL_QUANTILE**2 / _compute_effective_sample_size(groups),
    )
    center = (proportion + prior / 2) / (1 + prior)
    margin = np.sqrt(prior * proportion * (1 - proportion) + prior**2 / 4) / (1 + prior)
    return float(max(center - margin, 0)), float(min(center + margin, 1))


def classify_difference(
    low: float, high: float, subject_count: float, *, greater_is_better: bool = True
) -> Literal["better", "worse", "not distinguishable"]:
    """Decide what the interval of a paired difference, a method minus its baseline, supports.

    Parameters
    ----------
    low, high : float
        Ends of the interval; NaN if it is unbounded.
    subject_count : int
        Subjects that the metric was computed on.
    greater_is_better : bool

    Examples
    --------
    >>> classify_difference(0.01, 0.05, 40), classify_difference(0.01, 0.05, 7)
    ('better', 'not distinguishable')
    """
    if subject_count >= MIN_SUBJECT_COUNT and (low > _ROUNDING_ERROR or high < -_ROUNDING_ERROR):
        return "better" if (low > 0) == greater_is_better else "worse"
    return "not distinguishable"
