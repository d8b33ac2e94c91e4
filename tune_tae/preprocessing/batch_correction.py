"""Checks and descriptions of a batch column."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tune_tae.core.dataset import Dataset
from tune_tae.core.errors import UserError, format_names
from tune_tae.preprocessing.combat import ComBat

_MIN_REPORTED_ASSOCIATION = 0.3


def check_confounding(batch: pd.Series, label: pd.Series, notes: list[str]) -> None:
    """Append a note if a class target is associated with the batch.

    Parameters
    ----------
    batch, label : Series of shape (n_samples,)
        Sample sheet columns of the training samples.
    notes : list of str
        Receives the note.

    Raises
    ------
    UserError
        If every batch contains a single class.
    """
    from scipy.stats.contingency import association, chi2_contingency

    table = pd.crosstab(batch.to_numpy(), label.to_numpy())
    table = table[table.sum(axis=1) > 1]
    table = table.loc[:, table.any()]
    if min(table.shape) < 2:
        return
    if (table > 0).sum(axis=1).max() == 1:
        raise UserError(
            f"{label.name!r} is completely confounded with {batch.name!r}: each batch contains one "
            "class, so batch correction would remove the class differences; omit --batch"
        )
    cramers_v = association(table)
    if cramers_v > _MIN_REPORTED_ASSOCIATION and chi2_contingency(table).pvalue < 0.01:
        notes.append(
            f"{label.name} is confounded with {batch.name} (Cramér's V {cramers_v:.2f}), so ComBat "
            "removes part of the biological signal with the batch effect."
        )


def describe_batch_correction(combat: ComBat | None, batch: pd.Series) -> str:
    """Return a note that counts the samples and features that `combat` leaves unadjusted."""
    if combat is None:
        return (
            f"ComBat: skipped, as {batch.name} has fewer than two batches with two training "
            "samples each."
        )
    unadjusted = batch[batch.notna() & ~batch.isin(combat.batches)]
    names = f" ({format_names(sorted(unadjusted.unique()), 4)})" if len(unadjusted) else ""
    return (
        f"ComBat: {len(combat.batches)} batches of {batch.name}. Left unadjusted: "
        f"{len(unadjusted):,} samples of batches with under two training samples{names}, "
        f"{batch.isna().sum():,} samples with no batch, and "
        f"{combat.unadjusted_feature_count:,} features that are constant within a batch."
    )


def drop_singleton_batches(dataset: Dataset, column: str) -> Dataset:
    """Drop the samples that are alone in their batch, which ComBat cannot adjust."""
    batch = dataset.obs[column]
    index = np.flatnonzero(batch.map(batch.value_counts()) > 1)
    note = f"Dropped {len(batch) - len(index):,} samples that are alone in their {column}."
    return replace(
        dataset, X=dataset.X[index], obs=dataset.obs.iloc[index], notes=[*dataset.notes, note]
    )
