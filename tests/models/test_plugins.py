import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tune_tae import LossSpec, UserError, load_model, register_loss
from tune_tae.core.metrics import METRICS
from tune_tae.core.specs import LOSSES, MODELS
from tune_tae.core.trial_config import TrialConfig


@pytest.fixture
def plugins(monkeypatch):
    for registry in (MODELS, LOSSES, METRICS):
        monkeypatch.setattr(registry, "_entries", dict(registry))
    runpy.run_path(str(Path(__file__).with_name("plugin_example.py")))


def test_plugin_loss_is_searched_with_its_own_hyperparameter(plugins, search):
    overrides = {"loss": "power", "exponent": [1, 2], "latent_dim": 4, "widths": "16"}
    result = search(
        space="mse",
        set=overrides | {"metric": "euclidean"},
        trials=2,
        confirm=0,
        epochs=10,
        folds=2,
    )
    table = result.table.sort_values("exponent")
    assert list(table["exponent"]) == [1, 2]
    assert table["topology_loss"].iloc[0] > table["topology_loss"].iloc[1] > 0
    assert "the plug-in loss power" in result.run.report_path.read_text(encoding="utf-8")


def test_plugin_model_is_searched_saved_and_needs_its_module(plugins, search, files, tmp_path):
    space = tmp_path / "denoising.toml"
    space.write_text(
        'model = "denoising"\nlatent_dim = 4\nlearning_rate = 0.02\n'
        "noise_scale = { low = 0.01, high = 0.5 }"
    )
    result = search(
        space=str(space), set={}, trials=2, confirm=0, epochs=None, objective="denoising_loss"
    )
    assert result.table["denoising_loss"].is_monotonic_increasing
    assert result.table["noise_scale"].nunique() == 2
    assert result.table["reconstruction_r2"].min() > 0.1
    assert np.isfinite(load_model(result.run.path).embed(files[0]).table["z4"]).all()
    del MODELS._entries["denoising"]
    with pytest.raises(UserError, match="got 'denoising'; if it is a plug-in, import its module"):
        load_model(result.run.path).embed(files[0])


def test_plugin_hyperparameter_is_validated(plugins):
    with pytest.raises(UserError, match=r"exponent must be a number >= 1, got 0\.5"):
        TrialConfig.parse_values({"loss": "power", "exponent": 0.5})


@pytest.mark.parametrize(
    ("name", "message"), [("coast", "is reserved for a built-in"), ("My Loss", "lower-case")]
)
def test_invalid_plugin_name_raises_user_error(name, message):
    with pytest.raises(UserError, match=message):
        register_loss(type("Spec", (LossSpec,), {"name": name, "build_loss": None}))


def test_specs_do_not_import_torch():
    code = (
        "import sys; from tune_tae.core.space_parsing import load_space;"
        "space = load_space('full');"
        "space.estimate_memory(128); space.get_metric_names(); assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
