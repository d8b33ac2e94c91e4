"""The description of where a table keeps its samples, features and annotations."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tune_tae.core.errors import format_names

ResolvedOrientation = Literal["samples-in-rows", "samples-in-columns"]


@dataclass(frozen=True)
class Evidence:
    """One decision about a table.

    Attributes
    ----------
    decision : str
    reason : str
    option : str
        The command-line option that overrides the decision, if any.
    is_notable : bool
        Whether the decision drops data or rests on a heuristic, so that every run reports it.
    """

    decision: str
    reason: str = ""
    option: str = ""
    is_notable: bool = True

    def __str__(self) -> str:
        details = [self.reason, self.option and f"{self.option} overrides this"]
        remark = "; ".join(filter(None, details))
        return f"{self.decision} ({remark})." if remark else f"{self.decision.rstrip('.')}."


@dataclass(frozen=True)
class Pivot:
    """The roles of the columns of a long table, which has a row per sample and feature.

    Attributes
    ----------
    sample_column, feature_column, value_column : int
    row_filter : tuple of (int, str), optional
        A column and the cell that selects the rows of one measure.
    annotation_columns : tuple of int
        The columns that are constant within each sample.
    fill_value : float
        The value of a pair that has no row.
    """

    sample_column: int
    feature_column: int
    value_column: int
    row_filter: tuple[int, str] | None = None
    annotation_columns: tuple[int, ...] = ()
    fill_value: float = np.nan


@dataclass(frozen=True, eq=False)
class Layout:
    """Everything that `apply_layout` needs to know about a table. ``str(layout)`` describes it.

    The indices refer to the table after any pivot. Sample indices are rows or columns according
    to `orientation`; feature and annotation indices are on the other axis.

    Attributes
    ----------
    orientation : {"samples-in-rows", "samples-in-columns"}
    id_column : int or None
        The column that names the rows; None if the format names them or they are numbered.
    sample_index : ndarray of shape (n_samples,)
    sample_ids : list of str, of length n_samples
    feature_index : ndarray of shape (n_inputs,)
    feature_names : list of str, of length n_inputs
        Features of one name are merged into each sample's largest value.
    annotation_index : ndarray of shape (n_annotations,)
        The sample annotations, which become columns of ``obs``.
    pivot : Pivot or None
    missing_values : tuple of str
        Further cells that mean a missing value.
    evidence : tuple of Evidence
    """

    orientation: ResolvedOrientation
    id_column: int | None
    sample_index: np.ndarray = field(repr=False)
    sample_ids: list[str] = field(repr=False)
    feature_index: np.ndarray = field(repr=False)
    feature_names: list[str] = field(repr=False)
    annotation_index: np.ndarray = field(repr=False)
    pivot: Pivot | None = None
    missing_values: tuple[str, ...] = ()
    evidence: tuple[Evidence, ...] = ()

    def __str__(self) -> str:
        return "\n".join(self.format_lines())

    def format_lines(self) -> list[str]:
        """Return one line each for the samples, the features and every decision."""
        features = list(dict.fromkeys(self.feature_names))
        return [
            f"Samples ({len(self.sample_ids):,}): {format_names(self.sample_ids, 3)}.",
            f"Features ({len(features):,}): {format_names(features, 3)}.",
            *map(str, self.evidence),
        ]
