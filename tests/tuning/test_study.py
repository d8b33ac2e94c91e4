import numpy as np
import optuna
import pytest
from optuna import visualization
from optuna.trial import TrialState

from tests.tuning.simulation import report_score
from tune_tae import UserError, open_run
from tune_tae.runs.ranking import find_pareto_front
from tune_tae.tuning.step_result import TrialFailure


def test_study_matches_the_trial_table(finished_run):
    study, table = finished_run.study, finished_run.table.set_index("trial").sort_index()
    assert [trial.value for trial in study.trials] == pytest.approx(table["score"].tolist())
    assert [t.params["multiplier"] for t in study.trials] == pytest.approx([*table["multiplier"]])
    assert [t.state == TrialState.PRUNED for t in study.trials] == list(table["status"] == "pruned")
    history = finished_run.run.load_trials()[0].history
    assert study.trials[0].intermediate_values == {r["epoch"]: r["score"] for r in history}


@pytest.mark.parametrize(
    "name", ["optimization_history", "intermediate_values", "slice", "parallel_coordinate", "edf"]
)
def test_optuna_plots_open_the_study(finished_run, name):
    assert getattr(visualization, f"plot_{name}")(finished_run.study).data


def test_exported_study_loads_from_its_storage(finished_run, tmp_path):
    storage = f"sqlite:///{tmp_path / 'study.db'}"
    finished_run.export_study(storage)
    loaded = optuna.load_study(study_name=finished_run.path.name, storage=storage)
    for stored, expected in zip(loaded.trials, finished_run.study.trials, strict=True):
        assert stored.params == expected.params
        assert stored.intermediate_values == expected.intermediate_values
    with pytest.raises(UserError, match="already contains a study named"):
        finished_run.export_study(storage)


def test_unfinished_grid_keeps_states_and_minimizes_a_loss(create_queue):
    queue = create_queue(space="mse", epochs=20, objective="total_loss")()
    trials = [queue.start_next_trial() for _ in range(3)]
    report_score(queue, trials[0], 0.5, step_count=2, total_loss=2.0)
    queue.record_step(trials[1].name, TrialFailure("the loss is non-finite: nan"))
    report_score(queue, trials[2], 0.5, total_loss=1.0)
    study = open_run(queue.run.path).study
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "FAIL", "RUNNING"]
    assert (study.direction.name, study.best_value) == ("MINIMIZE", 2.0)
    assert study.best_params.keys() == {"metric", "latent_dim"}


@pytest.mark.parametrize("seed", range(3))
def test_pareto_front_agrees_with_optuna(create_queue, seed):
    objectives, rng = ["score", "total_loss", "neighbor_recall"], np.random.default_rng(seed)
    queue = create_queue(trials=20, epochs=10, objective=", ".join(objectives))()
    queue.record_step(queue.start_next_trial().name, TrialFailure("the loss is non-finite: nan"))
    while trial := queue.start_next_trial():
        score, loss, recall = rng.integers(4, size=3).tolist()  # Few values cause ties.
        report_score(queue, trial, score, total_loss=loss, neighbor_recall=recall)
    study = open_run(queue.run.path).study
    front = find_pareto_front(queue.run.load_trials(), objectives)
    assert {trial.number for trial in front} == {trial.number for trial in study.best_trials}
    assert visualization.plot_pareto_front(study).data


def test_pareto_search_selects_the_model_by_the_first_objective(search):
    result = search(objective="neighbor_recall,Score", trials=4, confirm=0)
    assert result.study.metric_names == ["neighbor_recall", "score"]
    best = result.table.iloc[0]
    assert best["pareto"]
    assert best["trial"] == result.run.manifest.selected_trial["trial"]
    with pytest.raises(UserError, match="'speed'"):
        search(objective="score,speed")
