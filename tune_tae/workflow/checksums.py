"""Checksums of a run's inputs, and a fingerprint of its fitted preprocessing.

Checksums are of content, so saving a file in another format or order changes none. Stored runs
depend on their exact values.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from tune_tae.core.dataset import Dataset
from tune_tae.evaluation.targets import ClassificationTarget
from tune_tae.training.training_data import TrainingData
from tune_tae.workflow.assignment import SampleAssignment

_FINGERPRINT_LENGTH = 8


def compute_matrix_checksum(dataset: Dataset, row_digests: list[bytes]) -> str:
    """Return the checksum of the values, feature names and sample ids of a sorted dataset."""
    return _compute_checksum(row_digests, dataset.feature_names, dataset.sample_ids)


def get_used_columns(assignment: SampleAssignment, batch_column: str | None) -> dict[str, str]:
    """Return the sheet columns that affect the trials, by the key of their checksum."""
    columns = {"batch": batch_column, "grouping": next(iter(assignment.group_names), None)}
    columns |= {f"grouping {name}": name for name in assignment.group_names[1:]}
    for index, target in enumerate(assignment.targets):
        is_label = index == 0 and isinstance(target, ClassificationTarget)
        columns |= {"label" if is_label else f"target {name}": name for name in target.columns}
    return {key: name for key, name in columns.items() if name}


def compute_split_checksums(
    obs: pd.DataFrame, assignment: SampleAssignment, batch_column: str | None
) -> dict[str, str]:
    """Return the checksums of the used sheet columns and of the split, sorted by partition."""
    sorted_obs, split = obs.sort_index(), assignment.split
    checksums = {
        key: _compute_checksum(sorted_obs[name].fillna(""))
        for key, name in get_used_columns(assignment, batch_column).items()
        if name in obs
    }
    fold_ids = [split.fold_ids.tolist()] * split.is_cross_validation
    return checksums | {"split": _compute_checksum(obs.index, split.partitions.tolist(), *fold_ids)}


def compute_fingerprint(data: TrainingData) -> list[float]:
    """Return fixed linear combinations of the network's training inputs, each of magnitude near 1.

    Unlike a checksum, they can be compared despite the rounding of another CPU.
    """
    inputs = data.fitted.training.rows.inputs
    frequencies = np.arange(1, _FINGERPRINT_LENGTH + 1)[:, None]
    left, right = (
        (np.sin(frequencies * np.arange(1, length + 1) ** 2.0) / np.sqrt(length)).astype(np.float32)
        for length in inputs.shape
    )
    return np.sum(left @ inputs * right, axis=1, dtype=float).round(6).tolist()


def _compute_checksum(*parts: Iterable[object]) -> str:
    return hashlib.sha256(repr([list(part) for part in parts]).encode()).hexdigest()
