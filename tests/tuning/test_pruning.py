import numpy as np
import pytest
from ray.tune.schedulers import ASHAScheduler

from tests.tuning.simulation import report_score, run_queue


@pytest.mark.parametrize("worker_count", [1, 4])
def test_default_pruner_agrees_with_tune_asha(create_queue, worker_count):
    curves = np.sort(np.random.default_rng(worker_count).random((24, 7)), axis=1)
    reference = ASHAScheduler(
        time_attr="epoch", max_t=35, grace_period=10, reduction_factor=3, stop_last_trials=False
    )
    reference._brackets[0]._rungs = [(20, {}), (10, {})]  # Tune has no option for their ratio.
    lengths = {}
    for name, objects in {"default": {}, "tune": {"scheduler": reference}}.items():
        queue = create_queue(name, trials=24, epochs=70, sampler="random")(**objects)
        trials = run_queue(queue, lambda t: curves[t.number, len(t.history)], worker_count)
        lengths[name] = [len(trial.history) for trial in trials]
    assert lengths["default"] == lengths["tune"]
    assert set(lengths["default"]) == {1, 2, 7}


@pytest.fixture(params=["default", "tune"])
def open_queue(request, create_queue):
    scheduler = ASHAScheduler(time_attr="epoch", max_t=50, grace_period=10, stop_last_trials=False)
    objects = {"scheduler": scheduler} if request.param == "tune" else {}
    open_queue = create_queue(trials=9, sampler="random")
    return lambda: open_queue(**objects)


@pytest.mark.parametrize(("score", "is_continued"), [(0.1, False), (0.9, True)])
def test_resume_restores_the_rungs(open_queue, score, is_continued):
    queue = open_queue()
    report_score(queue, queue.start_next_trial(), 0.5, step_count=10)
    resumed = open_queue()
    assert report_score(resumed, resumed.start_next_trial(), score) == is_continued


def test_resumed_trial_is_not_reevaluated_for_pruning(open_queue):
    queue = open_queue()
    interrupted, better = queue.start_next_trial(), queue.start_next_trial()
    assert report_score(queue, interrupted, 0.2, step_count=8)
    report_score(queue, better, 0.9, step_count=10)
    resumed = open_queue()
    assert report_score(resumed, resumed.start_next_trial(), 0.2)


def test_late_score_of_resumed_trial_does_not_raise_the_first_rung(open_queue):
    queue = open_queue()
    report_score(queue, queue.start_next_trial(), 0.2, step_count=8)
    resumed = open_queue()
    report_score(resumed, resumed.start_next_trial(), 0.9)
    assert report_score(resumed, resumed.start_next_trial(), 0.3)


@pytest.mark.parametrize(("step_count", "is_continued"), [(2, False), (6, True)])
def test_unrecorded_rung_prunes_only_in_the_first_half(create_queue, step_count, is_continued):
    queue = create_queue(trials=2, sampler="random")()
    report_score(queue, queue.start_next_trial(), 0.9, step_count=10)
    assert report_score(queue, queue.start_next_trial(), 0.1, step_count) == is_continued


@pytest.mark.parametrize(
    ("score", "loss", "is_continued"), [(0.1, 0.0, True), (0.4, 0.6, True), (0.1, 0.95, False)]
)
def test_pareto_search_prunes_only_dominated_trials(create_queue, score, loss, is_continued):
    queue = create_queue(trials=3, sampler="random", objective="score,total_loss")()
    for earlier_score, earlier_loss in [(0.9, 0.9), (0.2, 0.2)]:
        assert report_score(queue, queue.start_next_trial(), earlier_score, total_loss=earlier_loss)
    assert report_score(queue, queue.start_next_trial(), score, total_loss=loss) == is_continued
