"""The assignment of samples to partitions and folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tune_tae.core.errors import UserError

PARTITIONS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)
UNASSIGNED = -1
"""Partition code of a sample that a predefined split does not name."""
NO_FOLD = -1
"""Fold id of a sample that no fold validates on."""

_MIN_TRAIN_SAMPLES = 4


@dataclass(frozen=True, eq=False)
class Fold:
    """Ascending sample indices of one training set and its validation set."""

    train_index: np.ndarray
    validation_index: np.ndarray


@dataclass(frozen=True, eq=False)
class Split:
    """The folds that select a model, and the test samples that none of them contains.

    A holdout split has one fold. Under cross-validation, every sample outside the test set is in
    the ``train`` partition and in the validation set of exactly one fold.
    """

    folds: list[Fold]
    test_index: np.ndarray

    @classmethod
    def from_partitions(cls, partitions: np.ndarray, fold_ids: np.ndarray | None = None) -> "Split":
        """Build a split from per-sample codes.

        Parameters
        ----------
        partitions : ndarray of shape (n_samples,)
            `TRAIN`, `VALIDATION` or `TEST`.
        fold_ids : ndarray of shape (n_samples,), optional
            Zero-based fold that validates on each sample, or `NO_FOLD`. Without two folds, the
            result is a holdout split.
        """
        is_test = partitions == TEST
        if fold_ids is None or fold_ids.max() < 1:
            validation_masks = [partitions == VALIDATION]
        else:
            validation_masks = [fold_ids == fold_id for fold_id in range(fold_ids.max() + 1)]
        folds = [
            Fold(np.flatnonzero(~mask & ~is_test), np.flatnonzero(mask))
            for mask in validation_masks
        ]
        return cls(folds, np.flatnonzero(is_test))

    @property
    def is_cross_validation(self) -> bool:
        """Whether the split has more than one fold."""
        return len(self.folds) > 1

    @property
    def sample_count(self) -> int:
        """Number of samples in all partitions."""
        fold = self.folds[0]
        return len(fold.train_index) + len(fold.validation_index) + len(self.test_index)

    @property
    def partitions(self) -> np.ndarray:
        """Partition code of each sample, of shape (n_samples,)."""
        partitions = np.full(self.sample_count, TRAIN)
        partitions[self.test_index] = TEST
        if not self.is_cross_validation:
            partitions[self.folds[0].validation_index] = VALIDATION
        return partitions

    @property
    def fold_ids(self) -> np.ndarray:
        """Zero-based fold that validates on each sample, or `NO_FOLD`, of shape (n_samples,)."""
        fold_ids = np.full(self.sample_count, NO_FOLD)
        for fold_id, fold in enumerate(self.folds):
            fold_ids[fold.validation_index] = fold_id
        return fold_ids

    def format_partition_sizes(self) -> str:
        """Return the partition sizes, such as ``60 train, 20 validation, 20 test``."""
        sizes = np.bincount(self.partitions, minlength=len(PARTITIONS))
        if self.is_cross_validation:
            return f"{sizes[TRAIN]:,} train in {len(self.folds)} folds, {sizes[TEST]:,} test"
        return ", ".join(f"{size:,} {name}" for name, size in zip(PARTITIONS, sizes, strict=True))


def validate_split(
    split: Split,
    class_codes: np.ndarray | None = None,
    class_names: Sequence[str] = (),
    *,
    label: str | None = None,
    requires_test: bool = False,
    grouping: str | None = None,
) -> None:
    """Check that a model can be trained and evaluated on every fold.

    Parameters
    ----------
    split : Split
        The split to check.
    class_codes : ndarray of shape (n_samples,), optional
        Index into `class_names` for each sample, negative where the label is missing.
    class_names : sequence of str
        Classes that every training set needs, as does the validation set of a holdout split.
    label : str, optional
        Name of the class column, for messages.
    requires_test : bool
        Whether the test set needs samples of every class.
    grouping : str, optional
        Names of the columns that group the samples, for messages.

    Raises
    ------
    UserError
        If a set is too small or is missing a class.
    """
    required_sets = [("training", fold.train_index) for fold in split.folds]
    too_small = any(len(index) < _MIN_TRAIN_SAMPLES for _, index in required_sets)
    if not split.is_cross_validation:
        required_sets.append(("validation", split.folds[0].validation_index))
    if requires_test:
        required_sets.append(("test", split.test_index))
    grouped_by = f" grouped by {grouping}" if grouping else ""
    ungroup = "; if those groups are not subjects, pass --group none" if grouping else ""
    if too_small or any(len(index) == 0 for _, index in required_sets):
        raise UserError(
            f"too few samples: {split.sample_count:,} samples{grouped_by} split into "
            f"{split.format_partition_sizes()}, expected at least {_MIN_TRAIN_SAMPLES} "
            "training samples and 1 sample in each other partition; add samples or pass "
            f"--test-fraction 0{ungroup}"
        )
    if class_codes is None:
        return
    for set_name, index in required_sets:
        for code in np.setdiff1d(np.arange(len(class_names)), class_codes[index]):
            raise UserError(
                f"class {class_names[code]!r} of {label!r} ({np.sum(class_codes == code):,} "
                f"sample(s){grouped_by}) is too small to split: it is missing from a {set_name} "
                "set; merge it with another class or set its labels to missing in the sample "
                f"sheet{ungroup}"
            )
    if len(split.test_index) and np.all(class_codes[split.test_index] < 0):
        raise UserError(
            f"no test sample has a value in {label!r}, expected at least one; pass a different "
            "--split"
        )
