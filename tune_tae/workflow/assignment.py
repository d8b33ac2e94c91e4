"""The targets, groups and split of a new run, from its sample sheet and options."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tune_tae import model_selection
from tune_tae.core.config import SplitConfig, TargetConfig
from tune_tae.core.dataset import Dataset
from tune_tae.core.errors import UserError, format_names
from tune_tae.core.subject_headings import is_subject_header
from tune_tae.evaluation.protocols import EvaluationProtocol
from tune_tae.evaluation.targets import ClassificationTarget, Target, create_targets
from tune_tae.evaluation.targets.base import MISSING_STRATUM
from tune_tae.evaluation.targets.creation import resolve_target_columns
from tune_tae.io import find_column
from tune_tae.model_selection import Split, merge_groups

_MIN_HOLDOUT_SUBJECTS = 150
_DEFAULT_FOLD_COUNT, _DEFAULT_TEST_FRACTION = 5, 0.2


@dataclass(frozen=True)
class SampleAssignment:
    """What a run predicts, and where each sample belongs.

    Attributes
    ----------
    groups : ndarray of shape (n_samples,)
        Samples with equal ids share a partition and a fold, and are resampled together.
    group_names : list of str
        The sheet columns or id patterns that define the groups.
    config : SplitConfig
        With the defaults resolved.
    """

    targets: list[Target]
    groups: np.ndarray
    group_names: list[str]
    split: Split
    config: SplitConfig

    def sort_by_partition(self) -> tuple["SampleAssignment", np.ndarray]:
        """Return the assignment in the order train, validation, test, and that sample order."""
        partitions = self.split.partitions
        order = np.argsort(partitions, kind="stable")
        split = Split.from_partitions(partitions[order], self.split.fold_ids[order])
        return replace(self, groups=self.groups[order], split=split), order

    def tabulate_samples(self, sample_ids: pd.Index) -> pd.DataFrame:
        """Return each sample's ``part``, ``group`` and, under cross-validation, ``fold``."""
        parts = np.array(model_selection.PARTITIONS)[self.split.partitions]
        table = pd.DataFrame({"part": parts, "group": self.groups}, sample_ids)
        if self.split.is_cross_validation:
            fold_numbers = pd.Series(self.split.fold_ids + 1, sample_ids, dtype="Int64")
            table["fold"] = fold_numbers.mask(parts == "test")
        return table


def assign_samples(
    dataset: Dataset,
    row_digests: list[bytes],
    target_config: TargetConfig,
    config: SplitConfig,
    protocol: EvaluationProtocol,
    batch_column: str | None = None,
) -> SampleAssignment:
    """Detect the subjects, create the targets and draw the split; decisions go to `dataset.notes`.

    Parameters
    ----------
    dataset : Dataset
    row_digests : list of bytes of length n_samples
        Identify each sample's values, so that copies stay together.
    target_config : TargetConfig
    config : SplitConfig
    protocol : EvaluationProtocol
    batch_column : str, optional
        Taken for a subject column only if its heading names one.
    """
    obs, notes = dataset.obs, dataset.notes
    label, others, survival = target_config.label, target_config.target, target_config.survival
    resolved = resolve_target_columns(obs, label=label, targets=others, survival=survival)
    excluded = [name for _, columns in resolved for name in columns]
    excluded += [batch_column] if batch_column and not is_subject_header(batch_column) else []
    keys, evidence = _select_group_keys(dataset, config.group, protocol, excluded)
    group_names, copies = list(dict.fromkeys(str(key.name) for key in keys)), pd.Series(row_digests)
    groups = np.arange(len(obs)) if protocol.splits_by_sample else merge_groups(*keys, copies)
    group_notes = [_describe_groups(keys, group_names, copies), *evidence]
    config = _resolve_split_defaults(config, protocol, groups.max() + 1, group_notes)

    has_two_parts = config.folds == 1 and not config.test_fraction
    targets = create_targets(
        obs,
        label=label,
        positive=target_config.positive,
        targets=others,
        survival=survival,
        groups=groups,
        min_group_count=2 if has_two_parts else 3,
        notes=notes,
    )
    if not targets:
        columns = f" The sheet offers {format_names(obs.columns)} as targets." if obs.size else ""
        notes.append(f"Targets: none, so trials are ranked on geometry alone.{columns}")
    notes += group_notes

    strata = _compute_strata(targets, obs)
    if config.split:
        split = _complete_predefined_split(obs, config, strata, groups, protocol, notes)
        model_selection.validate_predefined_split(split, keys, row_digests)
    else:
        split = _create_splitter(config).split_samples(strata, groups, config.split_seed)
    _validate_split(split, targets, obs, config, group_names)
    notes.append(f"Split: {split.format_partition_sizes()}.")
    return SampleAssignment(targets, groups, group_names, split, config)


