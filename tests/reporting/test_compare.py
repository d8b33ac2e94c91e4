import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from analysis.api import compare_runs


def test_paired_difference_on_the_same_test_set_is_the_difference_of_the_metrics(
    finished_run, search, cli
):
    other = search(
        name="narrow", batch="lab", trials=1, confirm=0, set={"latent_dim": 2, "widths": "8"}
    )
    output = cli("compare", finished_run.path, other.path, "--format", "csv")[1]
    table = pd.read_csv(io.StringIO(output)).set_index(["run", "metric"])
    metrics = ["balanced_accuracy", "neighbor_recall", "distance_correlation", "reconstruction_r2"]
    first, second = (
        result.test_results.loc["chosen", metrics].astype(float) for result in (finished_run, other)
    )
    paired = table.loc["narrow"].loc[metrics]
    assert paired["value"].tolist() == pytest.approx(second.tolist())
    assert paired["difference"].tolist() == pytest.approx((second - first).tolist(), abs=1e-5)
    assert (paired["reference"] == "finished").all()
    assert paired.loc["neighbor_recall", "outcome"] == "worse"
    assert table.loc["finished", "difference"].isna().all()
    rows = json.loads(cli("compare", finished_run.path, other.path, "--format", "json")[1])
    assert len(rows) == len(compare_runs(finished_run, other.path).table) == 8
    assert (
        "| neighbor recall | narrow | finished | -0."
        in cli("compare", finished_run.path, other.path, "--format", "markdown")[1]
    )


def test_runs_without_shared_samples_get_a_statement_and_no_difference(
    finished_run, search, files, tmp_path
):
    split = pd.read_csv(finished_run.run.split_path, sep="\t")[["sample", "part"]]
    swapped = split.replace({"part": {"test": "validation", "validation": "test"}})
    swapped.to_csv(tmp_path / "split.tsv", sep="\t", index=False)
    other = search(name="swapped", split=tmp_path / "split.tsv", trials=1, confirm=0, epochs=1)
    comparison = compare_runs(finished_run, other)
    assert "swapped and finished share no held-out samples" in comparison.notes[0]
    assert comparison.table["difference"].isna().all()


def test_equal_sample_ids_of_another_cohort_are_not_paired(finished_run, multi_target_run):
    comparison = compare_runs(finished_run, multi_target_run)
    assert "no paired difference for" in comparison.notes[0]
    assert "geometry is not comparable" in comparison.notes[0]
    assert comparison.table["difference"].isna().all()


def test_copies_of_a_cross_validated_run_differ_by_zero(multi_target_run, tmp_path):
    comparison = compare_runs(
        multi_target_run, shutil.copytree(multi_target_run.path, tmp_path / "targets")
    )
    assert comparison.table["difference"].dropna().tolist() == [0] * 7
    assert comparison.table["run"].nunique() == 2
    assert "not corrected" in comparison.notes[0]


def test_version_1_runs_are_paired_on_their_label():
    stored = Path(__file__).parents[1] / "stored" / "v1"
    table = compare_runs(stored / "tae", stored / "vae").table
    values = table[table["metric"] == "balanced_accuracy"]
    assert values["difference"].iloc[1] == pytest.approx(values["value"].diff().iloc[1])
    assert values["low"].iloc[0] == pytest.approx(0.724, abs=1e-3)


@pytest.mark.parametrize("run_count", [1, 2])
def test_fewer_than_two_different_runs_are_refused(finished_run, cli, run_count):
    status, _, message = cli("compare", *[finished_run.path] * run_count)
    assert status == 1
    assert "two or more different runs" in message
