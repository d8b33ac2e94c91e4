from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.support import SMALL
from tune_tae import UserError, load_model, run_search
from tune_tae.core.options import IN_MEMORY, SearchOptions
from tune_tae.core.search_space import SearchSpace
from tune_tae.core.specs import MODELS
from tune_tae.core.supervision import SUPERVISED_CAVEAT
from tune_tae.core.trial_config import TrialConfig
from tune_tae.evaluation.samples import compute_score
from tune_tae.training.fitting import fit_model
from tune_tae.training.training_data import TrainingData
from tune_tae.workflow.prepare import prepare_folds
from tune_tae.workflow.prepare_run import prepare_search
from tune_tae.workflow.start import create_manifest


def simulate_cohort(sample_count=120):
    """Simulate six strong factors, and targets of a seventh that four components miss."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(sample_count, 7))
    loadings = rng.normal(size=(7, 300)) * np.array([1, 1, 1, 0.6, 0.6, 0.6, 0.25])[:, None]
    ids = pd.Index([f"s{index:03}" for index in range(sample_count)], name="sample")
    matrix = pd.DataFrame(factors @ loadings + rng.normal(size=(sample_count, 300)), ids)
    columns = {
        "status": np.where(factors[:, 6] > 0, "high", "low"),
        "age": np.where(rng.random(sample_count) < 0.9, 60 + 10 * factors[:, 6], np.nan),
        "time": rng.exponential(np.exp(-factors[:, 6])),
        "event": (rng.random(sample_count) < 0.7).astype(int),
        "random": rng.choice(["a", "b"], sample_count),
        "part": np.array(["train", "train", "train", "validation", "test"])[
            np.arange(len(ids)) % 5
        ],
    }
    return matrix.add_prefix("g"), pd.DataFrame(columns, ids)


MATRIX, SHEET = simulate_cohort()
INPUTS = {"data": MATRIX, "samples": SHEET}
TARGETS = {"label": "status", "target": ["age"], "survival": ["time,event"]}
GRID = {"loss": "coast", "metric": "euclidean", "pca_skip": True, "multiplier": 30, **SMALL}


def search_cohort(directory, supervised_dims=None, **options):
    space = directory / "space.json"
    document = GRID | ({"supervised_dims": supervised_dims} if supervised_dims else {})
    pd.Series(document).to_json(space)
    defaults = {"epochs": 10, "confirm": 0, "device": "cpu", "verbose": False, "supervised": True}
    return run_search(**INPUTS | defaults | options, space=space, results=directory)


@pytest.fixture(scope="module")
def cross_validated(tmp_path_factory):
    return search_cohort(tmp_path_factory.mktemp("folds"), folds=3, test_fraction=0, **TARGETS)


@pytest.fixture(scope="module")
def holdout(tmp_path_factory):
    return search_cohort(tmp_path_factory.mktemp("holdout"), [1, 0, 2], split="part", **TARGETS)


def test_search_selects_supervised_dimensions_and_reaches_all_features(cross_validated):
    assert cross_validated.table["supervised_dims"].tolist() == [1, 0]
    values = cross_validated.target_results.set_index(["metric", "method"])["value"]
    for metric in ("balanced_accuracy", "r2", "c_index"):
        assert values[metric, "chosen"] > values[metric, "pca"] + 0.1
        assert values[metric, "chosen"] > values[metric, "all_features"] - 0.07


def test_every_output_names_the_supervision(cross_validated):
    path = cross_validated.path
    assert SUPERVISED_CAVEAT in cross_validated.verdict
    assert SUPERVISED_CAVEAT in load_model(path).embed(MATRIX).notes
    for name in ("run.json", "test_results.csv", "target_results.csv", "report.html"):
        assert "Supervised: the targets" in (path / name).read_text(encoding="utf-8"), name
    assert set(pd.read_csv(path / "latent.tsv", sep="\t")["supervised"]) == {"leave_subject_out"}


def test_latent_table_has_leave_subject_out_coordinates_for_training_samples(holdout):
    stored = pd.read_csv(holdout.path / "latent.tsv", sep="\t", index_col=0)
    model = holdout.model
    embedded = model.embed(MATRIX).table.loc[stored.index, model.dimension_names]
    is_equal = np.isclose(stored[model.dimension_names], embedded, atol=1e-4)
    is_training = stored["part"] == "train"
    assert is_equal[~is_training].all()
    assert is_equal[is_training, 0].all()
    assert is_equal[is_training, -model.hyperparameters["supervised_dims"]].mean() < 0.1
    projector = np.loadtxt(holdout.path / "tensorboard" / "projector" / "latent.tsv")
    np.testing.assert_allclose(np.sort(projector[:, -1]), np.sort(stored["z4"]), atol=1e-4)
    assert model.inverse_transform(stored).shape == MATRIX.shape


def test_each_exported_trial_reproduces_its_validation_accuracy(holdout):
    validation = SHEET[SHEET["part"] == "validation"]
    for trial in holdout.table.itertuples():
        table = holdout.export(trial.trial, **INPUTS).embed(MATRIX.loc[validation.index]).table
        is_correct = table["prediction"] == validation["status"]
        assert is_correct.mean() == pytest.approx(trial.accuracy)


def test_refit_fits_the_supervised_dimensions_on_all_samples(holdout):
    model, refitted = holdout.model, holdout.export(refit=True, **INPUTS)
    mean = MATRIX[model.preprocessor.selected_features].mean()
    np.testing.assert_allclose(refitted.supervised_projection.mean, mean, atol=1e-5)
    assert not np.allclose(model.supervised_projection.mean, mean, atol=1e-2)
    assert SUPERVISED_CAVEAT in refitted.caveats


def test_random_label_is_not_separated_in_the_latent_table(tmp_path):
    result = search_cohort(tmp_path, [1], label="random", folds=3, test_fraction=0)
    stored = pd.read_csv(result.path / "latent.tsv", sep="\t", index_col=0).loc[SHEET.index]
    assert roc_auc_score(SHEET["random"], stored["z4"]) == pytest.approx(0.5, abs=0.15)
    assert (stored["prediction"] == SHEET["random"]).mean() < 0.7
    chosen = result.test_results.loc["chosen"]
    assert chosen["balanced_accuracy_low"] < 0.5 < chosen["balanced_accuracy_high"]


def test_targets_do_not_affect_the_weights_without_the_option(tmp_path):
    first, second = (
        search_cohort(tmp_path, label=label, split="part", supervised=False).model
        for label in ("status", "random")
    )
    assert first.supervised_projection is None
    assert joblib.hash(first.weights) == joblib.hash(second.weights)


@pytest.mark.parametrize("changed_input", ["values", "targets"])
def test_held_out_fold_affects_nothing_that_is_fitted_for_it(changed_input):
    options = SearchOptions(
        data=IN_MEMORY, samples=IN_MEMORY, folds=3, test_fraction=0, supervised=True, **TARGETS
    )
    prepared = prepare_search(options, SearchSpace(create_manifest(options).space), INPUTS)
    dataset, index = prepared.dataset, prepared.assignment.split.folds[0].validation_index
    X, obs = dataset.X.copy(), dataset.obs.copy()
    if changed_input == "values":
        X[index] = X[index, ::-1] * 2
    else:
        obs.iloc[index] = obs.iloc[index[::-1]].to_numpy()
    training_spec = replace(prepared.training_spec, dataset=replace(dataset, X=X, obs=obs))
    changed = replace(prepared, final=TrainingData(training_spec, prepared.final.train_index))

    def hash_folds(data):
        folds = prepare_folds(data, options)
        config = TrialConfig.parse_values(GRID | {"latent_dim": 16, "supervised_dims": 3})
        return [
            joblib.hash(
                [
                    fit_model(fit, config, epochs=1, seed=0)[0],
                    [train_coordinates for train_coordinates, _ in fold.supervised.values()],
                    fit.target_regression.fit_ridge_scores()[0],
                ]
            )
            for fit, fold in zip(folds.fits[:2], folds.trial_data.folds[:2], strict=True)
        ]

    expected, actual = hash_folds(prepared), hash_folds(changed)
    assert actual[0] == expected[0]
    assert actual[1] != expected[1]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"target": list("abcdef"), "set": ["latent_dim=16"]}, [3, 0, 2, 4, 6]),
        ({"label": "a"}, [1, 0, 2]),
        ({"label": "a", "set": ["latent_dim=2"]}, [1, 0]),
        ({"label": "a", "space": "mse"}, [1, 0]),
        ({"label": "a", "set": ["supervised_dims=5"]}, [5]),
    ],
)
def test_choices_of_supervised_dims(options, expected):
    manifest = create_manifest(SearchOptions(data=IN_MEMORY, supervised=True, **options))
    assert manifest.space[0]["supervised_dims"] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"supervised": True}, "--supervised requires a target"),
        ({"supervised": True, "label": "a", "set": ["latent_dim=1"]}, "at least 2, got 1"),
        ({"label": "a", "set": ["supervised_dims=0,2"]}, "requires --supervised, which is not set"),
    ],
)
def test_invalid_supervision_raises_user_error(options, message):
    with pytest.raises(UserError, match=message):
        create_manifest(SearchOptions(data=IN_MEMORY, **options))


def test_model_without_fixed_coordinates_raises_user_error(monkeypatch):
    monkeypatch.setattr(type(MODELS["vae"]), "supports_fixed_coordinates", False)
    with pytest.raises(UserError, match="got model=vae"):
        create_manifest(SearchOptions(supervised=True, space="vae"))


def test_supervised_score_discounts_gains_over_pca_but_not_losses():
    pca = {"neighbor_recall": 0.5, "reconstruction_r2": 0.5}
    metrics = {"neighbor_recall": 0.6, "reconstruction_r2": 0.47}
    assert compute_score(metrics, [], pca, is_supervised=True) == pytest.approx(0.02 - 0.03)
