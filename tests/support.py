"""Small simulated cohorts, and waiting for a subprocess."""

import time

import numpy as np
import pandas as pd

from tune_tae.io.datasets.simulated import simulate_dataset
from tune_tae.preprocessing.training_set import fit_projection

SMALL = {"latent_dim": 4, "widths": "32", "learning_rate": 3e-3}


def create_small_cohort(sample_count=150, gene_count=300, seed=0):
    """A TPM matrix and its sheet, with `kind` planted in the first ten genes."""
    cohort = simulate_dataset(sample_count, gene_count, seed)
    kind = np.random.default_rng(seed).permutation(sample_count) % 2
    cohort.X[:, :5] *= np.where(kind, 30, 1)[:, None]
    cohort.X[:, 5:10] *= np.where(kind, 1, 30)[:, None]
    matrix = pd.DataFrame(cohort.X, cohort.sample_ids.rename("sample"), cohort.feature_names)
    lab = [f"lab{number % 3}" for number in pd.factorize(cohort.obs["patient"])[0]]
    sheet = cohort.obs.assign(kind=np.where(kind, "up", "down"), lab=lab)
    return matrix, sheet.rename_axis("sample")


def write_cohort(directory, matrix, sheet):
    paths = directory / "matrix.tsv", directory / "samples.tsv"
    matrix.T.rename_axis("gene").to_csv(paths[0], sep="\t")
    sheet.to_csv(paths[1], sep="\t")
    return paths


def fit_small_projection(features, **options):
    defaults = {"components": 16, "largest_latent_dim": 8, "non_negative": False}
    return fit_projection(features, **defaults | options)


def simulate_log_features(sample_count=80, gene_count=120, seed=0):
    return np.log1p(simulate_dataset(sample_count, gene_count, seed).X)


def wait_until(condition, process, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert process.poll() is None, "the process exited before the condition was met"
        assert time.monotonic() < deadline
        time.sleep(0.01)
