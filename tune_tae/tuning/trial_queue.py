"""The order in which trials start, and the recording of their results.

The run directory is the only state. Tune's own snapshots lose trials on SIGKILL and cannot be
extended or moved, so every invocation rebuilds this queue from the trial records.
"""

import time
from collections import Counter, deque
from statistics import fmean

from tune_tae.core.config import TuningConfig
from tune_tae.core.search_space import SearchSpace
from tune_tae.runs import ranking
from tune_tae.runs.checkpoints import CheckpointStore
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.records import TrialRecord
from tune_tae.runs.tensorboard_log import TrialLog
from tune_tae.tuning.extensions import SearchExtensions
from tune_tae.tuning.progress import Progress, SearchCallback
from tune_tae.tuning.pruning import AshaPruner, Pruner
from tune_tae.tuning.samplers import GridSampler, OptunaSampler, Sampler
from tune_tae.tuning.step_result import OUT_OF_MEMORY, StepResult, TrialFailure

RETAINED_WEIGHTS_COUNT = 10
MAX_WORKER_RESTARTS = 3
_MIN_LEAD_FRACTION = 0.2
"""Share of `--epochs` by which a trial must lead a waiting one to yield its worker."""


class TrialQueue:
    """Source of trials for an executor, and the only writer of their records.

    Interrupted trials come first, then new configurations, then paused trials, then the replicates
    of the top trials. The parameters are those of `run_pending_trials`.
    """

    def __init__(
        self,
        run: RunDirectory,
        space: SearchSpace,
        *,
        confirm: bool,
        prune: bool,
        callback: SearchCallback,
        deadline: float,
        extensions: SearchExtensions,
    ) -> None:
        self.run, self._options = run, run.options
        self._confirm, self._callback, self._deadline = confirm, callback, deadline
        self._trials = {trial.name: trial for trial in run.load_trials()}
        self.search_trials = ranking.exclude_replicates(self._trials.values())
        self._interrupted = deque(
            trial
            for trial in self._trials.values()
            if trial.status == "running" or trial.is_retryable
        )
        for trial in self._interrupted:
            trial.status, trial.error, trial.is_retryable = "running", "", False
        self._paused_logs: dict[str, TrialLog] = {}
        self._active_logs: dict[str, TrialLog] = {}
        self._worker_losses: Counter[str] = Counter()
        config = TuningConfig.from_options(self._options)
        self.sampler: Sampler = (
            OptunaSampler(space, config, self.search_trials, extensions)
            if space.is_sampled
            else GridSampler(space, config)
        )
        self._pruner: Pruner | None = None
        if extensions.scheduler is not None:
            from tune_tae.tuning.tune_scheduler import SchedulerPruner

            self._pruner = SchedulerPruner(extensions.scheduler, config.objectives)
        elif prune and space.is_sampled:
            self._pruner = AshaPruner(config.epochs or 0, config.objectives)
        self._has_equal_trial_lengths = not (space.is_sampled or self._pruner)
        if self._pruner:
            for trial in self.search_trials:
                self._pruner.should_prune(trial)
        self._with_weights: set[str] = set()
        self._delete_unused_weights([t for t in self._trials.values() if t.status != "running"])

    @property
    def is_complete(self) -> bool:
        """Whether no trial is running and none is left to start."""
        return not (
            self._active_logs
            or self._interrupted
            or self._paused_logs
            or self._count_remaining_configs()
            or self._list_schedulable_replicates()
        )

    def start_next_trial(self) -> TrialRecord | None:
        """Store and return the next trial; None if it depends on running trials, or at the end."""
        trial = self._create_next_trial()
        if trial is not None:
            self.run.save_trial(trial)
            self._trials[trial.name] = trial
            paused_log = self._paused_logs.pop(trial.name, None)
            self._active_logs[trial.name] = paused_log or TrialLog(self.run, trial)
        return trial

    def record_step(self, name: str, result: StepResult) -> bool:
        """Store the result of one step of the trial `name`, and return whether it continues.

        A trial that does not continue has ended, or is paused and will be started again.

        Raises
        ------
        OSError
            If the worker or this process cannot write the run directory.
        """
        if isinstance(result, OSError):
            raise result
        trial = self._trials[name]
        if isinstance(result, TrialFailure):
            trial.status, trial.error = "failed", result.message
            trial.is_retryable = result.is_retryable
        else:
            trial.history, trial.best_epoch = result.history, result.best_epoch
            self._active_logs[name].log_trial(trial)
            # The pruner sees the last report too, as later trials are compared with it.
            if self._pruner and not trial.is_replicate and self._pruner.should_prune(trial):
                trial.status = "pruned"
            if result.is_done:
                trial.status = "finished"
        self.run.save_trial(trial)
        if trial.status != "running":
            del self._active_logs[name]
            if not trial.is_replicate:
                self.sampler.record_result(trial)
            self._delete_unused_weights([trial])
        elif self._should_pause(trial):
            self._paused_logs[name] = self._active_logs.pop(name)
        self._callback.on_progress(self.compute_progress())
        return name in self._active_logs

    def record_worker_failure(self, name: str) -> None:
        """Queue the trial `name` again, or fail it after `MAX_WORKER_RESTARTS` restarts."""
        if name not in self._active_logs:
            return
        self._worker_losses[name] += 1
        if self._worker_losses[name] <= MAX_WORKER_RESTARTS:
            del self._active_logs[name]
            self._interrupted.append(self._trials[name])
            return
        message = (
            f"the worker process exited {self._worker_losses[name]} times (see "
            f"{self.run.ray_log_path.name}), most likely {OUT_OF_MEMORY}"
        )
        self.record_step(name, TrialFailure(message, is_retryable=True))

    def compute_progress(self) -> Progress:
        """Count trials and epochs; future trials are assumed as long as the recent ones."""
        options, trials = self._options, self._trials.values()
        max_epochs = options.epochs or 0
        lengths = [_get_last_epoch(trial) for trial in self.search_trials if trial.has_result]
        # The first trials have no others to be pruned against, so the later half is typical.
        typical_length = fmean(
            lengths[len(lengths) // 2 :] or [max_epochs / 3 if self._pruner else max_epochs]
        )
        running = [trial for trial in trials if trial.status == "running"]
        config_count = self._count_remaining_configs()
        is_searching = config_count > 0 or any(not trial.is_replicate for trial in running)
        replicate_count = len(self._list_schedulable_replicates())
        top_trials = ranking.select_top_trials(trials, options)
        if is_searching and self._confirm:
            started_count = sum(
                trial.is_replicate and any(trial.number == top.number for top in top_trials)
                for trial in trials
            )
            top_count = min(options.confirm, options.trials or 0)
            replicate_count = top_count * (options.seeds - 1) - started_count
        replicate_length = fmean([top.best_epoch or 0 for top in top_trials] or [max_epochs])
        completed_epochs = sum(map(_get_last_epoch, trials))
        remaining_epochs = (
            sum(trial.epochs - _get_last_epoch(trial) for trial in running)
            + config_count * typical_length
            + replicate_count * replicate_length
        )
        reported = [t for t in self.search_trials if t.history and t.status != "failed"]
        return Progress(
            ended_count=len(trials) - len(running),
            total_count=len(trials) + config_count + replicate_count,
            completed_epochs=completed_epochs,
            expected_epochs=completed_epochs + remaining_epochs,
            is_confirming=not is_searching and len(trials) > len(self.search_trials),
            best_trial=next(iter(ranking.rank_trials(reported, options.ranking_metric)), None),
            metric_name=options.ranking_metric,
        )

    def _should_pause(self, trial: TrialRecord) -> bool:
        """Let the last trials of a grid take turns, if too few wait to occupy every worker."""
        waiting_epochs = [0] * self._count_remaining_configs()
        waiting_epochs += [_get_last_epoch(self._trials[name]) for name in self._paused_logs]
        return (
            self._has_equal_trial_lengths
            and 0 < len(waiting_epochs) < len(self._active_logs)
            and _get_last_epoch(trial) - min(waiting_epochs) >= _MIN_LEAD_FRACTION * trial.epochs
            and not trial.is_replicate
        )

    def _create_next_trial(self) -> TrialRecord | None:
        if self._interrupted:
            return self._interrupted.popleft()
        if not self._count_remaining_configs():
            if self._paused_logs:
                return min((self._trials[name] for name in self._paused_logs), key=_get_last_epoch)
            return next(iter(self._list_schedulable_replicates()), None)
        number = len(self.search_trials)
        if self._active_logs and self.sampler.requires_trial_results(number):
            return None
        trial = self.sampler.suggest_trial(number)
        if trial is None:
            return self._create_next_trial()
        self.search_trials.append(trial)
        return trial

    def _count_remaining_configs(self) -> int:
        if self.sampler.is_exhausted or (self._trials and time.monotonic() > self._deadline):
            return 0
        return max(0, (self._options.trials or 0) - len(self.search_trials))

    def _list_schedulable_replicates(self) -> list[TrialRecord]:
        """Return the unstarted replicates of the trials that are certain to end among the top."""
        if not self._confirm or self._count_remaining_configs():
            return []
        top_trials = ranking.select_top_trials(self.search_trials, self._options)
        if running_count := sum(trial.status == "running" for trial in self.search_trials):
            # Each running trial can displace one top trial, and all of the degenerate ones.
            certain = top_trials[: max(0, self._options.confirm - running_count)]
            top_trials = [trial for trial in certain if not trial.best_metrics["degenerate"]]
        replicates = [
            TrialRecord(
                trial.number,
                trial.hyperparameters,
                trial.seed + seed_offset,
                trial.best_metrics["epoch"],
                is_replicate=True,
            )
            for trial in top_trials
            for seed_offset in range(1, self._options.seeds)
        ]
        return [replicate for replicate in replicates if replicate.name not in self._trials]

    def _delete_unused_weights(self, ended_trials: list[TrialRecord]) -> None:
        """Keep the best epoch's weights of the best trials and of the top trials' replicates."""
        with_result = [trial for trial in self.search_trials if trial.has_result]
        ranked = ranking.rank_trials(with_result, self._options.ranking_metric)
        top_numbers = {trial.number for trial in ranking.select_top_trials(ranked, self._options)}
        ended_names = {trial.name for trial in ended_trials}
        retained = {trial.name for trial in ranked[:RETAINED_WEIGHTS_COUNT]} | {
            name
            for name in self._with_weights | ended_names
            if self._trials[name].has_result and self._trials[name].number in top_numbers
        }
        for name in ended_names | (self._with_weights - retained):
            trial = self._trials[name]
            store = CheckpointStore(self.run.get_trial_directory(trial))
            store.delete_unused_checkpoints(epoch=trial.best_epoch if name in retained else None)
        self._with_weights = retained


def _get_last_epoch(trial: TrialRecord) -> int:
    return trial.history[-1]["epoch"] if trial.history else 0
