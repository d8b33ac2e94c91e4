from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import SMALL, create_small_cohort, write_cohort
from tune_tae import run_search


@pytest.fixture(scope="session")
def special_text():
    """Names that a browser, Vega, a spreadsheet or a terminal would interpret."""
    return SimpleNamespace(
        script="</script><script>alert(1)</script><b>x</b>",
        formula="=SUM(1)",
        escape="\x1b[2Jthird",
        column="a.b[0] \"c\" 'd' \\ {e}",
    )


@pytest.fixture(scope="session")
def multi_target_run(tmp_path_factory, special_text):
    """A supervised, cross-validated run with each kind of target and with private columns."""
    matrix, sheet = create_small_cohort(90, 60)
    rng, row_numbers = np.random.default_rng(0), np.arange(len(sheet))
    matrix = matrix.rename(index={matrix.index[0]: special_text.formula})
    classes = sheet["kind"].map({"up": special_text.script, "down": special_text.formula})
    sheet = sheet.set_axis(matrix.index).assign(
        kind=classes.to_numpy(),
        coin=rng.choice(["heads", special_text.escape], len(sheet)),
        time=rng.exponential(100, len(sheet)).round(1),
        event=rng.choice([0, 1, 1], len(sheet)),
        record=[f"MRN{number:05d}" for number in row_numbers],
        physician=[f"Doctor {'ABC'[number % 3]}" for number in row_numbers],
    )
    sheet[special_text.column] = np.log1p(matrix.iloc[:, 20]).round(3)
    directory = tmp_path_factory.mktemp("private directory")
    data, samples = write_cohort(directory, matrix, sheet)
    return run_search(
        data=data,
        samples=samples,
        label="kind",
        target=[special_text.column, "coin"],
        survival=["time,event"],
        supervised=True,
        folds=3,
        test_fraction=0,
        objective="score,neighbor_recall",
        set=SMALL | {"supervised_dims": 1},
        trials=6,
        epochs=10,
        results=directory,
        name="targets",
        device="cpu",
        verbose=False,
    )
