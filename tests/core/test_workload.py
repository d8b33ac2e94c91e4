import pytest

from tune_tae.core.trial_config import TrialConfig
from tune_tae.core.workload import estimate_workload
from tune_tae.training.device import resolve_device


def estimate_study_trials(input_shape, epoch_count=100, **options):
    return estimate_workload([TrialConfig.parse_values({})], input_shape, epoch_count, **options)


def test_many_cores_outperform_one_gpu_on_components_but_not_on_genes():
    on_components, on_genes = (
        estimate_study_trials((700, n), trial_count=27) for n in (128, 20_000)
    )
    assert on_components.is_faster_on_gpu(cpu_count=2, gpu_count=1)
    assert not on_components.is_faster_on_gpu(cpu_count=32, gpu_count=1)
    assert on_genes.is_faster_on_gpu(cpu_count=32, gpu_count=1)
    assert not on_genes.is_faster_on_gpu(cpu_count=1, gpu_count=0)


@pytest.mark.parametrize(
    ("requested", "sample_count", "expected"),
    [("auto", 60, "cpu"), ("auto", 12_000, "cuda"), ("cuda", 60, "cuda"), ("cpu", 12_000, "cpu")],
)
def test_auto_selects_the_gpu_only_for_a_large_job(monkeypatch, requested, sample_count, expected):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert resolve_device(requested, estimate_study_trials((sample_count, 128))) == expected
