"""Learned weights between loss terms (Kendall, Gal and Cipolla 2018)."""

import torch
from torch import Tensor, nn

from tune_tae.losses.arrays import Array, Backward, evaluate_loss_with_autograd, get_namespace


class KendallWeighting(nn.Module):
    """The sum of ½·e^(−sᵢ)·Lᵢ + ½·sᵢ over loss terms Lᵢ, with learned log-variances sᵢ.

    Parameters
    ----------
    n_terms : int
        The number of loss terms.
    """

    def __init__(self, n_terms: int = 2) -> None:
        super().__init__()
        self.log_variances = nn.Parameter(torch.zeros(n_terms))

    def forward(self, *terms: Tensor) -> Tensor:
        """Return the weighted total of `n_terms` scalar losses."""
        return evaluate_loss_with_autograd(
            differentiate_weighted_loss, torch.stack(terms), self.log_variances
        )

    def get_weights(self) -> list[float]:
        """Return each term's current weight, ½·e^(−sᵢ)."""
        return ((-self.log_variances).exp() / 2).tolist()


def differentiate_weighted_loss(terms: Array, log_variances: Array) -> tuple[Array, Backward]:
    """Return the total for arrays of shape (..., n_terms), and its `Backward`."""
    weights = get_namespace(terms).exp(-log_variances) / 2

    def compute_gradients(gradient: Array) -> list[Array]:
        return [gradient[..., None] * weights, gradient[..., None] * (0.5 - weights * terms)]

    return (weights * terms + log_variances / 2).sum(axis=-1), compute_gradients
