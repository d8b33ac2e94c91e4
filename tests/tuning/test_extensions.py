import optuna
import pytest
from ray import tune
from ray.tune import schedulers

from tests.support import SMALL
from tests.tuning.simulation import report_score, run_queue
from tune_tae import UserError, open_run, run_search
from tune_tae.core.options import SearchOptions
from tune_tae.tuning.extensions import extract_extensions


def create_space_from_options(space, **options):
    plain_options, extensions = extract_extensions({"space": space, **options})
    return extensions.create_space_from_options(SearchOptions.parse_values(plain_options))


def suggest_hyperparameters(trial):
    if trial.suggest_categorical("loss", ["coast", "mse"]) == "coast":
        trial.suggest_float("multiplier", 1, 100, log=True)
    latent_dim = 2 ** trial.suggest_int("log2_latent_dim", 1, 3)
    trial.suggest_float("learning_rate", 1e-3, 5e-3)
    return {"latent_dim": latent_dim, "widths": "32"}


@pytest.mark.parametrize(
    ("name", "domain"),
    [
        ("latent_dim", tune.choice([8, 4])),
        ("latent_dim", tune.randint(2, 6)),
        ("latent_dim", tune.qrandint(2, 6)),
        ("latent_dim", tune.qrandint(3, 16, 4)),
        ("epsilon", tune.quniform(0.1, 0.5, 0.1)),
    ],
)
def test_discrete_domain_keeps_the_values_that_tune_samples(name, domain):
    space = create_space_from_options({name: domain})
    expected = {round(value, 9) for value in domain.sample(size=300, random_state=0)}
    assert (set(space.blocks[0][name]), space.is_sampled) == (expected, True)


def test_continuous_domains_become_ranges_and_grid_search_becomes_a_grid():
    domains = {"multiplier": tune.loguniform(1, 100), "epsilon": tune.uniform(0.05, 0.1)}
    assert create_space_from_options(domains, set=["latent_dim=4"]).blocks == [
        {
            "multiplier": {"low": 1, "high": 100, "log": True},
            "epsilon": {"low": 0.05, "high": 0.1, "log": False},
            "latent_dim": [4],
        }
    ]
    grid = create_space_from_options(
        {"latent_dim": tune.grid_search([2, 4]), "loss": ["mse", "none"]}
    )
    assert (grid.is_sampled, len(grid.expand_grid())) == (False, 4)


def create_median_rule(**arguments):
    return schedulers.MedianStoppingRule(**{"time_attr": "epoch", "grace_period": 10} | arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"epsilon": tune.randn()}}, r"space\['epsilon'\] must be tune.choice"),
        ({"space": {"epsilon": tune.sample_from(lambda _: 1)}}, "define-by-run"),
        ({"space": {"latent_dim": tune.randint(1, 10**12)}}, "at most 1000 values"),
        ({"space": {"lr": tune.uniform(0, 1)}}, "'lr'"),
        (
            {"space": {"loss": tune.grid_search(["mse"]), "epsilon": tune.uniform(1, 2)}},
            "random domain for .* cannot be combined",
        ),
        ({"space": lambda trial: None}, "defined no hyperparameter"),
        ({"space": lambda trial: trial.suggest_int("latent_dim", 2, 4)}, "return a dict or None"),
        ({"space": lambda trial: {"lr": 0.1}}, "'lr'"),
        ({"space": lambda trial: {"latent_dim": 4}, "set": ["loss=mse"]}, "cannot be combined"),
        ({"sampler": optuna.samplers.TPESampler}, "instance of optuna.samplers.BaseSampler"),
        ({"scheduler": "asha"}, "instance of ray.tune.schedulers.TrialScheduler"),
        ({"scheduler": schedulers.HyperBandScheduler()}, "must only stop trials"),
        ({"scheduler": create_median_rule(hard_stop=False)}, "must only stop trials"),
        ({"scheduler": schedulers.MedianStoppingRule()}, "got 'time_total_s'"),
        ({"scheduler": create_median_rule(metric="val_loss")}, "got 'val_loss'"),
        ({"scheduler": create_median_rule(), "prune": False}, "prune=False"),
    ],
)
def test_invalid_object_raises_user_error(options, message):
    with pytest.raises(UserError, match=message):
        create_space_from_options(**{"space": "coast"} | options)


