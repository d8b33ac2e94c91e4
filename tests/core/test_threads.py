import threading
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from tune_tae.core import threads
from tune_tae.core.threads import configure_threads, map_in_threads


@pytest.fixture(autouse=True)
def four_cpus(monkeypatch):
    monkeypatch.setattr(threads, "count_available_cpus", lambda: 4)


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_small_matrix_runs_tasks_concurrently_with_one_blas_thread():
    barrier = threading.Barrier(3)

    def square_after_barrier(number):
        barrier.wait(timeout=30)
        return number**2

    with threadpool_limits(2, "blas"):
        with configure_threads(1000, None):
            assert map_in_threads(square_after_barrier, range(3)) == [0, 1, 4]
            assert get_blas_thread_counts() == {1}
        assert get_blas_thread_counts() == {2}


@pytest.mark.parametrize(("cell_count", "cpu_limit"), [(10**8, None), (1000, 1)])
def test_large_matrix_or_one_cpu_runs_tasks_in_the_calling_thread(cell_count, cpu_limit):
    with configure_threads(cell_count, cpu_limit):
        task_threads = map_in_threads(lambda _: threading.current_thread(), range(3))
    assert set(task_threads) == {threading.current_thread()}


def test_concurrency_does_not_change_a_supervised_search(search):
    options = {"folds": 3, "test_fraction": 0, "supervised": True, "trials": 1, "epochs": 10}
    sequential, concurrent = (search(**options, cpus=count, name=f"n{count}") for count in (1, 4))
    for name in ("latent.tsv", "target_results.csv", "map.tsv"):
        expected, actual = (result.run.path / name for result in (sequential, concurrent))
        assert actual.read_text() == expected.read_text()
    factor_models = sequential.model.factor_model, concurrent.model.factor_model
    assert np.array_equal(*(model.error_thresholds for model in factor_models))


def test_interrupt_waits_for_the_running_tasks():
    barrier, finished_numbers = threading.Barrier(2), []

    def interrupt_or_finish(number):
        barrier.wait(timeout=30)
        if number == 0:
            raise KeyboardInterrupt
        time.sleep(0.1)
        finished_numbers.append(number)

    with configure_threads(1000, None), pytest.raises(KeyboardInterrupt):
        map_in_threads(interrupt_or_finish, range(2))
    assert finished_numbers == [1]
