"""Losses that compare max-normalized distances directly."""

import math

from tune_tae.losses.arrays import Array, Backward, get_namespace
from tune_tae.losses.base import DistanceLoss
from tune_tae.losses.distances import compute_max_distance

_MATRIX_AXES = (-2, -1)


class DistanceMseLoss(DistanceLoss):
    """The mean squared difference over all pairs: the COAST study's baseline."""

    def differentiate_loss(
        self, input_distances: Array, latent_distances: Array, *parameters: Array
    ) -> tuple[Array, Backward]:
        maximum = compute_max_distance(latent_distances)
        normalized = latent_distances / maximum
        differences = normalized - input_distances / compute_max_distance(input_distances)
        weighted = differences * self._compute_pair_weights(input_distances, latent_distances)

        def compute_gradients(gradient: Array) -> list[Array | None]:
            # The pairs that attain the maximum share its gradient.
            xp = get_namespace(normalized)
            is_maximum = xp.asarray(latent_distances == maximum, dtype=normalized.dtype)
            tie_count = is_maximum.sum(axis=_MATRIX_AXES, keepdims=True).clip(min=1)
            shared = (weighted * normalized).sum(axis=_MATRIX_AXES, keepdims=True) / tie_count
            factor = 2 * gradient[..., None, None] / maximum
            return [None, (weighted - is_maximum * shared) * factor]

        return (weighted * differences).sum(axis=_MATRIX_AXES), compute_gradients

    def _compute_pair_weights(self, input_distances: Array, latent_distances: Array) -> Array:
        return input_distances.shape[-1] ** -2


class PersistenceLoss(DistanceMseLoss):
    """The mean squared difference on both spaces' minimum spanning trees (Moor et al. 2020)."""

    def _compute_pair_weights(self, input_distances: Array, latent_distances: Array) -> Array:
        xp, edge_count = get_namespace(input_distances), input_distances.shape[-1] - 1
        trees = _find_spanning_trees(xp.stack([input_distances, latent_distances]))
        return trees.sum(axis=0, dtype=input_distances.dtype) / (2 * edge_count)


def _find_spanning_trees(distances: Array) -> Array:
    """Run Prim's algorithm on all matrices at once; each edge is True in one direction."""
    xp, size, device = get_namespace(distances), distances.shape[-1], distances.device
    matrices = distances.reshape(-1, size, size)
    rows, vertices = xp.arange(len(matrices), device=device), xp.arange(size, device=device)
    tree_distances = xp.full_like(matrices[:, 0], math.inf)
    exclusions = xp.zeros_like(tree_distances)  # Infinite for the vertices in the tree.
    infinities, order = xp.full_like(matrices[:, 0, 0], math.inf), [xp.zeros_like(rows)]
    for _ in range(size - 1):
        exclusions[rows, order[-1]] = infinities
        tree_distances = xp.minimum(tree_distances, matrices[rows, order[-1]]) + exclusions
        order.append(tree_distances.argmin(-1))
    # A vertex's parent is the nearest of the vertices that joined the tree before it.
    positions = xp.stack(order, -1).argsort(-1)
    is_earlier = positions[:, None, :] < positions[:, :, None]
    parents = xp.where(is_earlier, matrices, math.inf).argmin(-1)
    return (is_earlier & (parents[:, :, None] == vertices)).reshape(distances.shape)
