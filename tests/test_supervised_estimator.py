import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from tests.workflow.test_supervised import MATRIX, SHEET
from tune_tae import TopologicalAutoencoder, UserError, load_model
from tune_tae.core.supervision import SUPERVISED_CAVEAT

SURVIVAL = np.rec.fromarrays([SHEET["event"] == 1, SHEET["time"]], names="event,time")


def create_estimator(**parameters):
    return TopologicalAutoencoder(4, widths="8", epochs=1, **parameters)


def test_supervision_improves_a_cross_validated_pipeline():
    unsupervised, supervised = (
        cross_val_score(
            make_pipeline(create_estimator(supervised=is_supervised), LogisticRegression(C=100)),
            MATRIX,
            SHEET["status"],
            cv=2,
        ).mean()
        for is_supervised in (False, True)
    )
    assert unsupervised < 0.65
    assert supervised > 0.8


def test_y_is_ignored_by_default():
    with_y = create_estimator().fit_transform(MATRIX, SHEET["status"])
    pd.testing.assert_frame_equal(with_y, create_estimator().fit_transform(MATRIX))


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (SHEET["status"].tolist(), {"y0": "class"}),
        (SHEET[["status", "age"]], {"status": "class", "age": "continuous"}),
        (SHEET["age"].to_numpy(), {"y0": "continuous"}),
        (SURVIVAL, {"event": "survival"}),
    ],
)
def test_saved_model_predicts_each_kind_of_y(y, expected, tmp_path):
    estimator = create_estimator(supervised_dims=1).fit(MATRIX, y)
    estimator.save(tmp_path)
    model = load_model(tmp_path)
    assert {target.name: target.kind for target in model.targets} == expected
    assert model.caveats == [SUPERVISED_CAVEAT]
    latent = estimator.transform(MATRIX)
    pd.testing.assert_frame_equal(model.embed(MATRIX).table[latent.columns], latent, atol=1e-5)
    assert abs(latent["z4"].corr(SHEET["age"])) > 0.5


def test_fit_transform_leaves_out_whole_subjects():
    # Each subject has two identical samples, so leaving out one sample leaks its label.
    X, y = np.repeat(MATRIX[:60], 2, axis=0), np.repeat(SHEET["random"][:60] == "a", 2)
    by_sample, by_subject = (
        create_estimator(supervised_dims=1).fit_transform(X, y, groups=groups)[:, -1]
        for groups in (None, np.arange(120) // 2)
    )
    assert abs(np.corrcoef(by_sample, y)[0, 1]) > 0.9
    assert abs(np.corrcoef(by_subject, y)[0, 1]) < 0.35


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "y is None"),
        ({"y": [0, 1]}, r"one row per sample of X \(120\), got 2"),
        ({"y": SHEET["status"], "groups": [0]}, r"groups must have shape \(120,\)"),
        (
            {"y": SHEET[["time", "age"]].to_records(index=False)},
            "a boolean event field and a time field",
        ),
    ],
)
def test_invalid_fit_arguments_raise_user_error(arguments, message):
    with pytest.raises(UserError, match=message):
        create_estimator(supervised=True).fit(MATRIX, **arguments)
