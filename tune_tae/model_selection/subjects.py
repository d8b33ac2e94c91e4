"""Detection of the samples that come from one subject."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import gammaincc

from tune_tae.core.errors import format_names
from tune_tae.core.subject_headings import is_ambiguous_subject_header, is_subject_header
from tune_tae.model_selection.groups import merge_groups
from tune_tae.model_selection.sample_id_patterns import (
    extract_consortium_subjects,
    iterate_id_substrings,
)
from tune_tae.model_selection.similarity import ResidualSimilarity

_STATUS_VALUES = frozenset(
    {"yes", "no", "true", "false", "case", "control", "healthy", "normal", "wt", "ko"}
)
# Small batches resemble subjects in the data, so only the heading distinguishes them.
_BATCH_HEADING = re.compile(
    r"batch|(?<![a-z])(plate|lane|flow.?cell|chip|slide|sentrix|run|site|cent(er|re))(?![a-z])",
    re.IGNORECASE,
)
_MIN_SUBJECT_COUNT = 6
_MIN_MEAN_PERCENTILE = 0.75
_MAX_FAMILYWISE_P = 0.001
_MAX_PAIRS = 300


@dataclass
class SubjectGrouping:
    """Result of `detect_subjects`.

    Attributes
    ----------
    keys : list of Series of length n_samples
        Subject ids, one Series for each source; None where a source has no id. A Series is named
        after its column or id pattern, so its name is not always a column of the sample sheet.
    evidence : list of str
        One sentence for each grouping that was used or rejected.
    """

    keys: list[pd.Series] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)


@dataclass
class _Candidate:
    key: pd.Series
    description: str
    mean_percentile: float = 0.5


def detect_subjects(
    obs: pd.DataFrame, X: np.ndarray | None, exclude_columns: Collection[str] = ()
) -> SubjectGrouping:
    """Find the subject of each sample from headings, id patterns and the data.

    A column with a subject heading and a TCGA, GTEx or TARGET id are used whatever the data shows.
    Any other column, or substring of the sample ids, is used if its groups are many and small and
    their samples are more similar to each other than to the rest.

    Parameters
    ----------
    obs : DataFrame
        Sample sheet of text or None, indexed by sample id.
    X : ndarray of shape (n_samples, n_features) or None
        Raw values. None limits the detection to headings and id patterns.
    exclude_columns : collection of str
        Columns that have another role, such as the targets and the batch.

    Returns
    -------
    SubjectGrouping
    """
    grouping = SubjectGrouping()
    for heading in obs.columns:
        if heading not in exclude_columns and is_subject_header(str(heading)):
            _add_subject_column(grouping, _normalize_letter_case(obs[heading]))
    consortium_keys = extract_consortium_subjects(obs.index)
    for key in consortium_keys:
        if not any(key.equals(column) for column in grouping.keys):
            grouping.keys.append(key)
            grouping.evidence.append(
                f"The sample ids contain subject ids such as {key.dropna().iloc[0]!r} "
                f"({key.nunique():,} subjects)."
            )
    if X is not None:
        is_format_known = any(key.notna().all() for key in consortium_keys)
        id_keys = () if is_format_known else iterate_id_substrings(obs.index)
        _add_confirmed_subject_keys(
            grouping, _list_subject_key_candidates(obs, id_keys, exclude_columns), X
        )
    return grouping


def _normalize_letter_case(column: pd.Series) -> pd.Series:
    first_spellings: dict[str, str] = {}
    return column.map(
        lambda value: first_spellings.setdefault(value.casefold(), value), na_action="ignore"
    )


def _add_subject_column(grouping: SubjectGrouping, column: pd.Series) -> None:
    values = column.dropna().unique()
    if len(values) < 2:
        reason = "has a single value" if len(values) else "is empty"
        sentence = f"is not used for subjects, as it {reason}"
    elif _is_categorical_column(column):
        sentence = (
            f"is not used for subjects, as it holds categories ({format_names(values, 3)}); "
            "--group overrides this"
        )
    else:
        grouping.keys.append(column)
        sentence = f"identifies {len(values):,} subjects, by its heading"
    grouping.evidence.append(f"Column {column.name!r} {sentence}.")


def _is_categorical_column(column: pd.Series) -> bool:
    """Return whether a column with a subject heading contains a few classes, such as diagnoses."""
    values = {value.casefold() for value in column.dropna()}
    if values <= _STATUS_VALUES | {"0", "1", "y", "n"}:
        return True
    if len(values) ** 2 >= column.count():
        return False
    if is_ambiguous_subject_header(str(column.name)):
        return values <= {"0", "1", "2"} or not _has_identifiers(values)
    return bool(values & _STATUS_VALUES) and not _has_identifiers(values)


def _has_identifiers(values: Collection[str]) -> bool:
    """Return whether most of the distinct `values` are codes instead of words."""
    code_count = sum(len(value) == 1 or re.search(r"\d", value) is not None for value in values)
    return code_count >= 0.75 * len(values)


def _list_subject_key_candidates(
    obs: pd.DataFrame, id_keys: Iterable[pd.Series], exclude_columns: Collection[str]
) -> list[_Candidate]:
    """Return one candidate for each distinct partition that is not a batch or a class target."""
    candidates, known_partitions = [], set()
    for heading, column in obs.items():
        if _BATCH_HEADING.search(str(heading)) or (
            heading in exclude_columns and not _is_continuous_column(column)
        ):
            known_partitions.add(pd.factorize(column)[0].tobytes())
        elif heading not in exclude_columns and not is_subject_header(str(heading)):
            candidates.append(_Candidate(column, f"column {heading!r}"))
    for key in id_keys:
        example = key.value_counts().idxmax()
        candidates.append(_Candidate(key, f"the {key.name} (such as {example!r})"))
    distinct_candidates = []
    for candidate in candidates:
        partition = pd.factorize(candidate.key)[0].tobytes()
        if partition not in known_partitions and _has_subject_structure(candidate.key):
            known_partitions.add(partition)
            distinct_candidates.append(candidate)
    return distinct_candidates


def _is_continuous_column(column: pd.Series) -> bool:
    numbers = pd.to_numeric(pd.Series(column.dropna().unique()), errors="coerce")
    return bool(numbers.notna().all()) and not (numbers.sort_values().diff()[1:] == 1).all()


def _has_subject_structure(key: pd.Series) -> bool:
    """Return whether `key` has more groups than samples per group; words need 3 times as many."""
    sizes = key.value_counts()
    if not _MIN_SUBJECT_COUNT <= len(sizes) < sizes.sum():
        return False
    mean_size = np.average(sizes, weights=sizes)
    return len(sizes) >= mean_size * (1 if _has_identifiers(sizes.index) else 3)


def _add_confirmed_subject_keys(
    grouping: SubjectGrouping, candidates: list[_Candidate], X: np.ndarray
) -> None:
    """Accept candidates one at a time, each tested on the pairs that no accepted key links.

    A subject's attribute, such as age, is therefore not credited with that subject's similarity.
    """
    similarity: ResidualSimilarity | None = None
    max_p = _MAX_FAMILYWISE_P / max(len(candidates), 1)
    rejected: list[_Candidate] = []
    while candidates:
        groups = merge_groups(*grouping.keys) if grouping.keys else np.arange(len(X))
        confirmed: list[_Candidate] = []
        for candidate in candidates:
            pairs = _sample_unlinked_pairs(candidate.key, groups)
            if not pairs.size:
                continue
            similarity = similarity or ResidualSimilarity(X)
            # The subjects of a small cohort are top components themselves.
            percentiles = similarity.compute_percentiles(pairs, candidate.key.nunique() // 2)
            candidate.mean_percentile = float(percentiles.mean())
            fisher_p = gammaincc(len(percentiles), -np.log1p(-percentiles).sum())
            is_confirmed = candidate.mean_percentile >= _MIN_MEAN_PERCENTILE and fisher_p <= max_p
            (confirmed if is_confirmed else rejected).append(candidate)
        if not confirmed:
            break
        best, *candidates = sorted(confirmed, key=lambda candidate: -candidate.mean_percentile)
        grouping.keys.append(best.key)
        grouping.evidence.append(
            f"The data shows that {best.description} identifies {best.key.nunique():,} subjects: "
            f"its samples have a mean similarity percentile of {best.mean_percentile:.2f}, against "
            "0.50 for unrelated samples; --group none disables the grouping."
        )
    if rejected:
        rejected.sort(key=lambda candidate: -candidate.mean_percentile)
        listed = ", ".join(
            f"{candidate.description} at {candidate.mean_percentile:.2f}"
            for candidate in rejected[:4]
        )
        remainder = f" and {len(rejected) - 4:,} more" if len(rejected) > 4 else ""
        grouping.evidence.append(
            "Not used for subjects, as the mean similarity percentile is low or not significant: "
            f"{listed}{remainder}."
        )


def _sample_unlinked_pairs(key: pd.Series, groups: np.ndarray) -> np.ndarray:
    """Return sample pairs, of shape (2, n_pairs), with equal `key` and different `groups`.

    The pairs form a random chain through each value's samples, so they are nearly independent.
    """
    rng = np.random.default_rng(0)
    codes = pd.factorize(key)[0]
    order = np.lexsort((rng.random(len(codes)), codes))
    first, second = order[:-1], order[1:]
    is_pair = (codes[first] == codes[second]) & (codes[first] >= 0)
    index = np.flatnonzero(is_pair & (groups[first] != groups[second]))
    index = rng.permutation(index)[:_MAX_PAIRS]
    return np.stack([first[index], second[index]])
