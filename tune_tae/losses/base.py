"""The base class of the topological losses that derive their own gradients."""

from torch import Tensor, nn

from tune_tae.losses.arrays import Array, Backward, evaluate_loss_with_autograd


class DistanceLoss(nn.Module):
    """A loss between two distance matrices, which works on stacks and without autograd."""

    def differentiate_loss(
        self, input_distances: Array, latent_distances: Array, *parameters: Array
    ) -> tuple[Array, Backward]:
        """Return the loss and its `Backward`, which gives None for `input_distances`.

        Parameters
        ----------
        input_distances, latent_distances : array of shape (..., batch_size, batch_size)
        *parameters : array
            Views of the module's parameters.

        Returns
        -------
        loss : array of shape (...)
        compute_gradients : Backward
        """
        raise NotImplementedError

    def forward(self, input_distances: Tensor, latent_distances: Tensor) -> Tensor:
        """Return the loss, differentiable in `latent_distances` and the module's parameters."""
        arguments = input_distances, latent_distances, *self.parameters()
        return evaluate_loss_with_autograd(self.differentiate_loss, *arguments)
