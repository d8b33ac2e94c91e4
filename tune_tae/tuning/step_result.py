"""What a worker sends to the trial queue after each step."""

from dataclasses import dataclass

from tune_tae.core.metrics import EpochMetrics

OUT_OF_MEMORY = (
    "out of memory; reduce concurrency with --cpus or --trials-per-gpu, or use smaller widths "
    "or --top-features"
)


@dataclass(frozen=True)
class TrialReport:
    """All validation reports of a trial so far."""

    history: list[EpochMetrics]
    best_epoch: int
    is_done: bool


@dataclass(frozen=True)
class TrialFailure:
    """An exception that ended a trial."""

    message: str
    is_retryable: bool = False
    """Whether the machine, and not the configuration, caused it."""
    is_device_lost: bool = False
    """Whether the worker's CUDA context may be unusable."""


StepResult = TrialReport | TrialFailure | OSError
"""An `OSError` means that the run directory is not writable, and ends the search."""
