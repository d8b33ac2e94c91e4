"""The manual's commands and examples, run as written on a small simulated cohort."""

import importlib
import re
import runpy
import shlex
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests.support import create_small_cohort
from tune_tae.__main__ import main
from tune_tae.core.specs import MODELS
from tune_tae.io.datasets.simulated import simulate_dataset

ROOT = Path(__file__).parents[1]
README, PAGES = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))
EXAMPLE = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# CI runs the set-up itself, and the tests on Ray read TensorBoard's files with its own reader.
RUN_ELSEWHERE = {"python3", ".", "pip", "pytest", "tensorboard"}


def write_example_files():
    tpm, sheet = create_small_cohort()
    sheet["subtype"] = sheet["kind"].map({"up": "Basal", "down": "LumA"})
    rng = np.random.default_rng(0)
    sheet["er"] = sheet["kind"].map({"up": "negative", "down": "positive"})
    sheet["age"], sheet["purity"] = rng.integers(30, 80, len(sheet)), rng.random(len(sheet))
    for event in ("OS", "PFI"):
        sheet[event] = rng.integers(0, 2, len(sheet))
        sheet[f"{event}.time"] = rng.integers(1, 3000, len(sheet))
    sheet.assign(site=sheet["lab"]).to_csv("samples.tsv", sep="\t")
    tpm.T.to_csv("tpm.tsv.gz", sep="\t", index_label="gene")
    tpm.T.reset_index(names="gene").to_parquet("all_leukemia.parquet")
    leukemia = sheet[["patient", "age", "subtype"]].assign(lineage=sheet["er"])
    leukemia["lineage"] = leukemia["lineage"].map({"negative": "B", "positive": "T"})
    leukemia.to_csv("all_leukemia.samples.tsv", sep="\t")
    tpm.head(5).T.to_csv("new.tsv", sep="\t")
    genes, cpgs = tpm.columns, [f"cg{number:08d}" for number in range(tpm.shape[1])]
    (tpm / (tpm + tpm.median())).set_axis(cpgs, axis=1).to_parquet("betas.parquet")
    genes.to_series(index=cpgs, name="gene").to_csv("cpg_genes.tsv", sep="\t", index_label="cpg")
    sets = ["\t".join([f"SET{n}", "", *part]) for n, part in enumerate(np.array_split(genes, 15))]
    Path("hallmark.gmt").write_text("\n".join(sets))


def enter_example_directory(monkeypatch, directory):
    monkeypatch.chdir(directory)
    monkeypatch.setattr("tune_tae.workflow.start.DEFAULT_TRIALS", 2)
    monkeypatch.setattr(
        "tune_tae.workflow.load.simulate_dataset", partial(simulate_dataset, 150, 300)
    )
    for spec in MODELS.values():
        monkeypatch.setattr(type(spec), "default_epochs", 2)


def run_command(arguments):
    if arguments[:2] == ["python", "-m"]:
        command = arguments[2].rpartition(".")[2]
        assert callable(getattr(importlib.import_module(arguments[2]), f"run_{command}_command"))
        main([command, *arguments[3:]])  # A failure exits.
    else:
        assert arguments[0] in RUN_ELSEWHERE


def run_examples(page):
    variables = {}
    for language, text in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(text, page.name, "exec"), variables)
        elif language == "toml":
            Path(text.splitlines()[0].removeprefix("# ")).write_text(text)
        else:
            for command in re.split(r"&&|\n", text.replace("\\\n", "").strip()):
                run_command(shlex.split(command, comments=True))


@pytest.fixture(scope="module")
def readme_directory(tmp_path_factory):
    """The other pages continue from the README's files and runs."""
    directory = tmp_path_factory.mktemp("readme")
    with pytest.MonkeyPatch.context() as monkeypatch:
        enter_example_directory(monkeypatch, directory)
        write_example_files()
        run_examples(README)
    return directory


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=lambda page: page.stem
)
def test_examples_run(page, readme_directory, monkeypatch, tmp_path, capsys):
    enter_example_directory(monkeypatch, shutil.copytree(readme_directory, tmp_path / "copy"))
    run_examples(page)
    assert any(capsys.readouterr())


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.stem)
def test_links_and_named_benchmarks_exist(page):
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
    for name in re.findall(r"benchmarks\.(?!md)([a-z_]+)", text):
        assert (ROOT / "benchmarks" / f"{name}.py").exists()


def test_generated_reference_is_current():
    pages = runpy.run_path(str(ROOT / "docs" / "generate_reference.py"))["build_pages"]()
    for name, content in pages.items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == content
