"""Terminal output of a search: its decisions, then a progress bar."""

import sys
import time
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

from tune_tae.core.errors import escape_control_characters
from tune_tae.tuning.progress import Progress, SearchCallback


class ProgressBarCallback(SearchCallback):
    """Prints messages and a progress bar; into a file, one line for each trial that ends."""

    def __init__(self) -> None:
        # Bound now, since Ray's output is redirected while trials run.
        self._console = Console(file=sys.stdout, markup=False, highlight=False, soft_wrap=True)
        self._bar = bars.Progress(
            bars.TextColumn("{task.fields[stage]}"),
            bars.BarColumn(bar_width=20),
            bars.TextColumn("{task.description}", markup=False),
            console=self._console,
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("", stage="")
        self._start: tuple[float, float] | None = None
        self._ended_count: int | None = None

    def on_message(self, message: str) -> None:
        """Print one decision or remark."""
        self._console.print(escape_control_characters(message), emoji=False)

    def on_progress(self, progress: Progress) -> None:
        """Update the bar, or print a line if a trial has ended."""
        stage = "Confirming" if progress.is_confirming else "Searching"
        counts = f"{progress.ended_count}/{progress.total_count}"
        text = f"{counts}{self._format_remaining_time(progress)}{_format_best_trial(progress)}"
        if self._console.is_interactive:
            self._bar.start()
            done, total = progress.completed_epochs, progress.expected_epochs
            self._bar.update(self._task, completed=done, total=total, description=text, stage=stage)
        elif self._ended_count not in (None, progress.ended_count):
            self.on_message(f"{stage} {text}")
        self._ended_count = progress.ended_count

    def close(self) -> None:
        """Remove the bar."""
        if self._bar.live.is_started:
            self._bar.stop()

    def _format_remaining_time(self, progress: Progress) -> str:
        """Extrapolate from the first report, as the workers' start is no measure of their speed."""
        if self._ended_count is None:
            return ""
        self._start = self._start or (time.monotonic(), progress.completed_epochs)
        seconds, epochs = (
            time.monotonic() - self._start[0],
            progress.completed_epochs - self._start[1],
        )
        if epochs <= 0:
            return ""
        remaining = seconds / epochs * (progress.expected_epochs - progress.completed_epochs)
        return f", {timedelta(seconds=round(remaining))} left"


def _format_best_trial(progress: Progress) -> str:
    best = progress.best_trial
    if best is None or progress.metric_name not in best.best_metrics:
        return ""
    value = best.best_metrics[progress.metric_name]
    return f", best {progress.metric_name} {value:.3f} (trial {best.number})"
