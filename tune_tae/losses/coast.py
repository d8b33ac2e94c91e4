"""COAST: the Sinkhorn divergence between each sample's neighborhoods in input and latent space."""

import math

import torch
from torch import Tensor, nn

from tune_tae.core.trial_config import Metric
from tune_tae.losses.arrays import Array, Backward, fill_diagonal, get_namespace
from tune_tae.losses.base import DistanceLoss
from tune_tae.losses.distances import (
    compute_max_distance,
    compute_median_distance,
    compute_pairwise_distances,
)
from tune_tae.losses.sinkhorn import compute_sinkhorn_divergence


class CoastDistanceLoss(DistanceLoss):
    """`CoastLoss` as a function of two distance matrices."""

    sigma_initialized: Tensor

    def __init__(
        self,
        *,
        epsilon: float = 0.1,
        tolerance: float = 1e-3,
        max_iterations: int = 50,
        over_relaxation: bool = False,
        cross_tolerance: float | None = None,
    ) -> None:
        super().__init__()
        self.epsilon, self.tolerance, self.max_iterations = epsilon, tolerance, max_iterations
        self.over_relaxation, self.cross_tolerance = over_relaxation, cross_tolerance
        self.log_sigma = nn.Parameter(torch.zeros(()))
        self.register_buffer("sigma_initialized", torch.tensor(False))
        self._errors: Array = torch.zeros(())
        self._is_first_call = True

    @property
    def error(self) -> float:
        """The largest L1 error of a marginal on the last batch."""
        return float(self._errors.max())

    def differentiate_loss(
        self, input_distances: Array, latent_distances: Array, *parameters: Array
    ) -> tuple[Array, Backward]:
        xp, log_sigma = get_namespace(latent_distances), parameters[0][..., None, None]
        if self._is_first_call:  # Reading the buffer waits for the device.
            self._is_first_call = False
            if not self.sigma_initialized.all():
                log_sigma[...] = xp.log(compute_median_distance(latent_distances))
                self.sigma_initialized.fill_(True)
        input_bandwidth, sigma = compute_median_distance(input_distances), xp.exp(log_sigma)
        scaled = latent_distances / sigma
        q = _compute_neighborhoods(scaled)
        values, _, q_gradient, self._errors = compute_sinkhorn_divergence(
            _compute_neighborhoods(input_distances / input_bandwidth),
            q,
            input_distances / compute_max_distance(input_distances),
            epsilon=self.epsilon,
            tolerance=self.tolerance,
            max_iterations=self.max_iterations,
            over_relaxation=self.over_relaxation,
            cross_tolerance=self.cross_tolerance,
        )
        batch_size = q.shape[-1]

        def compute_gradients(gradient: Array) -> list[Array | None]:
            # Through the softmax, whose logits are −½·scaled².
            logit_gradient = q * (q_gradient - xp.linalg.vecdot(q, q_gradient)[..., None])
            scaled_gradient = logit_gradient * scaled * (gradient[..., None, None] / -batch_size)
            return [None, scaled_gradient / sigma, -(scaled_gradient * scaled).sum(axis=(-2, -1))]

        return values.sum(axis=-1) / batch_size, compute_gradients

    def get_diagnostics(self) -> dict[str, float]:
        """Return the latent bandwidth and the last batch's marginal error."""
        return {"sigma": self.log_sigma.exp().item(), "sinkhorn_error": self.error}


class CoastLoss(CoastDistanceLoss):
    """The topological term of COAST, for any encoder.

    Give its parameters to your optimizer, without weight decay: the latent bandwidth σ is
    learned, and starts at the first batch's median distance.

    Parameters
    ----------
    metric : {"cosine", "euclidean", "pearson"}
        The distance in both spaces.
    epsilon : float
        The entropic regularization, relative to the largest input distance.
    tolerance : float
        The L1 error of a marginal at which the Sinkhorn iteration stops.
    max_iterations : int
        The iteration limit.

    Attributes
    ----------
    error : float
        The largest marginal error on the last batch; above `tolerance`, it did not converge.

    Examples
    --------
    >>> inputs = torch.randn(32, 100)
    >>> loss = CoastLoss(metric="euclidean")
    >>> bool(loss(inputs, inputs) < 1e-4 < loss(inputs, inputs[:, :2]))
    True
    """

    def __init__(
        self,
        *,
        metric: Metric = "cosine",
        epsilon: float = 0.1,
        tolerance: float = 1e-3,
        max_iterations: int = 50,
    ) -> None:
        super().__init__(epsilon=epsilon, tolerance=tolerance, max_iterations=max_iterations)
        self.metric: Metric = metric

    def forward(self, inputs: Tensor, latent: Tensor) -> Tensor:
        """Return the loss of a batch; the gradient reaches `latent` and σ.

        Parameters
        ----------
        inputs : Tensor of shape (batch_size, ...)
        latent : Tensor of shape (batch_size, ...)
        """
        if len(inputs) != len(latent) or len(inputs) < 2:
            raise ValueError(
                "inputs and latent must have the same number of rows, at least 2, "
                f"got {len(inputs)} and {len(latent)}"
            )
        # Half precision has too little range for the kernel.
        dtype = torch.promote_types(latent.dtype, torch.float32)
        return super().forward(
            compute_pairwise_distances(inputs.detach().flatten(1).to(dtype), self.metric),
            compute_pairwise_distances(latent.flatten(1).to(dtype), self.metric),
        )


def _compute_neighborhoods(scaled_distances: Array) -> Array:
    """Return each row's Gaussian kernel over the other samples, which sums to 1."""
    xp = get_namespace(scaled_distances)
    squares = fill_diagonal(scaled_distances * scaled_distances, math.inf)
    weights = xp.exp((xp.amin(squares, axis=-1, keepdims=True) - squares) / 2)
    return weights / weights.sum(axis=-1, keepdims=True)
