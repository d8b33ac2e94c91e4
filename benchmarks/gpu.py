"""A training step on the GPU beside one on a CPU core, and a default search on each device.

The data is simulated. Use the step times to calibrate the estimates of ``--device auto``.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
import torch

from benchmarks import harness
from benchmarks.simulated_files import simulate_betas
from tune_tae.core.trial_config import TrialConfig
from tune_tae.io.datasets.simulated import simulate_dataset
from tune_tae.preprocessing.training_set import TrainingSet, fit_projection
from tune_tae.training.torch_settings import limit_threads
from tune_tae.training.trainer import Trainer

SAMPLE_COUNT = 960
FIRST_TRIAL_OF_FULL = {
    "metric": "euclidean",
    "widths": "512",
    "pca_skip": True,
    "epsilon": 0.05,
    "over_relaxation": True,
}


def train_one_epoch(trainer: Trainer) -> None:
    trainer.train_until_epoch(trainer.epoch + 1)


def measure_step(config: TrialConfig, training_sets: list[TrainingSet]) -> dict[str, float]:
    """Return the milliseconds of a step on each device, and of a GPU trial's first epoch."""
    create_trainer = partial(Trainer, config, training_sets, seeds=range(len(training_sets)))
    start = time.perf_counter()
    train_one_epoch(gpu_trainer := create_trainer(device="cuda"))
    setup_ms = 1e3 * (time.perf_counter() - start)
    trainers = {"cpu": create_trainer(device="cpu"), "cuda": gpu_trainer}
    jobs = {device: partial(train_one_epoch, trainer) for device, trainer in trainers.items()}
    seconds, step_count = (
        harness.measure_best_seconds(jobs, 2),
        -(-SAMPLE_COUNT // config.batch_size),
    )
    step_ms = {f"{device} step": 1e3 * value / step_count for device, value in seconds.items()}
    return step_ms | {"cuda setup and first epoch": setup_ms}


def main() -> None:
    parser = harness.create_parser(__doc__)
    parser.add_argument("--skip-search", action="store_true", help="measure the steps only")
    arguments = parser.parse_args()
    print(f"{torch.cuda.get_device_name()} and {harness.get_cpu_name()}; simulated data; in ms")
    project = partial(fit_projection, largest_latent_dim=100, non_negative=True)
    expression, betas = (
        np.log1p(simulate_dataset(SAMPLE_COUNT).X),
        simulate_betas(SAMPLE_COUNT, 100_000)[0],
    )
    components, genes = (project(expression, components=count).training for count in (128, 0))
    cases = {
        "COAST, 1024-256 (includes CUDA's start)": ({}, [components]),
        "COAST, 512": (FIRST_TRIAL_OF_FULL, [components]),
        "COAST, 512, five folds": (FIRST_TRIAL_OF_FULL, [components] * 5),
        "MSE, 1024-256": ({"loss": "mse"}, [components]),
        "persistence, 512": (FIRST_TRIAL_OF_FULL | {"loss": "persistence"}, [components]),
        f"COAST, 1024-256, on {expression.shape[1]:,} genes": ({}, [genes]),
        "VAE on 100,000 CpGs": (
            {"model": "vae"},
            [project(betas, components=0, skip_projection=True).training],
        ),
    }
    with limit_threads(1):
        rows = {
            name: measure_step(TrialConfig.parse_values(values), sets)
            for name, (values, sets) in cases.items()
        }
    harness.print_table(pd.DataFrame(rows).T, 2)
    if not arguments.skip_search:
        for device in ("cpu", "cuda", "auto"):
            run = harness.get_results_directory(arguments) / device
            measurement = harness.measure_command(
                harness.build_search_command(run, "--device", device)
            )
            print(f"default search with --device {device}: {measurement.seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
