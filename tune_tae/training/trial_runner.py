"""One trial, trained from report to report, and resumable from its checkpoint."""

from tune_tae.core.metrics import REPORT_INTERVAL, EpochMetrics
from tune_tae.core.trial_config import TrialConfig
from tune_tae.runs.checkpoints import CheckpointStore
from tune_tae.runs.ranking import get_ranking_key
from tune_tae.runs.records import TrialRecord
from tune_tae.training.trainer import Trainer
from tune_tae.training.trial_data import TrialData
from tune_tae.training.validation import validate_epoch


class TrialRunner:
    """Trains one network per fold, continuing from the checkpoint in `store` if there is one.

    Attributes
    ----------
    history : list of dict
        The validation metrics of each reported epoch.
    """

    def __init__(
        self, record: TrialRecord, data: TrialData, store: CheckpointStore, device: str = "cpu"
    ) -> None:
        self._record, self._data, self._store = record, data, store
        config = TrialConfig.parse_values(record.hyperparameters)
        self._trainer = Trainer(
            config,
            [fold.training for fold in data.folds],
            seeds=[record.seed + member for member in range(data.fold_count)],
            device=device,
            fixed_coordinates=[fold.get_fixed_coordinates(config)[0] for fold in data.folds],
        )
        self.history: list[EpochMetrics] = []
        if checkpoint := store.load_checkpoint():
            state, self.history = checkpoint
            self._trainer.load_state(state, self.history[-1]["epoch"])

    @property
    def is_done(self) -> bool:
        """Whether the trial has reached its last epoch or has stopped improving."""
        if self._trainer.epoch >= self._record.epochs:
            return True
        can_stop = self._data.stops_early and not self._record.is_replicate and bool(self.history)
        return can_stop and self._trainer.should_stop_early(self.best_metrics["epoch"])

    @property
    def best_metrics(self) -> EpochMetrics:
        """The metrics of the best epoch so far."""
        return max(self.history, key=lambda entry: get_ranking_key(entry, self._data.epoch_metric))

    def run_step(self) -> None:
        """Train up to the next report, validate, and store what a crash must not lose."""
        trainer, store = self._trainer, self._store
        loss = trainer.train_until_epoch(min(trainer.epoch + REPORT_INTERVAL, self._record.epochs))
        validation = validate_epoch(trainer, self._data)
        self.history.append(validation.metrics | {"training_loss": loss})
        best_epoch = self.best_metrics["epoch"]
        if self._data.fold_count > 1:
            # The final model is refitted, so the folds' weights are not kept.
            store.save_results(trainer.epoch, validation.results)
        elif best_epoch == trainer.epoch:
            store.save_weights(best_epoch, trainer.get_weights(0), validation.probes)
        if not self.is_done:
            store.save_checkpoint(trainer.get_state(), self.history)
            store.delete_unused_checkpoints(epoch=best_epoch, checkpoint=True)
