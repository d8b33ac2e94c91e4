import shutil
from pathlib import Path

import pytest

from tests.support import create_small_cohort
from tune_tae import VariationalAutoencoder

INTERPRET = "interpret run --label kind --between up down"
EMBED = "embed run --data matrix.tsv --samples samples.tsv"


@pytest.fixture(autouse=True)
def working_directory(finished_run, files, tmp_path, monkeypatch):
    shutil.copytree(files[0].parent, tmp_path, dirs_exist_ok=True)
    shutil.copytree(finished_run.path, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    matrix, _ = create_small_cohort()
    matrix.to_csv("rows.csv.gz")
    matrix.to_parquet("rows.parquet")
    VariationalAutoencoder(2, epochs=1).fit(matrix).save("vae")


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [
        f"{INTERPRET} --out .",
        f"{INTERPRET} --out samples.tsv",
        f"{EMBED} --out matrix.tsv",
        f"{EMBED} --out samples.tsv",
        f"{EMBED} --out run/latent.tsv",
        f"{EMBED} --out latent.xlsx",
        "report run --out samples.tsv",
        "report run --out .",
        "sample vae --out rows.csv.gz",
        "sample vae --out rows.parquet",
    ],
)
def test_no_other_file_is_replaced(cli, arguments):
    before = read_all_files()
    status, _, error = cli(*arguments.split())
    assert status == 1
    assert [line[:6] for line in error.splitlines() if not line.startswith("Run")] == ["error:"]
    assert read_all_files() == before


@pytest.mark.parametrize(
    "arguments",
    [
        f"{INTERPRET} --out found",
        f"{EMBED} --out z.csv.gz",
        f"{EMBED} --out z.parquet",
        "report run --out page.html",
        "sample vae --out generated.tsv",
    ],
)
def test_command_replaces_its_own_output(cli, arguments):
    assert [cli(*arguments.split())[0] for _ in range(2)] == [0, 0]


def test_only_pathways_of_an_earlier_interpretation_are_removed(cli):
    Path("a.gmt").write_text("set\t\tsimgene00000\tsimgene00001\tsimgene00002")
    arguments, pathways = f"{INTERPRET} --out found".split(), Path("found/pathways.tsv")
    assert cli(*arguments, "--gene-sets", "a.gmt")[0] == cli(*arguments)[0] == 0
    assert not pathways.exists()
    pathways.write_text("mine")
    assert (cli(*arguments)[0], pathways.read_text()) == (0, "mine")
