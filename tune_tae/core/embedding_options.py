"""The options of applying a saved model, for the command line and Python."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from tune_tae.core.options import CommandOptions, Values

DEFAULT_MAX_MISSING = 0.1


class EmbeddingOptions(CommandOptions):
    """How new samples are matched to a model.

    Parameters
    ----------
    align
        With standardize, each feature gets its training mean and standard deviation, for a cohort
        of 20 or more samples from another platform or scale.
    values
        With --align standardize, what the matrix holds.
    gene_map
        A table of feature ids (probes, Ensembl ids) and their genes, if the matrix and the model
        use different identifiers.
    max_missing
        The largest fraction of the model's features that a sample may lack. Default: 0.1, or 1
        with --align standardize.
    min_signal
        The smallest fraction of the model's signal that a sample's observed features must carry.
    check_scale
        Refuse values that are on another scale than the training samples.
    correct_batch
        Apply the model's batch correction, which needs the batch column in --samples.
    """

    align: Literal["none", "standardize"] = "none"
    values: Values = "auto"
    gene_map: Path | None = None
    max_missing: float | None = Field(default=None, ge=0, le=1)
    min_signal: float = Field(default=0.6, ge=0, le=1)
    check_scale: bool = True
    correct_batch: bool = True

    @property
    def missing_limit(self) -> float:
        """`max_missing`, or its default for the alignment."""
        if self.max_missing is not None:
            return self.max_missing
        return 1.0 if self.align == "standardize" else DEFAULT_MAX_MISSING
