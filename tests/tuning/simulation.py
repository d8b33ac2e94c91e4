"""Driving a trial queue with given scores, without training."""

from tune_tae.tuning.step_result import TrialReport


def report_score(queue, trial, score, step_count=1, **metrics):
    """Append `step_count` reports to `trial` in one result, and return whether it continues."""
    first_index = len(trial.history) + 1
    history = trial.history + [
        {"epoch": 10 * index, "score": score, "degenerate": "", **metrics}
        for index in range(first_index, first_index + step_count)
    ]
    best_epoch = max(history, key=lambda report: report["score"])["epoch"]
    is_done = history[-1]["epoch"] >= trial.epochs
    return queue.record_step(trial.name, TrialReport(history, best_epoch, is_done))


def run_queue(queue, get_score, worker_count=1):
    """Run `queue` to its end on workers of equal speed, and return the stored trials."""
    running = []
    while not queue.is_complete:
        while len(running) < worker_count and (trial := queue.start_next_trial()):
            running.append(trial)
        assert running or queue.is_complete, "the queue is deadlocked"
        running = [trial for trial in running if report_score(queue, trial, get_score(trial))]
    return queue.run.load_trials()
