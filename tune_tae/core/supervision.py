"""What ``--supervised`` adds to a search space and to the outputs."""

from tune_tae.core.errors import UserError
from tune_tae.core.search_space import SearchSpace

SUPERVISED_CAVEAT = (
    "Supervised: the targets of the training samples shaped the latent space, so only held-out or "
    "leave-subject-out results are evidence of prediction."
)
# The learned dimensions can make up for the geometry that about one dimension in five costs.
_DIMENSIONS_PER_SUPERVISED_DIMENSION = 5


def get_default_supervised_dims(latent_dim: int, target_count: int) -> int:
    """Return one dimension per target, up to a fifth of `latent_dim` and at least one."""
    return max(min(target_count, latent_dim // _DIMENSIONS_PER_SUPERVISED_DIMENSION), 1)


def configure_supervised_dims(
    space: SearchSpace, is_supervised: bool, target_count: int
) -> SearchSpace:
    """Return `space` with choices for ``supervised_dims`` if the search is supervised.

    Parameters
    ----------
    space : SearchSpace
        Its own choices for ``supervised_dims`` are kept.
    is_supervised : bool
        The value of ``--supervised``.
    target_count : int

    Raises
    ------
    UserError
        If `space` has supervised dimensions without the option, or the option cannot apply.
    """
    if not is_supervised:
        if pairs := space.get_supervised_dimensions():
            raise UserError(
                f"supervised_dims={pairs[0][1]} requires --supervised, which is not set; add "
                "--supervised, or remove supervised_dims"
            )
        return space
    if not target_count:
        raise UserError(
            "--supervised requires a target, got none; add --label, --target or --survival"
        )
    if not space.model_spec.supports_fixed_coordinates:
        raise UserError(
            f"--supervised requires a model with supervised dimensions, got model={space.model}; "
            "use --space full, or omit --supervised"
        )
    if (latent_dim := space.get_latent_dims()[0]) < 2:
        raise UserError(
            f"--supervised requires latent_dim of at least 2, got {latent_dim}; increase it with "
            "--set latent_dim=2, or omit --supervised"
        )
    default = get_default_supervised_dims(latent_dim, target_count)
    # Each further choice multiplies the size of a grid.
    further_choices = [default - 1, default + 1, 2 * default] if space.is_sampled else []
    return space.add_supervised_dims([default, 0, *further_choices])
