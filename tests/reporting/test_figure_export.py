import re
from xml.etree import ElementTree

import pandas as pd
import pytest

from tune_tae import UserError
from tune_tae.reporting.figure_export import export_figures
from tune_tae.reporting.plots import plot_bars, plot_lines, plot_scatter
from tune_tae.reporting.section import Section

NAMES = ["=SUM(1)", "<script>x</script>", "a\x1b[2Jb\uffff", "遺伝子 🧬\n\u202e"]


def create_sections(*titles):
    data = pd.DataFrame({"gene": NAMES, "difference": [1.5, -2.0, 0.25, 0.0]})
    return [Section("Genes", figures=[plot_bars(t, data, "difference", "gene") for t in titles])]


def test_figure_is_exported_at_column_width_with_its_data_and_caveat(tmp_path):
    export_figures(create_sections("../Top R²"), tmp_path / "out", ["The data is simulated."])
    names = {path.name for path in tmp_path.rglob("*.*")}
    assert names == {"figures.tsv", "01-top-r2.svg", "01-top-r2.pdf", "01-top-r2.tsv"}
    stem = tmp_path / "out" / "01-top-r2"
    svg = ElementTree.parse(stem.with_suffix(".svg")).getroot()
    assert svg.get("width") == "89mm"
    assert {*NAMES[:2], "The data is simulated."} <= set(svg.itertext())
    media_box = re.search(rb"/MediaBox \[0 0 ([\d.]+)", stem.with_suffix(".pdf").read_bytes())
    assert float(media_box[1]) / 72 * 25.4 == pytest.approx(89, abs=0.01)
    data = pd.read_csv(stem.with_suffix(".tsv"), sep="\t")
    assert data["gene"].tolist() == ["'=SUM(1)", *NAMES[1:]]
    assert data["difference"].tolist() == [1.5, -2.0, 0.25, 0.0]


def test_second_export_replaces_only_the_files_of_the_first(tmp_path):
    (tmp_path / "manuscript.pdf").write_text("kept")
    export_figures(create_sections("First"), tmp_path, [])
    export_figures(create_sections("Second"), tmp_path, [])
    assert {path.stem for path in tmp_path.iterdir()} == {"figures", "manuscript", "01-second"}


@pytest.mark.parametrize("name", ["01-first.pdf", "figures.tsv"])
def test_export_refuses_to_replace_a_foreign_file(tmp_path, name):
    (tmp_path / name).write_text("kept")
    with pytest.raises(UserError, match="--figures"):
        export_figures(create_sections("First"), tmp_path, [])
    with pytest.raises(UserError, match="--figures must be a directory"):
        export_figures(create_sections("First"), tmp_path / name, [])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize("plot", [plot_lines, plot_scatter])
def test_axis_of_a_constant_has_several_ticks(tmp_path, plot):
    figure = plot("Flat", pd.DataFrame({"epoch": [10, 20], "score": 0.985}), "epoch", "score")
    export_figures([Section("Search", figures=[figure])], tmp_path, [])
    (path,) = tmp_path.glob("*.svg")
    assert {"0.98", "0.99"} <= {
        text.rstrip("0") for text in ElementTree.parse(path).getroot().itertext()
    }


def test_repeated_title_names_its_section(tmp_path):
    figure = plot_bars("ROC", pd.DataFrame({"value": [1.0], "name": ["a"]}), "value", "name")
    export_figures([Section(name, figures=[figure]) for name in ("Test", "Other")], tmp_path, [])
    assert sorted(path.stem for path in tmp_path.glob("*.svg")) == ["01-roc", "02-roc-other"]