def _select_group_keys(
    dataset: Dataset, group: str | None, protocol: EvaluationProtocol, excluded: list[str]
) -> tuple[list[pd.Series], list[str]]:
    """--group adds to the detected subjects, so that a stricter split never leaks more."""
    is_disabled = (group or "").lower() == "none"
    if protocol.splits_by_sample and group and not is_disabled:
        raise UserError(
            f"--protocol {protocol.name} requires a sample-level split, but --group is {group!r}; "
            "omit --group"
        )
    if protocol.splits_by_sample or is_disabled:
        return [], []
    requested = [dataset.obs[find_column(dataset.obs, group)]] if group else []
    subjects = model_selection.detect_subjects(dataset.obs, dataset.X, excluded)
    return [*requested, *subjects.keys], subjects.evidence


def _describe_groups(keys: list[pd.Series], group_names: list[str], copies: pd.Series) -> str:
    description = "none"
    if keys:
        group_count = merge_groups(*keys).max() + 1
        description = f"{' and '.join(group_names)} ({group_count:,} groups)"
        if group_count < len(model_selection.PARTITIONS):
            raise UserError(
                f"grouping by {description} yields too few groups to split, expected at least 3 "
                "groups; pass a --group column that defines more groups, or --group none if the "
                "samples are independent"
            )
    if copy_count := copies.duplicated().sum():
        description += f"; {copy_count:,} samples are copies of others"
    return f"Grouping: {description}."


def _resolve_split_defaults(
    config: SplitConfig, protocol: EvaluationProtocol, subject_count: int, notes: list[str]
) -> SplitConfig:
    if protocol.splits_by_sample:
        return replace(config, folds=1, test_fraction=0.0)
    is_small, fold_count = subject_count < _MIN_HOLDOUT_SUBJECTS, config.folds or 1
    if is_small and (config.folds, config.split, config.test_fraction) == (None, None, None):
        fold_count = min(_DEFAULT_FOLD_COUNT, int(subject_count))
        notes.append(
            f"With {subject_count} subjects (under {_MIN_HOLDOUT_SUBJECTS}), the default is "
            "cross-validation without a test set; --folds 1 holds out validation and test sets."
        )
    test_fraction = config.test_fraction
    if test_fraction is None:
        test_fraction = 0.0 if is_small and fold_count > 1 else _DEFAULT_TEST_FRACTION
    return replace(config, folds=fold_count, test_fraction=test_fraction)


def _compute_strata(targets: Sequence[Target], obs: pd.DataFrame) -> np.ndarray:
    """Stratify each sample by the first target that it has."""
    strata = np.full(len(obs), MISSING_STRATUM)
    for target in targets:
        codes = target.get_strata(target.encode_values(obs))
        is_new = (strata == MISSING_STRATUM) & (codes != MISSING_STRATUM)
        strata[is_new] = codes[is_new] + strata.max() + 1
    return strata


def _create_splitter(config: SplitConfig) -> model_selection.Splitter:
    fold_count, test_fraction = config.folds or 1, config.test_fraction or 0.0
    if fold_count > 1:
        return model_selection.KFoldSplitter(fold_count, test_fraction)
    return model_selection.HoldoutSplitter(test_fraction)


def _complete_predefined_split(
    obs: pd.DataFrame,
    config: SplitConfig,
    strata: np.ndarray,
    groups: np.ndarray,
    protocol: EvaluationProtocol,
    notes: list[str],
) -> Split:
    partitions = model_selection.read_predefined_partitions(obs, config.split or "")
    splitter = model_selection.PredefinedSplitter(partitions, config.folds or 1)
    split = splitter.split_samples(strata, groups, config.split_seed)
    if protocol.splits_by_sample and len(split.test_index):
        raise UserError(
            f"--protocol {protocol.name} has no test set, but --split assigns "
            f"{len(split.test_index):,} test samples; use only train and validation"
        )
    if added_count := np.sum(partitions[split.test_index] == model_selection.UNASSIGNED):
        notes.append(f"{added_count:,} more samples follow their group into the test set.")
    return split


def _validate_split(
    split: Split,
    targets: Sequence[Target],
    obs: pd.DataFrame,
    config: SplitConfig,
    group_names: list[str],
) -> None:
    label = targets[0] if targets and isinstance(targets[0], ClassificationTarget) else None
    model_selection.validate_split(
        split,
        label.get_strata(label.encode_values(obs)) if label else None,
        label.classes if label else (),
        label=label.name if label else None,
        requires_test=not config.split and bool(config.test_fraction),
        grouping=" and ".join(group_names) or None,
    )
    for target in targets:
        strata = target.get_strata(target.encode_values(obs))
        for fold in split.folds:
            if np.sum(strata[fold.train_index] != MISSING_STRATUM) < 2:
                raise UserError(
                    "fewer than 2 training samples have a non-missing value of the target "
                    f"{target.name!r}; choose another --split or --group, or omit that target"
                )
