from collections import Counter

import numpy as np
import optuna
import pytest

from tests.tuning.simulation import report_score, run_queue
from tune_tae.runs.ranking import select_top_trials
from tune_tae.tuning.step_result import TrialFailure


def get_learning_rate(trial):
    return trial.hyperparameters["learning_rate"]


@pytest.mark.parametrize(
    ("trial_count", "worker_count"), [(30, 1), (30, 16), (30, 64), (9, 64), (2, 2)]
)
def test_tpe_draws_at_least_half_on_any_core_count(
    create_queue, monkeypatch, trial_count, worker_count
):
    # The recorded sampler is checked against the draws that reach Optuna's Parzen estimator.
    tpe_numbers, sample = set(), optuna.samplers.TPESampler._sample

    def record_tpe_draw(sampler, study, trial, *args, **kwargs):
        tpe_numbers.add(trial.number)
        return sample(sampler, study, trial, *args, **kwargs)

    monkeypatch.setattr(optuna.samplers.TPESampler, "_sample", record_tpe_draw)
    queue = create_queue(trials=trial_count, epochs=10)()
    trials = run_queue(queue, get_learning_rate, worker_count)
    assert {trial.number for trial in trials if trial.sampler == "tpe"} == tpe_numbers
    assert len(tpe_numbers) >= trial_count / 2
    assert [trial.number for trial in trials if trial.sampler == "initial"] == [0]
    assert len(set(map(get_learning_rate, trials))) == trial_count


def test_sampler_draws_conditional_hyperparameters_only_where_active(create_queue):
    losses = ["loss=coast,persistence,mse"]
    queue = create_queue(space="full", set=losses, sampler="random", trials=20)()
    drawn = [queue.start_next_trial().hyperparameters for _ in range(20)]
    assert {(values["loss"], "multiplier" in values) for values in drawn} == {
        ("coast", True),
        ("persistence", True),
        ("mse", False),
    }


@pytest.mark.parametrize("seed", range(6))
def test_early_replicates_belong_to_the_final_top_trials(create_queue, seed):
    rng = np.random.default_rng(seed)
    queue = create_queue(trials=6, epochs=10, sampler="random")(confirm=True)
    running = []
    while not queue.is_complete:
        while trial := queue.start_next_trial():
            running.append(trial)
        trial = running.pop(rng.integers(len(running)))
        flag = "probe no better than chance" if rng.random() < 0.4 else ""
        report_score(queue, trial, rng.random(), degenerate=flag)
    trials = queue.run.load_trials()
    expected = {trial.number: 2 for trial in select_top_trials(trials, queue.run.options)}
    assert Counter(trial.number for trial in trials if trial.is_replicate) == expected


def test_confirmation_starts_while_the_last_trial_runs(create_queue):
    queue = create_queue(trials=4, epochs=10, sampler="random")(confirm=True)
    for trial in [queue.start_next_trial() for _ in range(4)][:3]:
        report_score(queue, trial, trial.number)
    names = [trial.name for trial in iter(queue.start_next_trial, None)]
    assert names == ["0002-seed1", "0002-seed2", "0001-seed1", "0001-seed2"]
    assert queue.compute_progress().total_count == 4 + 3 * 2


def test_lost_worker_is_replaced_three_times_and_again_on_resume(create_queue):
    open_queue = create_queue(trials=1)
    queue, start_count = open_queue(), 0
    while trial := queue.start_next_trial():
        start_count += 1
        queue.record_worker_failure(trial.name)
    (stored,) = queue.run.load_trials()
    assert (start_count, stored.status, queue.is_complete) == (4, "failed", True)
    assert "exited 4 times" in stored.error
    assert open_queue().start_next_trial().name == stored.name


def test_configuration_failure_is_not_retried_on_resume(create_queue):
    open_queue = create_queue(trials=1)
    queue = open_queue()
    queue.record_step(queue.start_next_trial().name, TrialFailure("the loss is non-finite: nan"))
    assert open_queue().is_complete


def test_weights_remain_for_the_best_trials_and_their_replicates(search):
    run = search(trials=12, epochs=1, confirm=2, seeds=2, sampler="random").run
    trials = run.load_trials()
    with_weights = {t.name for t in trials if any(run.get_trial_directory(t).glob("weights-*"))}
    replicates = {trial.name for trial in trials if trial.is_replicate}
    assert len(with_weights - replicates) == 10
    assert replicates | {t.name for t in select_top_trials(trials, run.options)} <= with_weights


@pytest.mark.parametrize(("worker_count", "max_round_count"), [(1, 90), (2, 46), (4, 24), (8, 13)])
def test_last_trials_of_a_grid_take_turns(create_queue, worker_count, max_round_count):
    queue, running, round_count = create_queue(space="mse")(), [], 0
    while not queue.is_complete:
        while len(running) < worker_count and (trial := queue.start_next_trial()):
            running.append(trial)
        running = [trial for trial in running if report_score(queue, trial, 0.5)]
        round_count += 1
    # Without turns, the 9 trials of 10 reports take 90, 50, 30 and 20 rounds.
    assert round_count <= max_round_count
    trials = queue.run.load_trials()
    assert [(trial.status, len(trial.history)) for trial in trials] == [("finished", 10)] * 9
