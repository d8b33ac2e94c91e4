"""The stored coefficients of a linear probe."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field


@dataclass
class Probe:
    """A linear map from latent coordinates to logits, a number or a log hazard.

    Attributes
    ----------
    weights : ndarray of shape (n_outputs, n_dimensions)
        Include any standardization, so they apply to the unscaled coordinates.
    intercepts : ndarray of shape (n_outputs,)
    """

    weights: Annotated[np.ndarray, Field(alias="weights")]
    intercepts: Annotated[np.ndarray, Field(alias="intercepts")]
