"""Groups of samples that must stay in one partition: a subject's samples, and duplicate rows."""

import hashlib

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def compute_row_digests(X: np.ndarray) -> list[bytes]:
    """Return the SHA-256 digest of each row of the C-contiguous matrix `X`."""
    return [hashlib.sha256(row).digest() for row in X]


def merge_groups(*keys: pd.Series) -> np.ndarray:
    """Link the samples that share a value of any key.

    Parameters
    ----------
    *keys : Series of length n_samples
        At least one. A missing value links nothing.

    Returns
    -------
    ndarray of shape (n_samples,)
        Group codes, numbered in order of first appearance.
    """
    sample_count = len(keys[0])
    adjacency = sparse.csr_array((sample_count, sample_count))
    for key in keys:
        codes, _ = pd.factorize(key)
        index = np.flatnonzero(codes >= 0)
        _, first_index = np.unique(codes[index], return_index=True)
        edges = index, index[first_index][codes[index]]
        adjacency += sparse.csr_array((np.ones(len(index)), edges), shape=adjacency.shape)
    return connected_components(adjacency, directed=False)[1]
