"""The samples of two groups, divided into those that fit a vector and those that evaluate it."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from analysis.latent_samples import LatentSamples
from tune_tae.core.errors import UserError, format_names
from tune_tae.io import match_labels
from tune_tae.model_selection import NO_FOLD, TEST, TRAIN, HoldoutSplitter

_SELECTION_BIAS = "the search selected the model on these samples with this label"


@dataclass
class Contrast:
    """The samples of groups A and B.

    Attributes
    ----------
    column : str
    names : tuple of str
        Names of A and B.
    sample_ids : Index of shape (n_samples,)
    latent : ndarray of shape (n_samples, latent_dim)
    is_a, groups : ndarray of shape (n_samples,)
        Membership of A, and subject codes.
    is_training, is_evaluated : ndarray of bool of shape (n_samples,)
        The samples that fit the vector, and those on which its separation is reported.
    is_seen : ndarray of bool of shape (n_samples,)
        Whether the model may have been trained on the sample.
    fold_ids : ndarray of shape (n_samples,)
        Fold of each training sample that is evaluated out of fold; otherwise `NO_FOLD`.
    evaluation_set, bias : str
        Name of the evaluated samples, and the reason why results on them are optimistic, if any.
    supervised_dims : int
        Number of trailing latent dimensions that were fitted to targets.
    notes : list of str
    """

    column: str
    names: tuple[str, str]
    sample_ids: pd.Index
    latent: np.ndarray
    is_a: np.ndarray
    groups: np.ndarray
    is_training: np.ndarray
    is_evaluated: np.ndarray
    is_seen: np.ndarray
    fold_ids: np.ndarray
    evaluation_set: str
    bias: str = ""
    supervised_dims: int = 0
    notes: list[str] = field(default_factory=list)

    def select_samples(self, mask: np.ndarray) -> "Contrast":
        """Return a copy with the samples where `mask` is true."""
        arrays = {
            name: value[mask]
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray | pd.Index)
        }
        return replace(self, **arrays)


def create_contrast(
    samples: LatentSamples,
    column: pd.Series,
    between: tuple[str, str],
    *,
    is_target: bool = False,
    supervised_dims: int = 0,
) -> Contrast:
    """Select two groups of `column`, and the samples that evaluate the vector between them.

    Parameters
    ----------
    samples : LatentSamples
        New samples, which have no split, are split by subject with 20% held out.
    column : Series of length n_samples
    between : tuple of str
        Two values of `column`.
    is_target : bool
        Whether the search selected the model on `column`. Only test samples then evaluate the
        vector, if both groups have some.
    supervised_dims : int
        Number of trailing latent dimensions that were fitted to targets.

    Raises
    ------
    UserError
        If a group is unknown, repeated or without training samples.
    """
    name_a, name_b = (_match_group_name(column, str(name)) for name in between)
    if name_a == name_b:
        raise UserError(f"--between must specify two different groups, got {name_a!r} twice")
    index = np.flatnonzero(column.isin([name_a, name_b]))
    is_a, groups = (column == name_a).to_numpy()[index], samples.groups[index]
    if samples.split is None:
        partitions = HoldoutSplitter(0).split_samples(is_a, groups, 0).partitions
        fold_ids = np.full(len(index), NO_FOLD)
    else:
        partitions, fold_ids = samples.split.partitions[index], samples.split.fold_ids[index]
    is_training = partitions == TRAIN
    for name, is_member in ((name_a, is_a), (name_b, ~is_a)):
        if not np.any(is_member & is_training):
            raise UserError(
                f"--between: none of the {is_member.sum()} samples with {column.name} {name!r} is "
                "a training sample; choose a larger group, or pass --data to create a new split"
            )
    # Cross-fitting needs both groups in the training samples of every fold.
    if any(len(np.unique(fold_ids[is_training & side])) < 2 for side in (is_a, ~is_a)):
        fold_ids = np.full(len(index), NO_FOLD)
    fold_ids = np.where(is_training, fold_ids, NO_FOLD)

    is_out_of_fold = fold_ids != NO_FOLD
    held_out = "out-of-fold samples" if is_out_of_fold.any() else "held-out samples"
    options = [
        (partitions == TEST, "test samples", ""),
        (~is_training | is_out_of_fold, held_out, _SELECTION_BIAS),
    ]
    if not is_target or samples.split is None:
        options = [(~is_training | is_out_of_fold, held_out, "")]
    options.append((is_training, "training samples", "one group has no held-out sample"))
    is_evaluated, evaluation_set, bias = next(
        option for option in options if len(np.unique(is_a[option[0]])) == 2
    )
    return Contrast(
        column=str(column.name),
        names=(name_a, name_b),
        sample_ids=samples.obs.index[index],
        latent=samples.latent[index],
        is_a=is_a,
        groups=groups,
        is_training=is_training,
        is_evaluated=is_evaluated,
        is_seen=samples.is_seen[index],
        fold_ids=fold_ids,
        evaluation_set=evaluation_set,
        bias=bias,
        supervised_dims=supervised_dims,
        notes=list(samples.notes),
    )


def _match_group_name(column: pd.Series, name: str) -> str:
    known_names = sorted(column.dropna().unique())
    index = match_labels([name], known_names)[0]
    if index < 0:
        raise UserError(
            f"--between: column {column.name!r} has no group {name!r}; choose from "
            f"{format_names(known_names, 40)}"
        )
    return known_names[index]
