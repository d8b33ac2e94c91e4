"""Matching of class and batch labels between two sample sheets."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np


def casefold_label(label: str) -> str:
    """Remove the differences that retyping adds: case, and what `strip_label` removes."""
    return strip_label(label).casefold()


def strip_label(label: str) -> str:
    """Remove spaces, a final period or ``.0``, and Unicode presentation differences."""
    characters = "".join(unicodedata.normalize("NFKC", label).split())
    return characters.removesuffix(".0").removesuffix(".")


def match_labels(labels: Sequence[str], known_labels: Sequence[str]) -> np.ndarray:
    """Find each label among the known labels.

    A label that has no exact match may differ in case, spaces, a final period or ``.0``, or leading
    zeros, if that leaves one candidate. Other punctuation is significant.

    Parameters
    ----------
    labels, known_labels : sequence of str

    Returns
    -------
    ndarray of shape (len(labels),)
        The index of each label in `known_labels`, or -1.

    Examples
    --------
    >>> match_labels(["1", "Total", "polyA-"], ["polyA+", "total", "01"]).tolist()
    [2, 1, -1]
    """

    def compute_match_key(label: str) -> str:
        return re.sub(r"^0+(?=\d+$)", "", casefold_label(label))

    exact_index = {label: i for i, label in enumerate(known_labels)}
    candidates = defaultdict(list)
    for label, i in exact_index.items():
        candidates[compute_match_key(label)].append(i)
    loose_index = {key: found[0] for key, found in candidates.items() if len(found) == 1}
    index = [
        exact_index.get(label, loose_index.get(compute_match_key(label), -1)) for label in labels
    ]
    return np.array(index, np.intp)
