"""Reading and checking the partitions that ``--split`` names."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError, format_names
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.io import find_column, read_sample_sheet
from tune_tae.model_selection.split import TEST, TRAIN, UNASSIGNED, VALIDATION, Split

_PARTITION_HEADINGS = ("part", "partition", "split", "set")
_PARTITION_CODES = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["validation", "valid", "val"], VALIDATION),
    **dict.fromkeys(["test", "testing"], TEST),
}


def read_predefined_partitions(obs: pd.DataFrame, source: str) -> np.ndarray:
    """Read the partition of each sample.

    Parameters
    ----------
    obs : DataFrame
        Sample sheet, indexed by sample id.
    source : str
        A file or a column with partition names, or ``COLUMN=A,B`` to select the test samples.

    Returns
    -------
    ndarray of shape (n_samples,)
        `TRAIN`, `VALIDATION`, `TEST` or `UNASSIGNED`.
    """
    if Path(source).is_file():
        hints = LayoutHints(patient_labels="all")
        table = read_sample_sheet(source, obs.index, hints=hints, columns=_PARTITION_HEADINGS)
        headings = [name for name in table if str(name).lower() in _PARTITION_HEADINGS]
        if not headings and table.shape[1] != 1:
            raise UserError(
                f"--split {source} has the columns {format_names(table.columns)}, expected the "
                "columns 'sample' and 'part'; correct its header"
            )
        return _parse_partition_names(table[(headings or table.columns)[0]])
    heading, separator, test_values = source.partition("=")
    column = obs[find_column(obs, heading)]
    if not separator:
        return _parse_partition_names(column)
    values = [value.strip().lower() for value in test_values.split(",")]
    known_values = {value.lower() for value in column.dropna()}
    if unknown_values := [value for value in values if value not in known_values]:
        raise UserError(
            f"--split: no sample has {format_names(unknown_values)} in column {column.name!r}; "
            f"expected one of {format_names(sorted(column.dropna().unique()), 40)}"
        )
    return np.where(column.str.lower().isin(values), TEST, UNASSIGNED)


def validate_predefined_split(
    split: Split, keys: Sequence[pd.Series], row_digests: Sequence[bytes] | None = None
) -> None:
    """Check that no group and no duplicated row spans two partitions.

    Parameters
    ----------
    split : Split
        The completed predefined split.
    keys : sequence of Series of length n_samples
        Grouping keys, each named after its source.
    row_digests : sequence of bytes of length n_samples, optional
        Result of `compute_row_digests`.

    Raises
    ------
    UserError
        If the split leaks.
    """
    partitions = split.partitions
    for key in keys:
        if leaking_groups := find_leaking_groups(partitions, key):
            raise UserError(
                f"--split assigns samples of one {key.name} to different partitions "
                f"({format_names(leaking_groups, 3)}), which causes data leakage; assign them to "
                "one partition, or pass --group none"
            )
    if row_digests is not None and (
        duplicates := find_leaking_groups(partitions, pd.Series(row_digests))
    ):
        raise UserError(
            f"--split assigns duplicates of {len(duplicates):,} sample(s) to different partitions, "
            "which causes data leakage; assign them to one partition, or remove the duplicates"
        )


def find_leaking_groups(partitions: np.ndarray, key: pd.Series) -> list[object]:
    """Return the values of `key` whose samples have more than one code in `partitions`."""
    partition_counts = pd.Series(partitions).groupby(key.to_numpy()).nunique()
    return list(partition_counts.index[partition_counts > 1])


def _parse_partition_names(column: pd.Series) -> np.ndarray:
    names = column.dropna().unique()
    if unknown_names := [name for name in names if name.lower() not in _PARTITION_CODES]:
        raise UserError(
            f"--split has {format_names(unknown_names, 4)} in {column.name!r}, expected train, "
            "validation or test; to select the test set by value, pass --split "
            f"{column.name}={unknown_names[0]}"
        )
    return np.array(
        [_PARTITION_CODES[name.lower()] if pd.notna(name) else UNASSIGNED for name in column]
    )
