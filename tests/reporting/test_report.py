import csv
import json
import re
import shlex
import shutil
from dataclasses import replace
from html import unescape
from types import SimpleNamespace

import altair as alt
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from analysis.api import create_report
from tune_tae import UserError
from tune_tae.reporting.plots import plot_bars
from tune_tae.reporting.privacy import redact_notes
from tune_tae.reporting.section import Section, save_section
from tune_tae.runs.directory import RunDirectory


def read_page(result):
    return result.run.report_path.read_text(encoding="utf-8")


def extract_specs(page):
    pattern = r'<h3>([^<]*)</h3>\s*<div class="plot"></div><script[^>]*>(.*?)</script>'
    return {unescape(title): json.loads(spec) for title, spec in re.findall(pattern, page)}


def extract_data(page, title):
    return pd.DataFrame(extract_specs(page)[title]["datasets"]["figure_data"])


def read_projector_labels(path):
    return (path / "tensorboard" / "projector" / "samples.tsv").read_text(encoding="utf-8")


def test_every_figure_is_valid_vega_lite(multi_target_run):
    specs = extract_specs(read_page(multi_target_run))
    assert {"Pareto front", "event: Kaplan-Meier by predicted risk"} <= specs.keys()
    for spec in specs.values():
        alt.Root.validate(spec | {"datasets": {}})


def test_confusion_matrix_contains_the_test_samples_only(finished_run):
    cells = extract_data(read_page(finished_run), "kind: confusion matrix")
    parts = pd.read_csv(finished_run.run.split_path, sep="\t")["part"]
    assert cells["count"].sum() == (parts == "test").sum()
    recalls = cells.loc[cells["observed"] == cells["predicted"], "share"]
    expected = finished_run.test_results.loc["chosen", "balanced_accuracy"]
    assert recalls.mean() == pytest.approx(expected, abs=1e-5)


def test_report_contains_no_identifier_unused_cell_or_directory(multi_target_run):
    page = read_page(multi_target_run)
    for private in ("MRN0", "Doctor", "patient0", "simulated0", "private directory"):
        assert private not in page
    assert (
        "physician"
        in extract_data(page, "Latent variance explained by each column")["column"].tolist()
    )
    assert "--data matrix.tsv --samples samples.tsv" in page


def test_projector_has_the_used_columns_only(multi_target_run, special_text):
    header, *rows = read_projector_labels(multi_target_run.path).splitlines()
    expected = ["sample", "part", "kind", special_text.column, "coin", "time", "event"]
    assert header.split("\t") == expected
    assert len(rows) == 90


def test_columns_option_adds_columns_and_sample_ids(multi_target_run, cli, tmp_path):
    path = shutil.copytree(multi_target_run.path, tmp_path / "copy")
    status, _, messages = cli("report", path, "--columns", "Physician,sample")
    assert status == 0
    assert f"Run {path}" in messages
    points = extract_data(
        (path / "report.html").read_text("utf-8"), "Map of the latent space by physician"
    )
    expected = pd.read_parquet(path / "sheet.parquet")["physician"]
    assert points.set_index("sample")["value"].to_dict() == expected.to_dict()
    assert "Doctor" in read_projector_labels(path)
    status, _, message = cli("report", path, "--columns", "surgeon")
    assert status == 1
    assert "'surgeon'" in message


def test_stored_figure_of_a_sheet_column_appears_only_with_that_column(finished_run, cli, tmp_path):
    run = RunDirectory(shutil.copytree(finished_run.path, tmp_path / "copy"))
    figure = plot_bars("Counts", pd.DataFrame({"n": [3], "name": ["Ward 9"]}), "n", "name")
    section = Section("Added", figures=[replace(figure, sheet_column="site")], methods="We added.")
    save_section(run, "added", section)
    for options in ([], ["--columns", "site"]):
        assert cli("report", run.path, *options)[0] == 0
        page = run.report_path.read_text(encoding="utf-8")
        assert ("Ward 9" in page) == bool(options)
        assert "We added." in page.partition("<h2>Methods</h2>")[2]


def test_out_writes_elsewhere_and_refuses_a_foreign_file(finished_run, tmp_path):
    assert create_report(finished_run, out=tmp_path / "a" / "b.html").read_text(
        "utf-8"
    ) == read_page(finished_run)
    (tmp_path / "notes.html").write_text("kept")
    with pytest.raises(UserError, match="--out"):
        create_report(finished_run, out=tmp_path / "notes.html")
    assert (tmp_path / "notes.html").read_text() == "kept"


