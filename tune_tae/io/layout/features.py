"""Separation of the features from sample annotations, and their final names."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from tune_tae.core.errors import UserError, format_names
from tune_tae.io.feature_names import clean_feature_names, match_feature_names
from tune_tae.io.headings import (
    SUMMARY_WORDS,
    find_matching_columns,
    has_digit,
    is_sample_annotation,
    split_header,
)
from tune_tae.io.layout.context import LayoutContext, match_name_patterns
from tune_tae.io.layout.value_profiles import (
    MAX_PROFILE_LENGTH,
    MIN_PROFILE_LENGTH,
    compute_mean,
    compute_range,
    extract_profiles,
    subsample_index,
)
from tune_tae.io.messages import format_count
from tune_tae.io.raw_table import RawTable

# The rows that HTSeq and STAR append for the reads that they assigned to no gene.
_READ_COUNTERS = SUMMARY_WORDS | {
    *("no_feature", "ambiguous", "too_low_aqual", "not_aligned", "alignment_not_unique"),
    *("n_unmapped", "n_multimapping", "n_nofeature", "n_ambiguous"),
}
_TIME_WORDS = {"time", "event", "mo", "month", "months", "day", "days", "weeks", "years"}
_WORD_SEPARATOR = re.compile(r"[ ._]")
_MAX_EDGE_WIDTH = 300
_MAX_GAP_WIDTH = 3
_MIN_SAMPLE_COUNT = 8
# The largest absolute value of data on a bounded or logarithmic scale.
_MAX_BOUNDED_VALUE = 50


def infer_annotation_columns(
    table: RawTable,
    is_candidate: np.ndarray,
    is_text: np.ndarray,
    is_declared: np.ndarray,
    sample_index: np.ndarray,
    context: LayoutContext,
) -> np.ndarray:
    """Return for each column whether it is a sample annotation.

    Parameters
    ----------
    table : RawTable
        With samples in rows.
    is_candidate, is_text, is_declared : ndarray of shape (n_columns,)
        The columns that are not ids, that contain text, and that an option or the format declares
        to be annotations.
    sample_index : ndarray of int
    context : LayoutContext
    """
    names, sheet = table.column_names, context.sheet
    requested = set()
    for name in context.requested_columns:
        # If the sheet has a column 'kit', the gene KIT remains a feature.
        in_sheet = find_matching_columns(name, [] if sheet is None else sheet.header)
        in_obs = [] if table.obs is None else find_matching_columns(name, table.obs.columns)
        requested.update(in_sheet or in_obs or find_matching_columns(name, names))
    is_explicit = is_candidate & (is_declared | [name in requested for name in names])
    if patterns := context.hints.feature_columns:
        is_feature = match_name_patterns("--feature-columns", patterns, names) & ~is_text
        return is_explicit | (is_candidate & ~is_feature)

    def exclude_known_features(mask: np.ndarray) -> np.ndarray:
        mask[mask] = match_feature_names(list(compress(names, mask)), context.known_features) < 0
        return mask

    has_heading = np.array([is_sample_annotation(name) for name in names], bool)
    is_annotation = is_explicit | exclude_known_features(is_candidate & (is_text | has_heading))
    is_inferred = np.zeros(len(names), bool)
    if table.obs is None:
        is_inferred = _detect_boundary_annotations(table, is_candidate, is_annotation, sample_index)
    is_inferred = exclude_known_features(is_inferred)
    for mask, reason in [
        (is_annotation, "they are requested, hold text or have an annotation heading"),
        (is_inferred, "they are at the edge of the table and unlike every feature"),
    ]:
        if moved := list(compress(names, mask)):
            decision = (
                f"Moved {format_count(len(moved), 'sample annotation')} from {table.name} to the "
                f"sheet: {format_names(moved, 12)}"
            )
            context.record_decision(decision, reason, "--feature-columns")
    return is_annotation | is_inferred


def _detect_boundary_annotations(
    table: RawTable, is_candidate: np.ndarray, is_annotation: np.ndarray, sample_index: np.ndarray
) -> np.ndarray:
    """Detect numeric annotations at either end, by properties that no interior column has."""
    names, columns = table.column_names, np.flatnonzero(is_candidate)
    is_inferred = np.zeros(len(names), bool)
    width = min(_MAX_EDGE_WIDTH, len(columns) // 3)
    interior = columns[width : len(columns) - width]
    interior = subsample_index(interior[~is_annotation[interior]], MAX_PROFILE_LENGTH)
    if len(interior) < MIN_PROFILE_LENGTH or len(sample_index) < _MIN_SAMPLE_COUNT:
        return is_inferred
    sample_index = subsample_index(sample_index, 200)
    reference = extract_profiles(table.values.T, interior, sample_index)
    reference_names = [names[i] for i in interior]
    reference_styles = set(map(_compute_name_format, reference_names))
    max_value = np.fmax.reduce(np.abs(reference), axis=None)
    for edge in (columns[:width], columns[::-1][:width]):
        profiles = extract_profiles(table.values.T, edge, sample_index)
        edge_names = [names[i] for i in edge]
        is_unusual = np.array(list(map(_has_time_suffix, edge_names)))
        is_unusual &= not any(map(_has_time_suffix, reference_names))
        if max_value <= _MAX_BOUNDED_VALUE:
            is_unusual |= compute_mean(np.abs(profiles), axis=1) > 2 * max_value
        is_hit = is_unusual | is_annotation[edge]
        is_integer = _detect_integer_rows(profiles)
        if is_hit.any() and not _detect_integer_rows(reference).any():
            is_hit |= is_integer
        # An event indicator, such as PFI, accompanies its time column, PFI.time.
        first_words = [(split_header(name) or [""])[0] for name in edge_names]
        annotation_words = set(compress(first_words, is_unusual | is_annotation[edge]))
        is_indicator = is_integer & (compute_range(profiles, axis=1) == 1)
        is_hit |= is_indicator & [word in annotation_words for word in first_words]
        hits = np.flatnonzero(is_hit)
        gaps = np.flatnonzero(np.diff(hits, prepend=-1) > _MAX_GAP_WIDTH + 1)
        hits = hits[: gaps[0]] if len(gaps) else hits
        has_new_style = [_compute_name_format(name) not in reference_styles for name in edge_names]
        is_in_block = np.arange(width) <= (hits[-1] if len(hits) else -1)
        is_new = is_in_block & (is_hit | has_new_style) & ~is_annotation[edge]
        # A larger block is a second kind of feature, such as mutations.
        if is_new.sum() <= np.clip(len(columns) // 10, 10, 50):
            is_inferred[edge[is_new]] = True
    return is_inferred


def _has_time_suffix(name: str) -> bool:
    words = split_header(name)
    return len(words) > 1 and words[-1] in _TIME_WORDS


def _compute_name_format(name: str) -> tuple[bool, bool, bool]:
    return name[:1].islower(), bool(_WORD_SEPARATOR.search(name)), has_digit(name)


def _detect_integer_rows(profiles: np.ndarray) -> np.ndarray:
    return ~(profiles % 1 > 0).any(axis=1) & (compute_range(profiles, axis=1) > 0)


def infer_feature_names(
    table: RawTable, feature_index: np.ndarray, context: LayoutContext
) -> tuple[np.ndarray, list[str]]:
    """Return the columns that are named features, and their cleaned names.

    Read counters and unnamed columns are dropped. Known features take their known spelling.
    """
    names = np.array(table.column_names, object)[feature_index]
    is_counter = np.array(
        [n.lower().removeprefix("x").lstrip("_") in _READ_COUNTERS for n in names], bool
    )
    if is_counter.any():
        totals = names[is_counter]
        context.record_decision(
            f"Dropped {format_count(len(totals), 'total')}: {format_names(totals)}"
        )
    notes: list[str] = []
    feature_index = feature_index[~is_counter]
    names = np.array(clean_feature_names(names[~is_counter].tolist(), notes), object)
    is_named = names != ""
    if count := sum(not np.isnan(table.values[:, i]).all() for i in feature_index[~is_named]):
        notes.append(f"Dropped {format_count(count, 'feature')} without a name.")
    if not is_named.any():
        raise UserError(f"{table.name} has no feature names; check --id-column and --orientation.")
    final_names = _map_to_known_feature_names(names[is_named], context.known_features, notes)
    if repeated := sorted(name for name, count in Counter(final_names).items() if count > 1):
        notes.append(
            f"Merged the duplicates of {format_count(len(repeated), 'feature')} into each "
            f"sample's largest value: {format_names(repeated)}."
        )
    for note in notes:
        context.record_decision(note)
    return feature_index[is_named], final_names


def _map_to_known_feature_names(
    names: np.ndarray, known: Sequence[str], notes: list[str]
) -> list[str]:
    if not len(known):
        return names.tolist()
    index = match_feature_names(names.tolist(), known)
    known_names = np.array([*known, ""], object)[index]
    # A feature that already has the known spelling is not merged with a similar name.
    exact_names = set(names[names == known_names])
    is_renamed = (index >= 0) & [name not in exact_names for name in known_names]
    if is_renamed.any():
        notes.append(
            f"Renamed {format_count(is_renamed.sum(), 'feature')} to the model's spelling."
        )
    return np.where(is_renamed, known_names, names).tolist()
