import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tune_tae import UserError
from tune_tae.reporting.plots import plot_bars
from tune_tae.reporting.section import Section, load_sections, save_section
from tune_tae.reporting.table import create_table
from tune_tae.runs.directory import RunDirectory

# Written by the interpret command of version 0.1.0, for the stored run of simulated data.
INTERPRETATION_PATH = Path(__file__).with_name("interpretation_v1.json")


@pytest.fixture
def version_1_run(tmp_path):
    path = shutil.copytree(Path(__file__).parents[1] / "stored" / "v1" / "tae", tmp_path / "moved")
    (path / "interpretations").mkdir()
    shutil.copy(INTERPRETATION_PATH, path / "interpretations")
    return RunDirectory(path)


def test_version_1_interpretation_keeps_its_text_tables_and_values(version_1_run):
    stored = json.loads(INTERPRETATION_PATH.read_text())
    (section,) = load_sections(version_1_run)
    assert section.title == stored["title"]
    assert section.sentences[:-1] == stored["sentences"]
    assert "q-values are too small" in section.sentences[-1]
    assert [table.rows for table in section.tables] == [table["rows"] for table in stored["tables"]]
    *histograms, genes = (pd.DataFrame(figure.records) for figure in section.figures)
    for bins, figure in zip(histograms, stored["figures"][:2], strict=True):
        assert bins["group"].unique().tolist() == ["up <b>& (30)", "down (30)"]
        assert bins["share"].tolist() == [y for trace in figure["data"] for y in trace["y"]]
        centers = [x for trace in figure["data"] for x in trace["x"]]
        assert bins[["start", "end"]].mean(axis=1).tolist() == pytest.approx(centers, abs=1e-4)
    expected = {
        gene: difference
        for trace in stored["figures"][2]["data"]
        for gene, difference in zip(trace["y"], trace["x"], strict=True)
    }
    assert dict(zip(genes["gene"], genes["difference"], strict=True)) == expected


def test_version_1_report_shows_the_interpretation_and_the_label(version_1_run, cli):
    assert cli("report", version_1_run.path)[0] == 0
    page = version_1_run.report_path.read_text(encoding="utf-8")
    assert "The largest decoded differences" in page
    assert "kind: confusion matrix" in page
    assert "1,000 bootstrap resamples" in page
    assert "Parzen" not in page  # Version 1 does not record which sampler drew a trial.


def test_saved_section_loads_unchanged_and_replaces_the_one_with_its_title(version_1_run):
    data = pd.DataFrame({"gene": ["A", "B"], "difference": [1.5, float("nan")]})
    section = Section(
        load_sections(version_1_run)[0].title,
        ["A sentence."],
        [plot_bars("Bars", data, "difference", "gene")],
        [create_table("Genes", data, "A note.")],
        methods="A method.",
    )
    save_section(version_1_run, "again", section)
    assert load_sections(version_1_run) == [section]


def test_sections_of_another_selected_model_are_not_loaded(version_1_run):
    save_section(version_1_run, "clusters", Section("Clusters"))
    assert len(load_sections(version_1_run)) == 2
    version_1_run.manifest.selected_trial["trial"] += 1
    assert load_sections(version_1_run) == []


@pytest.mark.parametrize("directory", ["interpretations", "sections"])
@pytest.mark.parametrize("content", ["{", "[]", '{"format_version": 2}', '{"format_version": 9}'])
def test_corrupt_section_raises_user_error(version_1_run, directory, content):
    (version_1_run.path / directory).mkdir(exist_ok=True)
    (version_1_run.path / directory / "corrupt.json").write_text(content)
    with pytest.raises(UserError, match=directory):
        load_sections(version_1_run)
