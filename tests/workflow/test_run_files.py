import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.support import create_small_cohort, write_cohort
from tune_tae import UserError, open_run, run_search
from tune_tae.core.options import SearchOptions
from tune_tae.preprocessing import training_set
from tune_tae.runs.stored_tables import load_sample_sheet
from tune_tae.workflow.start import create_manifest

TINY = {"trials": 1, "epochs": 1, "confirm": 0}


@pytest.fixture
def run_copy(finished_run, tmp_path):
    return shutil.copytree(finished_run.path, tmp_path / "copy")


def test_dry_run_prints_the_decisions_and_writes_nothing(cli, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tune_tae.workflow.search.create_executor", None)
    arguments = ["--data", files[0], "--samples", files[1], "--label", "kind", "--dry-run"]
    status, output, _ = cli("search", *arguments)
    assert status == 0
    for heading in ("Read 150 samples", "Label: kind", "Grouping: patient", "Values: ", "Split: "):
        assert heading in output
    assert not any(tmp_path.iterdir())


def test_newest_run_is_the_last_created(search, tmp_path):
    first, second = search(**TINY, name="final"), search(**TINY, name="scratch")
    run_search(results=first.path.parent, name="final", resume=True, verbose=False)
    assert open_run(results=first.path.parent).path == second.path


def test_tilde_in_results_is_expanded(search, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert search(**TINY, results="~/runs").path.parent == tmp_path / "runs"
    assert open_run(results="~/runs").run.is_finished


def test_gse62944_gets_its_default_label_in_any_letter_case():
    assert create_manifest(SearchOptions(data="GSE62944")).options["label"] == "tissue"


def test_corrected_sheet_replaces_the_stored_one_on_resume(search, tmp_path):
    matrix, sheet = create_small_cohort()
    data, samples = write_cohort(tmp_path, matrix, sheet)
    result = search(**TINY, data=data, samples=samples)
    write_cohort(tmp_path, matrix, sheet.assign(site="corrected"))
    run_search(results=result.path.parent, resume=True, verbose=False)
    assert set(load_sample_sheet(result.run)["site"]) == {"corrected"}


def test_resume_rejects_a_different_projection(search, monkeypatch):
    result, compute_axes = search(**TINY), training_set.compute_principal_axes

    def negate_first_axis(*arguments, **options):
        axes = compute_axes(*arguments, **options)
        axes[0] *= -1
        return axes

    monkeypatch.setattr(training_set, "compute_principal_axes", negate_first_axis)
    with pytest.raises(UserError, match=r"preprocessing .* does not reproduce the stored results"):
        run_search(results=result.path.parent, resume=True, trials=2, verbose=False)


def test_resume_rejects_an_edited_split(search):
    result = search(**TINY)
    path = result.path / "split.tsv"
    path.write_text(path.read_text().replace("\ttest\n", "\ttrain\n", 1))
    with pytest.raises(UserError, match=r"the split from .*split.tsv differs"):
        run_search(results=result.path.parent, resume=True, trials=2, verbose=False)


def test_split_with_copies_in_the_test_set_is_rejected(search):
    matrix, sheet = create_small_cohort()
    matrix.iloc[-10:] = matrix.iloc[:10].to_numpy()
    sheet = pd.DataFrame({"kind": sheet["kind"], "part": ["train"] * 120 + ["test"] * 30})
    with pytest.raises(UserError, match="duplicates of 10"):
        search(data=matrix, samples=sheet, split="part")


@pytest.mark.parametrize("name", ["test_results.csv", "target_results.csv", "sheet.parquet"])
@pytest.mark.parametrize("at_line_end", [False, True])
def test_truncated_table_is_reported(cli, run_copy, name, at_line_end):
    content = (run_copy / name).read_bytes()
    length = content.rindex(b"\n", 0, -1) + 1 if at_line_end else len(content) - 7
    (run_copy / name).write_bytes(content[:length])
    status, _, error = cli("report", run_copy)
    assert status == 1
    assert f"{name} is truncated" in error


def test_missing_manifest_key_is_reported(cli, run_copy):
    manifest = json.loads((run_copy / "run.json").read_text())
    del manifest["space"]
    (run_copy / "run.json").write_text(json.dumps(manifest))
    status, _, error = cli("summarize", run_copy)
    assert (status, "run.json is corrupt (key 'space'" in error) == (1, True)


def test_escape_sequences_in_labels_do_not_reach_the_terminal(cli, tmp_path):
    matrix, sheet = create_small_cohort(40, 60)
    data, samples = write_cohort(tmp_path, matrix, sheet.replace({"up": "u\x1b[2Jp"}))
    arguments = ["--data", data, "--samples", samples, "--label", "kind", "--dry-run"]
    status, output, _ = cli("search", *arguments)
    assert (status, "\x1b" in output, "\\x1b[2J" in output) == (0, False, True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_unwritable_standard_output_gives_one_error_line(finished_run, redirection):
    command = f'"$0" -m analysis.summarize "$1" --format csv {redirection}'
    process = subprocess.run(
        ["sh", "-c", command, sys.executable, finished_run.path], capture_output=True, text=True
    )
    assert process.returncode == 1
    assert "standard output" in process.stderr.splitlines()[-1]
    assert "Traceback" not in process.stderr


def test_user_script_named_analysis_is_not_imported(files, tmp_path):
    (tmp_path / "analysis.py").write_text("raise SystemExit('imported')")
    arguments = ["--data", files[0], "--space", "mse", "--trials", "1", "--epochs", "1"]
    command = [sys.executable, "-m", "tune_tae.search", *arguments, "--name", "run"]
    subprocess.run([*command, "--folds", "1"], cwd=tmp_path, check=True)
    assert (tmp_path / "ray_results" / "run" / "report.html").exists()
