import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, r2_score

from analysis.validation.result import validate_model
from tests.inference.cohorts import simulate_cohort, simulate_platform
from tune_tae import UserError

STORED_V1 = Path(__file__).parents[1] / "stored" / "v1"
MATRIX, SHEET = simulate_cohort(60, 2)


def get_result(validation, target, metric):
    return validation.target_results.set_index(["target", "metric"]).loc[target, metric]


def test_command_writes_results_page_and_report_section(cohort_run, new_files, cli, tmp_path):
    run_path = shutil.copytree(cohort_run.path, tmp_path / "run")
    arguments = ["validate", run_path, "--data", new_files[0], "--samples", new_files[1], "--out"]
    status, output, messages = cli(*arguments, tmp_path / "out")
    assert status == 0
    assert f"Run {run_path}" in messages
    assert "60 external samples" in output
    results = pd.read_csv(tmp_path / "out" / "target_results.csv", index_col=["target", "metric"])
    table = pd.read_csv(tmp_path / "out" / "embedding.tsv", sep="\t")
    assert results.loc[("status", "balanced_accuracy"), "value"] == pytest.approx(
        balanced_accuracy_score(SHEET["status"], table["prediction"])
    )
    assert results.loc[("age", "r2"), "value"] == pytest.approx(
        r2_score(SHEET["age"], table["age_prediction"]), abs=1e-5
    )
    assert results.loc[("death", "c_index"), "low"] > 0.6
    assert set(results["method"]) == {"chosen"}
    for page in (tmp_path / "out" / "validation.html", run_path / "report.html"):
        text = page.read_text(encoding="utf-8")
        assert "The new cohort over the training samples" in text
        assert "c2s0" not in text
    assert "is a run directory" in cli(*arguments, run_path)[2]


def test_renamed_columns_and_classes_give_the_same_results(cohort_run):
    platform = simulate_platform(MATRIX).iloc[:, ::2]
    expected = validate_model(cohort_run.path, platform, SHEET, align="standardize")
    sheet = SHEET.rename(columns={"status": "ER", "days": "t", "death": "e", "age": "AGE"})
    sheet["ER"] = sheet["ER"].map({"Positive": "1", "Negative": "NEGATIVE"})
    options = {"column": ["status=ER", "death=t,e"], "class_map": "status:1=positive"}
    validation = validate_model(cohort_run.path, platform, sheet, align="standardize", **options)
    pd.testing.assert_frame_equal(validation.target_results, expected.target_results)
    assert get_result(validation, "status", "balanced_accuracy")["value"] > 0.95
    assert any("similar mix of samples" in note for note in validation.summary)


def test_missing_targets_are_reported_and_unmapped_values_excluded(cohort_run):
    sheet = SHEET[["status"]].assign(age=None)
    sheet.iloc[:5, 0] = "Borderline"
    validation = validate_model(cohort_run.path, MATRIX, sheet, class_map=["status:Borderline="])
    assert set(validation.target_results["target"]) == {"status"}
    assert get_result(validation, "status", "balanced_accuracy")["sample_count"] == 55
    assert any("Skipped" in note and "'age', 'death'" in note for note in validation.summary)


def test_replicates_of_a_subject_do_not_narrow_the_interval(cohort_run):
    rows = np.repeat(range(60), 4)
    noise = np.random.default_rng(0).normal(0, 0.01, (240, 300))
    ids = [f"r{index}" for index in range(240)]
    sheet = SHEET.reset_index(names="patient").iloc[rows].set_axis(ids)
    single, replicated = (
        get_result(validate_model(cohort_run.path, *cohort), "age", "r2")
        for cohort in [(MATRIX, SHEET), ((MATRIX.iloc[rows] + noise).set_axis(ids), sheet)]
    )
    assert (replicated["sample_count"], replicated["subject_count"]) == (240, 60)
    width = single["high"] - single["low"]
    assert replicated["high"] - replicated["low"] == pytest.approx(width, rel=0.15)


@pytest.mark.parametrize("subdirectory", ["", "model"])
@pytest.mark.parametrize("prefix", ["", "renamed-"])
def test_training_samples_are_excluded(cohort_run, subdirectory, prefix):
    matrix, sheet = (table.add_prefix(prefix, axis="index") for table in simulate_cohort())
    validation = validate_model(cohort_run.path / subdirectory, matrix.round(2), sheet)
    parts = pd.read_csv(cohort_run.path / "split.tsv", sep="\t", index_col=0)["part"].sort_index()
    assert list(validation.embedding.table["in_training"]) == list(parts != "test")
    assert get_result(validation, "age", "r2")["sample_count"] == 40
    assert any("160 of 200 samples were in the model's training" in n for n in validation.summary)


def test_cohort_of_training_samples_is_refused_unless_requested(cohort_run):
    parts = pd.read_csv(cohort_run.path / "split.tsv", sep="\t", index_col=0)["part"]
    matrix, sheet = (table.loc[parts.index[parts == "train"]] for table in simulate_cohort())
    with pytest.raises(UserError, match="--keep-training-samples"):
        validate_model(cohort_run.path, matrix, sheet)
    validation = validate_model(cohort_run.path, matrix, sheet, keep_training_samples=True)
    assert any("optimistic" in note for note in validation.summary)


def test_recurring_ids_with_other_values_are_scored(cohort_run):
    ids = simulate_cohort()[0].index[:60]
    validation = validate_model(cohort_run.path, MATRIX.set_axis(ids), SHEET.set_axis(ids))
    assert get_result(validation, "age", "r2")["sample_count"] == 60
    assert any("have the id of a training sample" in note for note in validation.summary)


def test_version_1_run_recognizes_its_training_samples():
    table = validate_model(STORED_V1 / "tae", STORED_V1 / "matrix.tsv", STORED_V1 / "samples.tsv")
    parts = pd.read_csv(STORED_V1 / "tae" / "split.tsv", sep="\t", index_col=0)["part"]
    assert table.embedding.table["in_training"].to_dict() == (parts != "test").to_dict()


@pytest.mark.parametrize(
    ("sheet", "options", "message"),
    [
        (SHEET.assign(status=["0", "1"] * 30), {}, "'0', '1'.*'Negative', 'Positive'.*--class-map"),
        (SHEET[["lab"]], {}, "none of the model's target columns"),
        (SHEET, {"column": ["stage=lab"]}, "TARGET=COLUMN.*'status'"),
        (SHEET, {"column": ["death=days"]}, "must specify 2 column"),
        (SHEET, {"column": ["age=years"]}, "years"),
        (SHEET, {"class_map": ["status:1=up"]}, "must end in a class"),
        (SHEET, {"class_map": ["age:1=2"]}, "TARGET:VALUE=CLASS"),
    ],
)
def test_invalid_sheet_or_option_raises_user_error(cohort_run, sheet, options, message):
    with pytest.raises(UserError, match=message):
        validate_model(cohort_run.path, MATRIX, sheet, **options)
