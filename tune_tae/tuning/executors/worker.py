"""One step of a trial, with the failure handling that all executors share."""

import re
from pathlib import Path

import torch

from tune_tae.runs.checkpoints import CheckpointStore
from tune_tae.runs.records import TrialRecord
from tune_tae.training.trial_data import TrialData
from tune_tae.training.trial_runner import TrialRunner
from tune_tae.tuning.step_result import OUT_OF_MEMORY, StepResult, TrialFailure, TrialReport

_ALLOCATION_ERROR = re.compile(
    r"(can't|cannot|unable to) allocate|out of memory|alloc_failed", re.I
)
_DEVICE_ERROR = re.compile(r"\b(CUDA|cuDNN|HIP)\b.*\b(error|failed)|\bCU[A-Z]+_STATUS_|\bNVML_")


class TrialWorker:
    """Trainer of one trial, which continues from the checkpoint in `directory` if there is one."""

    def __init__(self, record: TrialRecord, data: TrialData, directory: Path, device: str) -> None:
        self._arguments = (record, data, CheckpointStore(directory), device)
        self._runner: TrialRunner | None = None

    def run_step(self) -> StepResult:
        """Train up to the next report. An exception is returned as a result, and not raised."""
        try:
            runner = self._runner = self._runner or TrialRunner(*self._arguments)
            runner.run_step()
        except OSError as error:
            return error
        except Exception as error:
            self._runner = None
            return classify_failure(error)
        return TrialReport(list(runner.history), runner.best_metrics["epoch"], runner.is_done)


def classify_failure(error: Exception) -> TrialFailure:
    """Attribute `error` to the machine or to the trial's configuration."""
    text = " ".join(str(error).split())
    # The caching allocator's own error leaves the context intact; a driver error may not.
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return TrialFailure(OUT_OF_MEMORY, is_retryable=True)
    is_device_lost = isinstance(error, torch.AcceleratorError) or bool(_DEVICE_ERROR.search(text))
    if _ALLOCATION_ERROR.search(text):
        return TrialFailure(OUT_OF_MEMORY, is_retryable=True, is_device_lost=is_device_lost)
    return TrialFailure(
        text if isinstance(error, FloatingPointError) else f"{type(error).__name__}: {text}",
        # A failed kernel assertion comes from the model's code, and would fail again.
        is_retryable=is_device_lost and "device-side assert" not in text,
        is_device_lost=is_device_lost,
    )
