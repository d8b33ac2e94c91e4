"""What is known about a table from outside it, and the evidence collected about it."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tune_tae.core.errors import UserError, format_names
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.io.feature_names import match_feature_names
from tune_tae.io.layout.description import Evidence
from tune_tae.io.sample_ids import SampleIdSet, subsample_names
from tune_tae.io.sample_sheet.raw_sheet import RawSheet


@dataclass
class LayoutContext:
    """The inputs and the log of one call of `infer_layout`.

    Attributes
    ----------
    table_name : str
    hints : LayoutHints
    sheet : RawSheet or None
    known_samples : SampleIdSet
        The cells that may be sample ids, from the sheet and the file's own metadata.
    known_features : list of str
    requested_columns : sequence of str
    evidence : list of Evidence
    """

    table_name: str
    hints: LayoutHints
    sheet: RawSheet | None
    known_samples: SampleIdSet
    known_features: list[str]
    requested_columns: Sequence[str]
    evidence: list[Evidence] = field(default_factory=list)

    def record_decision(
        self, decision: str, reason: str = "", option: str = "", is_notable: bool = True
    ) -> None:
        """Append one `Evidence`."""
        self.evidence.append(Evidence(decision, reason, option, is_notable))

    def compute_sample_match_fraction(self, names: Sequence[str]) -> float:
        """Estimate the fraction of `names` that are known sample ids."""
        return self.known_samples.compute_match_fraction(names)

    def compute_feature_match_fraction(self, names: Sequence[str]) -> float:
        """Estimate the fraction of `names` that are known features."""
        if not self.known_features or not names:
            return 0.0
        return float(np.mean(match_feature_names(subsample_names(names), self.known_features) >= 0))

    def compute_known_id_fraction(self, names: Sequence[str]) -> float:
        """Return the larger of the sample fraction and the feature fraction."""
        return max(
            self.compute_sample_match_fraction(names), self.compute_feature_match_fraction(names)
        )


def select_names_by_pattern(names: Sequence[str], pattern: str) -> np.ndarray:
    """Return a mask of the names that `pattern` selects.

    A pattern is a name, an inclusive range ``FIRST:LAST``, a shell pattern, or a comma-separated
    list of these.

    >>> select_names_by_pattern(["a", "b", "c", "x1"], "a:b,x*").tolist()
    [True, True, False, True]
    """
    first, _, last = pattern.partition(":")
    if pattern in names:
        return np.array([name == pattern for name in names])
    if "," in pattern:
        return np.any(
            [select_names_by_pattern(names, part.strip()) for part in pattern.split(",")], axis=0
        )
    if first and last and first in names and last in names:
        index = np.arange(len(names))
        return (names.index(first) <= index) & (index <= names.index(last))
    matches = set(fnmatch.filter(names, pattern))
    return np.array([name in matches for name in names], bool)


def match_name_patterns(option: str, patterns: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """Return a mask of the names that any pattern selects; reject a pattern that selects none."""
    is_selected = np.zeros(len(names), bool)
    for pattern in patterns:
        if not (is_match := select_names_by_pattern(names, pattern)).any():
            raise UserError(
                f"{option} {pattern!r} matches no row or column name; expected a pattern that "
                f"matches any of {format_names(names, 5)}."
            )
        is_selected |= is_match
    return is_selected
