import os
from functools import partial
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from tests.support import SMALL, create_small_cohort, write_cohort
from tune_tae import run_search
from tune_tae.__main__ import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
os.environ["TUNE_TAE_EXECUTOR"] = "in-process"  # The tests of Ray pass --executor ray.

QUICK = {
    "verbose": False,
    "space": "coast_cosine",
    "test_fraction": 0.2,
    "trials": 3,
    "epochs": 20,
    "set": SMALL,
    "label": "kind",
    "device": "cpu",
}


@pytest.fixture(scope="session")
def real_data():
    """The directory of public cohorts beside the checkout; tests that need it skip without it."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real cohorts are not beside the checkout")
    return directory


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """The small cohort's matrix and sheet."""
    return write_cohort(tmp_path_factory.mktemp("cohort"), *create_small_cohort())


@pytest.fixture
def search(tmp_path, files):
    """A quick search on the small cohort, without Ray; any option can be overridden."""
    return partial(run_search, **QUICK, data=files[0], samples=files[1], results=tmp_path / "runs")


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, files):
    """A finished search with a batch, for tests that only read it."""
    options = QUICK | {"trials": 12, "batch": "lab", "results": tmp_path_factory.mktemp("runs")}
    return run_search(**options, data=files[0], samples=files[1], name="finished")


@pytest.fixture
def cli(capsys):
    """Runs `tune-tae` in this process, and returns its status, output and errors."""

    def run_command(*arguments):
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as system_exit:
            status = system_exit.code
        return status, *capsys.readouterr()

    return run_command
