"""What a release stored must open in every later one. Never regenerate these directories."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from tune_tae import load_model, open_run, run_search
from tune_tae.runs.records import FORMAT_VERSION

STORED = Path(__file__).parent
FILES = {"data": "matrix.tsv", "samples": "samples.tsv"}
FINISHED_RUNS = sorted(
    (path.parts[-4], path.parts[-3]) for path in STORED.glob("v*/*/model/model.json")
)


@pytest.fixture
def enter_version(tmp_path, monkeypatch):
    """Work in a copy of one version's simulated cohort, its runs and their trial tables."""
    return lambda version: monkeypatch.chdir(shutil.copytree(STORED / version, tmp_path / version))


def assert_stored_table(table, name):
    expected = pd.read_csv(f"{name}.csv", dtype={"widths": str}).dropna(axis=1, how="all")
    actual = table[expected.columns].mask(lambda cells: cells.eq("").fillna(False))
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, atol=1e-4)


def test_every_format_version_has_stored_runs():
    expected = {f"v{number}" for number in range(1, FORMAT_VERSION + 1)}
    assert {version for version, _ in FINISHED_RUNS} == expected


@pytest.mark.parametrize(("version", "name"), FINISHED_RUNS)
class TestFinishedRun:
    def test_model_embeds_to_the_stored_coordinates(self, enter_version, version, name):
        enter_version(version)
        # From version 2, latent.tsv may hold leave-out coordinates, so an embedding is stored.
        path = Path(f"{name}.embedding.tsv")
        expected = pd.read_csv(
            path if path.exists() else f"{name}/latent.tsv", sep="\t", index_col=0
        )
        expected = expected.drop(columns="part", errors="ignore")
        actual = load_model(f"{name}/model").embed(**FILES).table
        pd.testing.assert_frame_equal(
            actual.loc[expected.index, expected.columns], expected, check_dtype=False, atol=1e-4
        )

    def test_run_keeps_its_table_and_opens_in_each_command(self, enter_version, version, name, cli):
        enter_version(version)
        table = open_run(name).table
        assert_stored_table(table, name)
        for arguments in (
            "summarize",
            "report",
            "interpret --label kind --between up down",
            "cluster --out clusters",
            "validate --data matrix.tsv --samples samples.tsv --keep-training-samples --out v",
            f"export --trial {table['trial'][1]} --data matrix.tsv --samples samples.tsv --out m",
        ):
            command, *options = arguments.split()
            status, _, error = cli(command, name, *options)
            assert status == 0, error
        assert cli("compare", name, shutil.copytree(name, "copy"))[0] == 0

    def test_run_can_be_extended(self, enter_version, version, name):
        enter_version(version)
        before = open_run(name).table.set_index("trial")["score"].sort_index()
        after = run_search(**FILES, results=".", name=name, resume=True, trials=3).table
        scores = after.set_index("trial")["score"].sort_index()
        assert scores.index.tolist() == [0, 1, 2]
        assert scores[:2].equals(before)


@pytest.mark.parametrize("version", sorted(path.parts[-2] for path in STORED.glob("v*/unfinished")))
def test_unfinished_run_resumes_to_the_uninterrupted_table(enter_version, version):
    enter_version(version)
    table = run_search(**FILES, results=".", name="unfinished", resume=True).table
    assert_stored_table(table, "unfinished")