def test_redaction_removes_ids_and_directories_but_keeps_column_names(tmp_path):
    notes = [
        f"Read 3 samples from {tmp_path}/my data/tpm.tsv and /other/directory/genes.txt.",
        "Dropped 'Ann', \"O'Neil\" and 4 more, and S1; the features' means of 'site' and 1/2 stay.",
    ]
    manifest = SimpleNamespace(
        notes=notes, options={"data": f"{tmp_path}/my data/tpm.tsv"}, preprocessing={}
    )
    run = SimpleNamespace(path=tmp_path / "run", manifest=manifest)
    assert redact_notes(run, pd.DataFrame({"site": ["a"]}, index=["S1"])) == [
        "Read 3 samples from tpm.tsv and genes.txt.",
        "Dropped … and 4 more, and …; the features' means of 'site' and 1/2 stay.",
    ]


def test_no_exported_cell_is_a_formula(multi_target_run, special_text):
    escaped_files = set()
    for path in multi_target_run.path.rglob("*.?sv"):
        with path.open(encoding="utf-8") as file:
            rows = csv.reader(file, delimiter="," if path.suffix == ".csv" else "\t")
            cells = {cell for row in rows for cell in row}
        assert not any(cell.startswith("=") for cell in cells), path
        if f"'{special_text.formula}" in cells:
            escaped_files.add(path.stem)
    assert escaped_files >= {"split", "latent", "map", "samples"}


def test_methods_paragraph_describes_the_run_that_it_belongs_to(multi_target_run, finished_run):
    phrases = [
        "3 cross-validation folds",
        "leave-subject-out",
        "ridge Cox",
        "Tsamardinos",
        "refitted",
    ]
    holdout_phrases = ["No target entered", "ComBat (Johnson", "jackknife", "evaluated once"]
    for phrase in phrases + holdout_phrases:
        assert (phrase in read_page(multi_target_run)) == (phrase in phrases), phrase
        assert (phrase in read_page(finished_run)) == (phrase in holdout_phrases), phrase
    tpe_count = sum(
        trial.sampler == "tpe" and not trial.is_replicate
        for trial in finished_run.run.load_trials()
    )
    assert f" {tpe_count} drawn by Optuna's tree-structured" in unescape(read_page(finished_run))


def test_retrain_command_reproduces_a_supervised_model(
    multi_target_run, cli, tmp_path, monkeypatch
):
    command = unescape(re.search("<pre>(.*)</pre>", read_page(multi_target_run))[1])
    monkeypatch.chdir(multi_target_run.path.parent)
    assert (
        cli("search", *shlex.split(command)[3:], "--results", tmp_path, "--name", "again")[0] == 0
    )
    expected = multi_target_run.run.latent_path.read_text()
    assert (tmp_path / "again" / "latent.tsv").read_text() == expected


def test_unfinished_run_gets_a_report_without_its_directory(finished_run, cli, tmp_path):
    path = shutil.copytree(finished_run.path, tmp_path / "copy")
    manifest = json.loads((path / "run.json").read_text())
    (path / "run.json").write_text(json.dumps(manifest | {"status": "searching"}))
    for keeps_trials in (True, False):
        if not keeps_trials:
            shutil.rmtree(path / "trials")
        assert cli("report", path)[0] == 0
        page = (path / "report.html").read_text(encoding="utf-8")
        assert "Unfinished" in page
        assert ("score by epoch" in page) == keeps_trials
        assert str(tmp_path) not in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_page_renders_offline_and_keeps_names_as_text(multi_target_run, special_text):
    problems, url = [], multi_target_run.run.report_path.as_uri()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True, viewport={"width": 375, "height": 700})
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith((url, "blob:")) or problems.append(r.url))
        page.goto(url)
        page.wait_for_selector("figure:last-of-type svg")

        assert "the chosen model predicts kind" in page.inner_text("#verdict .lead")
        assert page.locator("figure:visible").count() == page.locator(".plot svg").count() > 10
        assert page.locator("figure:has-text('dashed line') line[stroke-dasharray]").count() == 4
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        latent_map = page.locator(".alternatives figure:visible")
        labels = latent_map.locator(".role-legend-label text").all_text_contents()
        assert labels[1] == special_text.formula
        assert labels[0].startswith(special_text.script[:20])
        latent_map.locator(".role-mark path").last.hover()
        assert page.locator("#vg-tooltip-element.visible").count() == 1
        page.select_option(".alternatives select", f"the map by {special_text.column}")
        assert latent_map.locator(".role-legend-title").text_content() == special_text.column

        ranking = page.locator("table[aria-label^='Trials by']")
        for ascending in (True, False):
            ranking.get_by_text("score", exact=True).click()
            scores = multi_target_run.table.set_index("trial")["score"].round(3)
            order = ranking.locator("td:nth-child(2)").all_text_contents()
            assert scores[list(map(int, order))].tolist() == sorted(scores, reverse=not ascending)
        with page.expect_download() as download:
            latent_map.locator(".download").click()
        assert download.value.path().read_text(encoding="utf-8").startswith("<svg")
        assert problems == []

        # A data URL needs no network, so only the content security policy can refuse it.
        assert page.evaluate("fetch('data:,').then(() => 'fetched', () => 'blocked')") == "blocked"
        browser.close()
