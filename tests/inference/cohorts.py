"""Simulated cohorts that share their gene programs, and small models of the first one."""

from functools import cache

import numpy as np
import pandas as pd

GENES = pd.Index([f"GENE{index:03d}" for index in range(300)])
LATENT_COLUMNS = ["z1", "z2", "z3", "z4"]
SEARCH_OPTIONS = {
    "space": "mse",
    "set": {"latent_dim": 4, "widths": "16", "metric": "euclidean", "pca_skip": True},
    "epochs": 10,
    "confirm": 0,
    "device": "cpu",
    "verbose": False,
}


@cache
def simulate_cohort(sample_count=200, seed=1, program_seed=0):
    """Return log2 expression from six programs, and a sheet of targets that follow them."""
    program_rng, rng = np.random.default_rng(program_seed), np.random.default_rng(seed)
    loadings = program_rng.normal(size=(6, len(GENES))) * np.geomspace(0.6, 0.2, 6)[:, None]
    levels = np.random.default_rng(99).normal(8, 1.5, len(GENES))
    is_positive = np.arange(sample_count) % 2 == 1
    programs = rng.normal(size=(sample_count, 6))
    programs[:, 0] = np.where(is_positive, 1, -1) + 0.3 * programs[:, 0]
    values = levels + programs @ loadings + rng.normal(0, 0.4, (sample_count, len(GENES)))
    ids = pd.Index([f"c{seed}s{index:03d}" for index in range(sample_count)], name="sample")
    sheet = {
        "status": np.where(is_positive, "Positive", "Negative"),
        "age": (60 + 10 * programs[:, 1] + rng.normal(0, 3, sample_count)).round(1),
        "days": np.ceil(1000 * rng.exponential(np.exp(-1.5 * programs[:, 2]))),
        "death": (rng.random(sample_count) < 0.7).astype(int),
        "lab": np.array(["01", "02", "A+"])[np.arange(sample_count) % 3],
    }
    return pd.DataFrame(values.astype(np.float32), ids, GENES), pd.DataFrame(sheet, ids)


def simulate_platform(matrix):
    """Return `matrix` with a random gain and offset for each gene."""
    rng = np.random.default_rng(5)
    gains, offsets = rng.uniform(0.2, 0.6, matrix.shape[1]), rng.normal(0, 0.3, matrix.shape[1])
    return (matrix - matrix.mean()) * gains + offsets
