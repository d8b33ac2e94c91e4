import pytest

from tests.inference.cohorts import SEARCH_OPTIONS, simulate_cohort
from tune_tae import run_search


@pytest.fixture(scope="session")
def cohort_run(tmp_path_factory):
    """A run with a class, a continuous and a survival target."""
    matrix, sheet = simulate_cohort()
    targets = {"label": "status", "target": ["age"], "survival": ["days,death"]}
    results = tmp_path_factory.mktemp("inference")
    return run_search(data=matrix, samples=sheet, results=results, **targets, **SEARCH_OPTIONS)


@pytest.fixture(scope="session")
def batch_run(tmp_path_factory):
    """A run that corrects for `lab`."""
    matrix, sheet = simulate_cohort()
    shifted = matrix.add((sheet["lab"] == "A+") * 0.3, axis="index")
    results = tmp_path_factory.mktemp("inference")
    return run_search(data=shifted, samples=sheet, results=results, batch="lab", **SEARCH_OPTIONS)


@pytest.fixture(scope="session")
def new_files(tmp_path_factory):
    """The matrix and the sheet of an independent cohort."""
    directory = tmp_path_factory.mktemp("new_cohort")
    for name, table in zip(["matrix.tsv", "samples.tsv"], simulate_cohort(60, 2), strict=True):
        table.to_csv(directory / name, sep="\t")
    return directory / "matrix.tsv", directory / "samples.tsv"
