import math
from functools import partial

import pytest

from tune_tae.core.options import SearchOptions
from tune_tae.tuning.extensions import SearchExtensions
from tune_tae.tuning.progress import SearchCallback
from tune_tae.tuning.trial_queue import TrialQueue
from tune_tae.workflow.start import create_run

collect_ignore = ["plugins"]  # Importing them would change the registries for all tests.


def open_queue(run, confirm=False, **objects):
    return TrialQueue(
        run,
        run.manifest.search_space,
        confirm=confirm,
        prune=run.options.prune,
        callback=SearchCallback(),
        deadline=math.inf,
        extensions=SearchExtensions(**objects),
    )


@pytest.fixture
def create_queue(tmp_path):
    """Create a run without data, and return a function that opens or resumes its queue."""

    def create(name="run", **options):
        defaults = {"results": str(tmp_path), "name": name, "space": "coast", "epochs": 100}
        return partial(open_queue, create_run(SearchOptions(**defaults | options)))

    return create
