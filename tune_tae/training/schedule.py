"""The learning-rate schedule and the early-stopping rule."""

from tune_tae.core.trial_config import TrialConfig

_FINAL_RATE_FRACTION = 0.01
_WARMUP_FRACTION, _DECAY_FRACTION = 0.05, 0.3
_MIN_STALLED_EPOCHS, _MIN_STALLED_STEPS = 20, 100


class Schedule:
    """The learning rate at each step, which does not depend on when training stops.

    With ``schedule_epochs=0`` the rate is constant. Otherwise it rises linearly over the first 5%
    of that many epochs, holds, falls linearly over the last 30% to 1% of ``learning_rate``, and
    stays there.

    Parameters
    ----------
    config : TrialConfig
    steps_per_epoch : int
        The number of batches in an epoch.
    """

    def __init__(self, config: TrialConfig, steps_per_epoch: int) -> None:
        self._peak_rate, self._steps_per_epoch = config.learning_rate, steps_per_epoch
        self._epoch_count = config.schedule_epochs

    def get_learning_rate(self, epoch: int, batch_number: int) -> float:
        """Return the learning rate of a step; both arguments count from 0."""
        if not self._epoch_count:
            return self._peak_rate
        progress = (epoch + (batch_number + 0.5) / self._steps_per_epoch) / self._epoch_count
        decay = max((1 - progress) / _DECAY_FRACTION, _FINAL_RATE_FRACTION)
        return self._peak_rate * min(progress / _WARMUP_FRACTION, 1, decay)

    def should_stop_early(self, epoch: int, best_epoch: int) -> bool:
        """Return whether the schedule has ended, or the ranking metric has stopped improving."""
        stalled_epochs = epoch - best_epoch
        return 0 < self._epoch_count <= epoch or (
            stalled_epochs >= _MIN_STALLED_EPOCHS
            and stalled_epochs * self._steps_per_epoch >= _MIN_STALLED_STEPS
        )