def test_scheduler_that_pauses_at_run_time_raises_user_error(create_queue):
    class PausingScheduler(schedulers.FIFOScheduler):
        def on_trial_result(self, tune_controller, trial, result):
            return self.PAUSE

    queue = create_queue()(scheduler=PausingScheduler())
    with pytest.raises(UserError, match="PausingScheduler that pauses"):
        report_score(queue, queue.start_next_trial(), 0.5)


@pytest.mark.parametrize(("metric", "pruned_number"), [(None, 2), ("total_loss", 1)])
def test_scheduler_uses_the_direction_of_its_metric(create_queue, metric, pruned_number):
    scheduler = create_median_rule(metric=metric, min_samples_required=1)
    queue = create_queue(space="mse", trials=3)(scheduler=scheduler)
    for value in (0.5, 0.9, 0.1):
        report_score(queue, queue.start_next_trial(), value, total_loss=value)
    assert [t.number for t in queue.search_trials if t.status == "pruned"] == [pruned_number]


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("name", ["Random", "QMC", "TPE", "NSGAII"])
def test_seeded_sampler_draws_no_duplicate_after_resume(create_queue, name):
    sampler_class = getattr(optuna.samplers, f"{name}Sampler")
    open_queue = create_queue(trials=8, epochs=10, set=["latent_dim=4"])
    queue = open_queue(sampler=sampler_class(seed=0))
    for _ in range(4):
        report_score(queue, queue.start_next_trial(), 0.5)
    trials = run_queue(
        open_queue(sampler=sampler_class(seed=0)), lambda trial: trial.number, worker_count=2
    )
    assert len({str(trial.hyperparameters) for trial in trials}) == 8
    # Eight trials stay within the random startup phase of Optuna's default TPE.
    assert {trial.sampler for trial in trials} == {"random" if name == "TPE" else f"{name}Sampler"}


def test_exhaustive_sampler_ends_the_search(search):
    space = SMALL | {"latent_dim": [2, 3]}
    sampler = optuna.samplers.GridSampler({"latent_dim": [2, 3]}, seed=0)
    result = search(space=space, set=[], sampler=sampler, trials=5, epochs=1, confirm=0)
    assert sorted(result.table["latent_dim"]) == [2, 3]


def test_search_with_objects_resumes_only_with_the_same_objects(search, tmp_path):
    objects = {
        "space": suggest_hyperparameters,
        "sampler": optuna.samplers.RandomSampler(seed=1),
        "scheduler": schedulers.ASHAScheduler(time_attr="epoch", grace_period=10, max_t=20),
    }
    options = {"name": "run", "set": [], "confirm": 0, "supervised": True}
    search(**options, **objects, trials=3)
    options |= {"resume": True, "trials": 5}
    with pytest.raises(UserError, match=r"sampler=<RandomSampler>, .*space=<function>"):
        run_search(**options, results=tmp_path / "runs")
    with pytest.raises(UserError, match="RandomSampler as its sampler, got TPESampler"):
        search(**options, **objects | {"sampler": optuna.samplers.TPESampler()})
    with pytest.raises(UserError, match="space differs"):
        search(**options, **objects | {"space": lambda trial: {"latent_dim": 4}})
    search(**options, **objects)

    result = open_run(tmp_path / "runs/run")
    trials, study = result.run.load_trials(), result.study
    assert {trial.status for trial in trials} == {"finished", "pruned"}
    assert len({str(trial.hyperparameters) for trial in trials}) == 5
    for trial, optuna_trial in zip(trials, study.trials, strict=True):
        assert trial.hyperparameters["latent_dim"] == 2 ** optuna_trial.params["log2_latent_dim"]
        assert trial.hyperparameters["supervised_dims"] == optuna_trial.params["supervised_dims"]
        assert ("multiplier" in optuna_trial.params) == (trial.hyperparameters["loss"] == "coast")
