import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from sklearn.metrics import confusion_matrix, roc_auc_score

from tune_tae.evaluation.targets import ClassificationTarget, RegressionTarget, SurvivalTarget
from tune_tae.reporting.target_figures import estimate_kaplan_meier, plot_target

SURVIVAL = SurvivalTarget("OS", ["OS.time", "OS"])


@pytest.mark.parametrize("seed", range(3))
def test_kaplan_meier_matches_lifelines_with_ties(seed):
    rng = np.random.default_rng(seed)
    times, events = rng.integers(0, 15, 60).astype(float), rng.integers(2, size=60)
    curve, fitter = estimate_kaplan_meier(times, events), KaplanMeierFitter().fit(times, events)
    assert curve["survival"].tolist() == pytest.approx(fitter.predict(curve["time"]).tolist())
    assert curve["at_risk"].tolist() == fitter.event_table.loc[curve["time"], "at_risk"].tolist()


def test_confusion_matrix_and_auc_match_scikit_learn_on_labeled_samples():
    rng = np.random.default_rng(0)
    codes, probabilities = rng.integers(3, size=50), rng.dirichlet([1, 1, 1], size=50)
    y = np.where(np.arange(50) < 40, codes, np.nan)[:, None]
    target = ClassificationTarget("kind", ["kind"], ["a", "b", "c"])
    confusion, roc = plot_target(target, y, probabilities, "test samples")
    counts = pd.DataFrame(confusion.records).pivot(
        index="observed", columns="predicted", values="count"
    )
    expected = confusion_matrix(codes[:40], probabilities[:40].argmax(axis=1))
    assert counts.to_numpy().tolist() == expected.tolist()
    assert "40 test samples" in confusion.caption
    area = roc_auc_score(codes[:40] == 0, probabilities[:40, 0])
    assert roc.records[0]["positive_class"] == f"a (AUC {area:.3f})"


def test_continuous_target_is_plotted_only_where_it_has_values():
    target, predictions = RegressionTarget("age", ["age"]), np.array([[1.0], [2.0], [3.0]])
    (figure,) = plot_target(target, np.array([[5.0], [np.nan], [7.0]]), predictions, "samples")
    assert figure.records == [{"observed": 5, "predicted": 1}, {"observed": 7, "predicted": 3}]
    assert plot_target(target, np.full((3, 1), np.nan), predictions, "samples") == []


def test_risk_groups_are_formed_within_folds():
    times, folds = np.arange(1.0, 21), np.arange(20) % 2
    risks = (100 * folds - times)[:, None]  # The second fold's scores have another offset.
    (figure,) = plot_target(
        SURVIVAL, np.column_stack([times, np.ones(20)]), risks, "samples", folds
    )
    last_times = pd.DataFrame(figure.records).groupby("group")["time"].max().to_dict()
    assert last_times == {"high (10 events in 10)": 10, "low (10 events in 10)": 20}
