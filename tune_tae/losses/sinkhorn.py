"""Entropic optimal transport for many pairs of distributions under one symmetric cost."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from tune_tae.losses.arrays import Array, get_namespace

# exp(−30) and its reciprocal leave float32 room for the marginals; past it, use logarithms.
_MAX_EXPONENT = 30
# Over-relaxation adds 3/4 of an update to it. That still increases the dual objective if the
# update is first limited to this ratio, at which a marginal is overshot twofold.
_MAX_RATIO = 2 ** (4 / 3)
_CHECK_INTERVAL, _RELAXED_CHECK_INTERVAL = 3, 6
_MAX_CHUNK_SIZE = 2**22

Potentials = tuple[Array, Array]


class Divergence(NamedTuple):
    """The result of `compute_sinkhorn_divergence`."""

    values: Array
    """Of shape (..., pair_count)."""
    p_gradient: Array
    """Of each value in its row of `p`, up to a constant."""
    q_gradient: Array
    error: Array
    """Of shape (...): the largest L1 error of a marginal."""


class _Kernel:
    """Holds potentials f as exp(−f/ε), so that an update of all pairs is one matrix product."""

    def __init__(self, cost: Array, epsilon: float) -> None:
        self.xp = get_namespace(cost)
        self.matrix = self.xp.exp(cost / -epsilon)

    def initialize_potential(self, mass: Array) -> Array:
        return self.xp.sqrt(mass @ self.matrix)

    def update_potential(self, mass: Array, potential: Array) -> Array:
        return (mass / potential) @ self.matrix

    def average_potentials(self, first: Array, second: Array) -> Array:
        return self.xp.sqrt(first * second)

    def extrapolate_potential(self, previous: Array, updated: Array) -> Array:
        root = self.xp.sqrt((updated / previous).clip(1 / _MAX_RATIO, _MAX_RATIO))
        root *= self.xp.sqrt(root)
        root *= updated
        return root

    def compute_log_ratio(self, first: Array, second: Array) -> Array:
        return self.xp.log(first / second)


class _LogKernel(_Kernel):
    """Holds potentials as −f/ε: slower, and finite for any ε."""

    def __init__(self, cost: Array, epsilon: float) -> None:
        self.xp = get_namespace(cost)
        self.matrix = cost[..., None, :, :] / -epsilon

    def initialize_potential(self, mass: Array) -> Array:
        return self.update_potential(mass, self.xp.zeros_like(mass)) / 2

    def update_potential(self, mass: Array, potential: Array) -> Array:
        xp, log_weights = self.xp, self.xp.log(mass) - potential
        chunk_size, chunks = max(1, _MAX_CHUNK_SIZE // math.prod(self.matrix.shape)), []
        for start in range(0, mass.shape[-2], chunk_size):
            exponents = log_weights[..., start : start + chunk_size, :, None] + self.matrix
            maxima = xp.amax(exponents, axis=-2)
            chunks.append(maxima + xp.log(xp.exp(exponents - maxima[..., None, :]).sum(axis=-2)))
        return xp.concatenate(chunks, axis=-2)

    def average_potentials(self, first: Array, second: Array) -> Array:
        return (first + second) / 2

    def extrapolate_potential(self, previous: Array, updated: Array) -> Array:
        limit = math.log(_MAX_RATIO)
        return updated + 0.75 * (updated - previous).clip(-limit, limit)

    def compute_log_ratio(self, first: Array, second: Array) -> Array:
        return first - second


def compute_sinkhorn_divergence(
    p: Array,
    q: Array,
    cost: Array,
    *,
    epsilon: float = 0.1,
    tolerance: float = 1e-3,
    max_iterations: int = 50,
    over_relaxation: bool = False,
    cross_tolerance: float | None = None,
) -> Divergence:
    """Return OT(pᵢ, qᵢ) − ½OT(pᵢ, pᵢ) − ½OT(qᵢ, qᵢ), where OT is ⟨C, π⟩ + ε·KL(π ‖ a⊗b).

    At the optimum the potentials are the gradient (the envelope theorem).
    Leading axes index independent problems, none of which affects another's result.

    Parameters
    ----------
    p, q : array of shape (..., pair_count, point_count)
        Rows that each sum to 1.
    cost : array of shape (..., point_count, point_count)
        Symmetric, with values in [0, 1].
    epsilon : float
        The entropic regularization.
    tolerance : float
        The L1 error of a marginal at which the iteration stops.
    max_iterations : int
        The iteration limit of each of the transport problems.
    over_relaxation : bool
        Whether to lengthen the updates by 3/4, which at a small ε needs a fifth of the iterations.
    cross_tolerance : float, optional
        Replaces `tolerance` for the transport between `p` and `q`, which converges the slowest.
    """
    kernel = (_Kernel if epsilon * _MAX_EXPONENT >= 1 else _LogKernel)(cost, epsilon)
    xp, update, extrapolate = kernel.xp, kernel.update_potential, kernel.extrapolate_potential
    both, pair_count = xp.concatenate([p, q], axis=-2), p.shape[-2]

    def compute_marginal_error(mass: Array, previous: Array, updated: Array) -> Array:
        changes = abs(kernel.compute_log_ratio(updated, previous))
        return xp.amax(xp.linalg.vecdot(changes, mass), axis=-1)

    def iterate_self_potentials(potentials: Potentials, count: int) -> tuple[Potentials, Array]:
        previous, updated = potentials
        for _ in range(count):
            previous, updated = updated, kernel.average_potentials(updated, update(both, updated))
        return (previous, updated), compute_marginal_error(both, previous, updated)

    def iterate_cross_potentials(potentials: Potentials, count: int) -> tuple[Potentials, Array]:
        f, g = potentials
        for _ in range(count - 1):
            if over_relaxation:
                g = extrapolate(g, update(p, f))
                f = extrapolate(f, update(q, g))
            else:
                f = update(q, update(p, f))
        g = update(p, f)
        updated = update(q, g)
        return (updated, g), compute_marginal_error(p, f, updated)

    # The two self-transports converge in a few averaged steps, and initialize the third.
    initial, limits = kernel.initialize_potential(both), (tolerance, max_iterations)
    (_, self_potentials), self_error = _solve_fixed_point(
        iterate_self_potentials, (initial, initial), _CHECK_INTERVAL, *limits
    )
    self_p, self_q = self_potentials[..., :pair_count, :], self_potentials[..., pair_count:, :]
    cross_interval = _RELAXED_CHECK_INTERVAL if over_relaxation else _CHECK_INTERVAL
    (cross_p, cross_q), cross_error = _solve_fixed_point(
        iterate_cross_potentials,
        (self_p, self_q),
        cross_interval,
        cross_tolerance or tolerance,
        max_iterations,
    )
    p_gradient = kernel.compute_log_ratio(self_p, cross_p) * epsilon
    q_gradient = kernel.compute_log_ratio(self_q, cross_q) * epsilon
    values = xp.linalg.vecdot(p, p_gradient) + xp.linalg.vecdot(q, q_gradient)
    return Divergence(values, p_gradient, q_gradient, xp.maximum(self_error, cross_error))


def _solve_fixed_point(
    iterate: Callable[[Potentials, int], tuple[Potentials, Array]],
    potentials: Potentials,
    check_interval: int,
    tolerance: float,
    max_iterations: int,
) -> tuple[Potentials, Array]:
    """Iterate in blocks, and freeze each problem after the block in which it converged."""
    potentials, error = iterate(potentials, min(check_interval, max_iterations))
    xp = get_namespace(error)
    is_capturing = _is_capturing_graph(error)
    for finished_count in range(check_interval, max_iterations, check_interval):
        is_active = error > tolerance
        if not is_capturing and not is_active.any():
            break
        count, mask = (
            min(check_interval, max_iterations - finished_count),
            is_active[..., None, None],
        )
        (f, g), new_error = iterate(potentials, count)
        potentials = xp.where(mask, f, potentials[0]), xp.where(mask, g, potentials[1])
        error = xp.where(is_active, new_error, error)
    return potentials, error


def _is_capturing_graph(array: Array) -> bool:
    """Return whether a CUDA graph is recording; it cannot branch on a value, so no loop exits."""
    is_on_gpu = isinstance(array, torch.Tensor) and array.is_cuda
    return is_on_gpu and torch.cuda.is_current_stream_capturing()
