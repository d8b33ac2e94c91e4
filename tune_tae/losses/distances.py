"""Pairwise distances within a batch. Any leading axes index independent batches."""

from functools import partial
from typing import get_args

import numpy as np
from torch import Tensor

from tune_tae.core.trial_config import Metric
from tune_tae.losses.arrays import Array, Backward, evaluate_loss_with_autograd, get_namespace

MIN_DIVISOR = 1e-12


def compute_pairwise_distances(points: Tensor, metric: Metric) -> Tensor:
    """Return the differentiable distances between all rows of `points`.

    Parameters
    ----------
    points : Tensor of shape (..., batch_size, dimension)
    metric : {"euclidean", "cosine", "pearson"}

    Returns
    -------
    Tensor of shape (..., batch_size, batch_size)
    """
    if metric not in get_args(Metric):
        raise ValueError(f"metric must be 'euclidean', 'cosine' or 'pearson', got {metric!r}")
    return evaluate_loss_with_autograd(partial(differentiate_distances, metric=metric), points)


def differentiate_distances(points: Array, metric: Metric) -> tuple[Array, Backward]:
    """Return the result of `compute_pairwise_distances` for an array, and its `Backward`."""
    if metric == "euclidean":
        return _differentiate_euclidean_distances(points)
    if metric == "pearson":  # The gradient below is centered already, so this adds no term.
        points = points - points.sum(axis=-1, keepdims=True) / points.shape[-1]
    norms = ((points * points).sum(axis=-1, keepdims=True) ** 0.5).clip(min=MIN_DIVISOR)
    directions = points / norms

    def compute_gradients(gradient: Array) -> list[Array]:
        combined = (gradient + gradient.mT) @ directions
        radial = (combined * directions).sum(axis=-1, keepdims=True)
        return [(radial * directions - combined) / norms]

    return 1 - directions @ directions.mT, compute_gradients


def compute_max_distance(distances: Array) -> Array:
    """Return each matrix's maximum as a positive divisor, of shape (..., 1, 1)."""
    maxima = get_namespace(distances).amax(distances, axis=(-2, -1), keepdims=True)
    return maxima.clip(min=MIN_DIVISOR)


def compute_median_distance(distances: Array) -> Array:
    """Return each matrix's median between different points, of shape (..., 1, 1)."""
    size, values = distances.shape[-1], distances.reshape(*distances.shape[:-2], 1, -1)
    rank = size + (size * (size - 1) + 1) // 2  # The diagonal's zeros sort first.
    if isinstance(values, Tensor):
        return values.kthvalue(rank, keepdim=True).values.clip(min=1e-6)
    return np.partition(values, rank - 1)[..., rank - 1 : rank].clip(min=1e-6)


def _differentiate_euclidean_distances(points: Array) -> tuple[Array, Backward]:
    xp = get_namespace(points)
    # Centering keeps the matrix-product form of the distance accurate.
    centered = points - points.sum(axis=-2, keepdims=True) / points.shape[-2]
    gram = centered @ centered.mT
    halves = gram.diagonal(0, -2, -1)[..., None] - gram
    distances = xp.sqrt((halves + halves.mT).clip(min=0))

    def compute_gradients(gradient: Array) -> list[Array]:
        weights = xp.where(distances > 0, (gradient + gradient.mT) / distances, 0)
        return [weights.sum(axis=-1, keepdims=True) * centered - weights @ centered]

    return distances, compute_gradients
