"""Stratified splitters that never divide a group."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError
from tune_tae.model_selection.split import NO_FOLD, TEST, TRAIN, UNASSIGNED, VALIDATION, Split

_VALIDATION_FRACTION = 0.2


class Splitter(Protocol):
    """A strategy that assigns samples to folds and to the test set."""

    def split_samples(self, strata: np.ndarray, groups: np.ndarray, seed: int) -> Split:
        """Split the samples.

        Parameters
        ----------
        strata : ndarray of shape (n_samples,)
            Codes whose proportions every set should preserve.
        groups : ndarray of shape (n_samples,)
            Samples with equal codes stay in one partition and fold.
        seed : int
            Seed of the random order of the groups.
        """
        ...


@dataclass(frozen=True)
class HoldoutSplitter:
    """One fold that validates on 20% of the samples, and a test set of `test_fraction`."""

    test_fraction: float = 0.2

    def split_samples(self, strata: np.ndarray, groups: np.ndarray, seed: int) -> Split:
        """Split the samples; see `Splitter.split_samples`."""
        fractions = [1 - _VALIDATION_FRACTION - self.test_fraction, _VALIDATION_FRACTION]
        if self.test_fraction:
            fractions.append(self.test_fraction)
        return Split.from_partitions(_assign_groups(strata, groups, np.array(fractions), seed))


@dataclass(frozen=True)
class KFoldSplitter:
    """`fold_count` folds, beside the test set that `HoldoutSplitter` draws."""

    fold_count: int = 5
    test_fraction: float = 0.0

    def split_samples(self, strata: np.ndarray, groups: np.ndarray, seed: int) -> Split:
        """Split the samples; see `Splitter.split_samples`."""
        holdout = HoldoutSplitter(self.test_fraction).split_samples(strata, groups, seed)
        return _create_folds(holdout.partitions, self.fold_count, strata, groups, seed)


@dataclass(frozen=True, eq=False)
class PredefinedSplitter:
    """The user's partitions, completed where they are `UNASSIGNED`.

    An unassigned sample joins the partition of its group, or else the training set. With one fold,
    validation samples are drawn from the training set if none are named. With more, the folds
    divide all samples outside the test set.
    """

    partitions: np.ndarray
    fold_count: int = 1

    def split_samples(self, strata: np.ndarray, groups: np.ndarray, seed: int) -> Split:
        """Split the samples; see `Splitter.split_samples`."""
        group_partitions = pd.Series(self.partitions).groupby(groups).transform("max").to_numpy()
        partitions = np.where(
            self.partitions == UNASSIGNED, np.maximum(group_partitions, TRAIN), self.partitions
        )
        if self.fold_count > 1:
            return _create_folds(partitions, self.fold_count, strata, groups, seed)
        is_train = partitions == TRAIN
        if is_train.any() and not np.any(partitions == VALIDATION):
            holdout = HoldoutSplitter(0).split_samples(strata[is_train], groups[is_train], seed)
            partitions[is_train] = holdout.partitions
        return Split.from_partitions(partitions)


def _create_folds(
    partitions: np.ndarray, fold_count: int, strata: np.ndarray, groups: np.ndarray, seed: int
) -> Split:
    index = np.flatnonzero(partitions != TEST)
    group_count = len(np.unique(groups[index]))
    if not 2 <= fold_count <= group_count:
        raise UserError(
            "--folds must be between 2 and the number of subjects outside the test set "
            f"({group_count:,}), got {fold_count}; set --folds within this range, or pass --group "
            "none if the groups are not subjects"
        )
    fold_ids = np.full(len(partitions), NO_FOLD)
    fold_ids[index] = _assign_groups(
        strata[index], groups[index], np.ones(fold_count), seed, break_ties_by_size=True
    )
    return Split.from_partitions(partitions, fold_ids)


def _assign_groups(
    strata: np.ndarray,
    groups: np.ndarray,
    fractions: np.ndarray,
    seed: int,
    *,
    break_ties_by_size: bool = False,
) -> np.ndarray:
    """Return the index into `fractions` of each sample's set.

    Groups are assigned greedily, those with the rarest stratum first, to the set that has the least
    of that stratum for its fraction. Groups with over 10% of the samples precede all others, so
    that the largest goes to the first set. Stored runs depend on this exact order.
    """
    _, strata, stratum_sizes = np.unique(strata, return_inverse=True, return_counts=True)
    _, groups = np.unique(groups, return_inverse=True)
    group_counts = np.zeros((groups.max() + 1, len(stratum_sizes)), dtype=np.int32)
    np.add.at(group_counts, (groups, strata), 1)
    rarest_strata = np.where(group_counts > 0, stratum_sizes, len(strata) + 1).argmin(axis=1)
    group_sizes = group_counts.sum(axis=1)
    priorities = np.where(10 * group_sizes > len(strata), group_sizes, 0)
    order = np.random.default_rng(seed).permutation(len(group_counts))
    order = order[np.lexsort((stratum_sizes[rarest_strata[order]], -priorities[order]))]

    set_counts = np.zeros((len(fractions), len(stratum_sizes)))
    assignments = np.empty(len(group_counts), dtype=int)
    for group in order:
        loads = set_counts[:, rarest_strata[group]] / fractions
        if break_ties_by_size:
            loads += set_counts.sum(axis=1) / (len(strata) + 1)
        assignments[group] = loads.argmin()
        set_counts[assignments[group]] += group_counts[group]
    return assignments[groups]
