"""Simulated tables and assertions for the reader tests. Matrices have features in rows."""

import numpy as np
import pandas as pd

from tune_tae.core.layout_hints import LayoutHints
from tune_tae.io import read_dataset

GENES = ["TP53", "HLA-A", "SEPT2", "MARCH5", "ESR1"]
SAMPLES = ["1-a", "2-b", "P 3", "P-4"]
TISSUES = ["tumor", "normal", "tumor", "normal"]


def create_matrix():
    values = np.random.default_rng(0).lognormal(4, 2, (len(GENES), len(SAMPLES))).round(2)
    return pd.DataFrame(values, pd.Index(GENES, name="gene"), SAMPLES)


def create_sample_sheet():
    return pd.DataFrame({"sample": SAMPLES, "tissue": TISSUES, "site": ["05", "A7", "05", "10"]})


def simulate_counts(sample_count=12, feature_count=60, seed=0):
    """Return overdispersed counts whose library sizes differ up to tenfold."""
    rng = np.random.default_rng(seed)
    means = rng.lognormal(5, 1.3, (feature_count, 1)) * 10 ** rng.uniform(0, 1, sample_count)
    counts = rng.poisson(means * rng.lognormal(0, 0.3, means.shape)) + 1
    genes = pd.Index([f"GENE{i:03}" for i in range(feature_count)], name="gene")
    return pd.DataFrame(counts, genes, [f"S{i + 1:02}" for i in range(sample_count)])


def create_labeled_sample_sheet(sample_ids, labels=("control", "treated")):
    cells = [labels[i % len(labels)] for i in range(len(sample_ids))]
    return pd.DataFrame({"sample": list(sample_ids), "condition": cells})


def read_dataset_with_hints(data, samples=None, columns=(), **hints):
    return read_dataset(data, samples, columns=columns, hints=LayoutHints(**hints))


def convert_dataset_to_frame(dataset):
    assert dataset.X.dtype == np.float32
    return pd.DataFrame(dataset.X.T, dataset.feature_names, dataset.obs.index)


def assert_matrix_equal(dataset, expected):
    pd.testing.assert_frame_equal(
        convert_dataset_to_frame(dataset),
        expected.astype(np.float32),
        check_names=False,
        check_exact=True,
    )


def has_note(dataset, *substrings):
    return any(all(text in note for text in substrings) for note in dataset.notes)
