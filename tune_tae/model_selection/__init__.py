"""Subject detection, and splits that keep each group of samples in one partition and fold."""

from tune_tae.model_selection.groups import compute_row_digests, merge_groups
from tune_tae.model_selection.predefined import (
    read_predefined_partitions,
    validate_predefined_split,
)
from tune_tae.model_selection.split import (
    NO_FOLD,
    PARTITIONS,
    TEST,
    TRAIN,
    UNASSIGNED,
    VALIDATION,
    Fold,
    Split,
    validate_split,
)
from tune_tae.model_selection.splitters import (
    HoldoutSplitter,
    KFoldSplitter,
    PredefinedSplitter,
    Splitter,
)
from tune_tae.model_selection.subjects import SubjectGrouping, detect_subjects

__all__ = [
    "NO_FOLD",
    "PARTITIONS",
    "TEST",
    "TRAIN",
    "UNASSIGNED",
    "VALIDATION",
    "Fold",
    "HoldoutSplitter",
    "KFoldSplitter",
    "PredefinedSplitter",
    "Split",
    "Splitter",
    "SubjectGrouping",
    "compute_row_digests",
    "detect_subjects",
    "merge_groups",
    "read_predefined_partitions",
    "validate_predefined_split",
    "validate_split",
]
