import subprocess
import sys

import pytest
import torch
from tensorboard import context
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins import base_plugin
from tensorboard.plugins.hparams import backend_context

from tests.support import SMALL
from tune_tae import UserError, open_run
from tune_tae.training.trial_runner import TrialRunner
from tune_tae.tuning.executors.worker import classify_failure


@pytest.mark.parametrize(
    ("error", "is_retryable", "is_device_lost"),
    [
        (FloatingPointError("the loss is non-finite: nan in epoch 1"), False, False),
        (RuntimeError("mat1 and mat2 shapes cannot be multiplied"), False, False),
        (RuntimeError("Expected all tensors on one device, but found cuda:0"), False, False),
        (MemoryError(), True, False),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried"), True, False),
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB"), True, False),
        (RuntimeError("CUDA error: out of memory"), True, True),
        (RuntimeError("CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"), True, True),
        (RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable"), True, True),
        (RuntimeError("CUDA error: uncorrectable ECC error encountered"), True, True),
        (RuntimeError("CUDA driver initialization failed"), True, True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR"), True, True),
        (torch.AcceleratorError("unspecified launch failure"), True, True),
        (RuntimeError("CUDA error: device-side assert triggered"), False, True),
    ],
)
def test_failure_is_attributed_to_machine_or_configuration(error, is_retryable, is_device_lost):
    failure = classify_failure(error)
    assert (failure.is_retryable, failure.is_device_lost) == (is_retryable, is_device_lost)


def test_failed_trial_is_recorded_and_the_search_continues(search):
    grid = SMALL | {"learning_rate": [1e30, 3e-3], "metric": "cosine"}
    table = search(space="mse", set=grid, trials=None, confirm=0).table
    assert table["status"].tolist() == ["finished", "failed"]
    assert "the loss is non-finite" in table["error"].iloc[1]


def test_search_fails_with_the_first_error_if_all_trials_fail(search):
    with pytest.raises(UserError, match=r"all 1 trials failed.*the loss is non-finite"):
        search(set=SMALL | {"learning_rate": 1e30}, trials=1)


def test_cuda_error_stops_the_process_and_resume_retries_the_trial(search, monkeypatch, tmp_path):
    def raise_cuda_error(runner):
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered")

    with monkeypatch.context() as patch:
        patch.setattr(TrialRunner, "run_step", raise_cuda_error)
        with pytest.raises(UserError, match=r"GPU failed in trial 0.*--resume"):
            search(name="run", trials=2, confirm=0)
    assert open_run(tmp_path / "runs/run").table["status"].tolist() == ["failed"]
    assert "failed" not in set(search(name="run", trials=2, resume=True).table["status"])


def test_invalid_executor_variable_raises_user_error(search, monkeypatch):
    monkeypatch.setenv("TUNE_TAE_EXECUTOR", "dask")
    with pytest.raises(UserError, match=r"TUNE_TAE_EXECUTOR must be .* got 'dask'"):
        search()


def test_in_process_search_does_not_import_ray(files, tmp_path):
    options = {"data": str(files[0]), "results": str(tmp_path), "trials": 1, "epochs": 1}
    script = (
        f"import sys, tune_tae; tune_tae.run_search(**{options}, confirm=0, executor='in-process');"
        "sys.exit('ray' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_tensorboard_has_curves_and_hyperparameters(finished_run):
    assert set(finished_run.table["status"]) == {"finished", "pruned"}
    trial, directory = finished_run.run.load_trials()[0], finished_run.run.tensorboard_directory
    curve = EventAccumulator(str(directory / trial.name)).Reload().Scalars("score")
    assert [point.step for point in curve] == [report["epoch"] for report in trial.history]
    assert [point.value for point in curve] == pytest.approx([r["score"] for r in trial.history])
    events = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(str(directory))
    provider = data_provider.MultiplexerDataProvider(events.Reload(), str(directory))
    backend = backend_context.Context(base_plugin.TBContext(data_provider=provider))
    request = context.RequestContext()
    experiment = backend.experiment_from_metadata(
        request,
        "",
        True,
        backend.hparams_metadata(request, ""),
        backend.hparams_from_data_provider(request, "", None),
    )
    assert {info.name for info in experiment.hparam_infos} >= trial.hyperparameters.keys()
    assert {info.name.tag for info in experiment.metric_infos} >= {"score", "neighbor_recall"}
