import numpy as np
import pytest
from lifelines.utils import concordance_index
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import balanced_accuracy_score, r2_score

from tune_tae.evaluation.baselines import predict_baselines
from tune_tae.evaluation.targets import ClassificationTarget, RegressionTarget, SurvivalTarget
from tune_tae.preprocessing.component_basis import fit_component_basis
from tune_tae.preprocessing.target_regression import TargetRegression

TARGETS = [
    ClassificationTarget("status", ["status"], ["common", "rare"]),
    RegressionTarget("age", ["age"]),
    SurvivalTarget("event", ["time", "event"]),
]
TRAIN, TEST = slice(0, 150), slice(150, None)


@pytest.fixture(scope="module")
def cohort():
    """Three targets of three simulated factors; each is missing for some training samples."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(600, 3))
    features = 0.3 * factors @ rng.normal(size=(3, 400)) + rng.normal(size=(600, 400))
    values = {
        "status": (factors[:, :1] + 0.4 * rng.normal(size=(600, 1)) > 1).astype(float),
        "age": 60 + 10 * (factors[:, 1:2] + rng.normal(size=(600, 1))),
        "event": np.column_stack([rng.exponential(np.exp(-factors[:, 2])), rng.random(600) < 0.7]),
    }
    for index, y in enumerate(values.values()):
        y[index * 10 : index * 10 + 15] = np.nan
    return features.astype(np.float32), values


def predict_samples(cohort, rows):
    features, values = cohort
    train_values = {name: y[TRAIN] for name, y in values.items()}
    responses = [target.get_regression_response(train_values[target.name]) for target in TARGETS]
    regression = TargetRegression(fit_component_basis(features[TRAIN]), responses, np.arange(150))
    return predict_baselines(regression, features[TRAIN], features[rows], TARGETS, train_values, 8)


def test_all_features_baseline_matches_scikit_learn_for_each_target_kind(cohort):
    (features, values), predictions = cohort, predict_samples(cohort, TEST)["all_features"]

    def fit_reference(model, name):
        rows = np.flatnonzero(~np.isnan(values[name][TRAIN, 0]))
        return model.fit(features[rows], values[name][rows, 0]).predict(features[TEST])

    status, age, survival = (y[TEST] for y in values.values())
    logistic = fit_reference(LogisticRegression(C=0.001, class_weight="balanced"), "status")
    accuracy = balanced_accuracy_score(status, predictions["status"].argmax(axis=1))
    assert accuracy > max(balanced_accuracy_score(status, logistic) - 0.02, 0.8)
    ridge = fit_reference(RidgeCV(np.logspace(0, 6, 25)), "age")
    assert r2_score(age, predictions["age"]) > r2_score(age, ridge) - 0.02 > 0.2
    assert concordance_index(survival[:, 0], -predictions["event"], survival[:, 1]) > 0.65


def test_pls_predicts_each_target_kind(cohort):
    predictions = predict_samples(cohort, TEST)["pls"]
    status, age, survival = (y[TEST] for y in cohort[1].values())
    assert balanced_accuracy_score(status, predictions["status"].argmax(axis=1)) > 0.8
    assert r2_score(age, predictions["age"]) > 0.2
    assert concordance_index(survival[:, 0], -predictions["event"], survival[:, 1]) > 0.65


def test_prediction_does_not_depend_on_other_held_out_samples(cohort):
    together, alone = predict_samples(cohort, TEST), predict_samples(cohort, slice(150, 151))
    for method, predictions in alone.items():
        for name, values in predictions.items():
            np.testing.assert_allclose(values, together[method][name][:1], atol=1e-4)


def test_probe_does_not_invert_the_fit_of_a_random_target(cohort):
    features, target = cohort[0][:30], TARGETS[1]
    basis, rng = fit_component_basis(features), np.random.default_rng(0)
    for y in rng.normal(size=(8, 30, 1)):
        regression = TargetRegression(basis, [y], np.arange(30))
        predictions = predict_baselines(regression, features, features, [target], {"age": y}, 4)
        for method in predictions.values():
            assert np.corrcoef(method["age"][:, 0], y[:, 0])[0, 1] > 0
