"""The messages and progress updates that a search sends to its caller."""

from dataclasses import dataclass

from tune_tae.runs.records import TrialRecord


@dataclass(frozen=True)
class Progress:
    """State of a search. The counts include confirmation replicates."""

    ended_count: int
    total_count: int
    completed_epochs: float
    expected_epochs: float
    is_confirming: bool
    best_trial: TrialRecord | None
    metric_name: str


class SearchCallback:
    """Receiver of search events. This base class ignores them."""

    def on_message(self, message: str) -> None:
        """Receive a one-line description of a decision or a stage."""

    def on_progress(self, progress: Progress) -> None:
        """Receive the state of the search after a trial has reported or ended."""

    def close(self) -> None:
        """Release any display resources."""
