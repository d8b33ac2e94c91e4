"""Separation of the samples from feature annotations, such as gene lengths and test statistics."""

import re
from collections import Counter
from itertools import takewhile

import numpy as np
from numpy.typing import ArrayLike

from tune_tae.core.errors import UserError, format_names
from tune_tae.io.headings import has_digit, is_feature_annotation
from tune_tae.io.layout.context import LayoutContext
from tune_tae.io.layout.value_profiles import (
    MIN_PROFILE_LENGTH,
    compute_correlations,
    compute_mean,
    compute_range,
    compute_ranks,
    detect_value_type_mismatch,
    extract_profiles,
    is_weighted_sum,
    subsample_index,
)
from tune_tae.io.messages import format_count
from tune_tae.io.raw_table import RawTable
from tune_tae.io.sample_sheet.matching import match_sample_sheet_rows

_NON_LETTER = re.compile(r"[\W\d_]")
_MIN_FAMILY_SIZE = 3
_MAX_TESTED_COUNT = 100
_MAX_PROFILE_COUNT = 200
_MIN_GENOME_WIDE_LENGTH = 200
# Spearman correlations with the reference samples' median profile.
_MIN_REFERENCE_CORRELATION, _MAX_ANNOTATION_CORRELATION = 0.7, 0.2
# The unexplained variance of a mean of all samples and of some, relative to that of one sample.
_MAX_MEAN_RATIO, _MAX_GROUP_MEAN_RATIO = 0.02, 0.6


def infer_sample_rows(
    table: RawTable,
    candidates: np.ndarray,
    is_text: np.ndarray,
    feature_index: np.ndarray,
    context: LayoutContext,
) -> np.ndarray:
    """Return the candidate rows that are samples.

    A row that the sheet does not list is an annotation if it contains text, has a known annotation
    heading, or differs from the samples in both its name and its values.

    Parameters
    ----------
    table : RawTable
        With samples in rows.
    candidates : ndarray of int
    is_text : ndarray of shape (n_rows,)
    feature_index : ndarray of int
        The columns whose values are compared.
    context : LayoutContext
    """
    names = table.row_names

    def exclude_rows(rows: np.ndarray, is_excluded: ArrayLike, reason: str) -> np.ndarray:
        mask = np.array(is_excluded, bool)
        if excluded := [names[row] for row in rows[mask]]:
            decision = (
                f"Excluded {format_count(len(excluded), 'feature annotation')} from the samples: "
                f"{format_names(excluded, 12)}"
            )
            context.record_decision(decision, reason, "--sample-columns")
        return rows[~mask]

    is_annotation = [
        names[row] in table.declared_annotations
        or (
            (is_text[row] or is_feature_annotation(names[row]))
            and names[row] not in context.known_samples.ids
        )
        for row in candidates
    ]
    rows = exclude_rows(candidates, is_annotation, "they hold text or have an annotation heading")
    rows = _drop_unnamed_rows(table, rows)
    sheet = context.sheet
    if not len(rows) or (sheet is None and table.obs is not None):
        return rows
    is_listed = np.zeros(len(rows), bool)
    if sheet is not None and not sheet.is_positional:
        match = match_sample_sheet_rows(
            sheet, [names[row] for row in rows], context.hints.sheet_id_column
        )
        is_listed = np.array([bool(each) for each in match.rows])
    elif sheet is not None and len(sheet.columns[0]) == len(rows):
        return rows
    is_outlier = _detect_outlier_rows(table, rows, is_listed, feature_index)
    rows = exclude_rows(rows, is_outlier, "their names and values are unlike those of samples")
    is_listed = is_listed[~is_outlier]
    lacks_digit = np.array([not has_digit(names[row]) for row in rows])
    if is_listed.any() and not lacks_digit[is_listed].any():
        return exclude_rows(rows, lacks_digit, "they are absent from the sheet and unlike its ids")
    if sheet is None and 0 < 2 * lacks_digit.sum() < len(rows):
        context.record_decision(
            f"Kept {format_names(names[row] for row in rows[lacks_digit])} as samples",
            "their names are unlike the others, but their values are alike",
            "--annotation-columns",
        )
    return rows


def _drop_unnamed_rows(table: RawTable, rows: np.ndarray) -> np.ndarray:
    """Return the rows that have a name; reject an unnamed row that has values."""
    is_named = np.array([bool(table.row_names[row]) for row in rows], bool)
    for row in rows[~is_named]:
        if not np.isnan(table.values[row]).all():
            raise UserError(
                f"{table.name} has a sample with a missing id at position {row + 1:,}; add the id, "
                "check that the header is aligned with the columns, or exclude the sample with "
                "--sample-columns."
            )
    return rows[is_named]


def _detect_outlier_rows(
    table: RawTable, rows: np.ndarray, is_listed: np.ndarray, feature_index: np.ndarray
) -> np.ndarray:
    """Detect the rows whose name and values both differ from those of the reference samples."""
    families = [_compute_name_pattern(table.row_names[row]) for row in rows]
    family_sizes, position = Counter(families), np.arange(len(rows))
    largest_family, largest_size = family_sizes.most_common(1)[0]
    if is_listed.any():
        is_reference = is_listed
    elif largest_size >= _MIN_FAMILY_SIZE:
        is_reference = np.array([family == largest_family for family in families])
    else:
        is_reference = (len(rows) <= 4 * position + 2) & (4 * position + 2 <= 3 * len(rows))
    is_tested = ~is_reference
    if is_listed.any():
        listed_families = {families[i] for i in position[is_listed]}
        is_tested = np.array([family not in listed_families for family in families])
    tested = position[is_tested]
    if len(tested) > _MAX_TESTED_COUNT:
        tested = np.concatenate(
            [tested[: _MAX_TESTED_COUNT // 2], tested[-_MAX_TESTED_COUNT // 2 :]]
        )
    is_outlier = np.zeros(len(rows), bool)
    if not len(tested) or is_reference.sum() < _MIN_FAMILY_SIZE or not len(feature_index):
        return is_outlier
    others = subsample_index(np.setdiff1d(position, tested), _MAX_PROFILE_COUNT)
    reference = subsample_index(position[is_reference], _MAX_PROFILE_COUNT)
    tested_values, reference_values, other_values = (
        extract_profiles(table.values, rows[i], feature_index) for i in (tested, reference, others)
    )
    has_rare_name = np.array([family_sizes[families[i]] < _MIN_FAMILY_SIZE for i in tested])
    is_outlier[tested] = _detect_annotation_profiles(
        tested_values, reference_values, other_values, has_rare_name
    )
    if is_listed.any() or (largest_size >= _MIN_FAMILY_SIZE and 2 * largest_size > len(rows)):
        return is_outlier
    # Without a dominant naming scheme, only the runs at either end of the table are annotations.
    is_in_run = np.zeros(len(rows), bool)
    for order in (position, position[::-1]):
        is_in_run[list(takewhile(is_outlier.__getitem__, order))] = True
    return is_in_run


def _compute_name_pattern(name: str) -> tuple[str, bool]:
    """Return the leading letters, and whether there is a digit."""
    return _NON_LETTER.split(name, maxsplit=1)[0].casefold(), has_digit(name)


def _detect_annotation_profiles(
    tested: np.ndarray, reference: np.ndarray, others: np.ndarray, has_rare_name: np.ndarray
) -> np.ndarray:
    """Return for each tested row whether its values rule out that it is a sample."""
    value_counts = np.isfinite(tested).sum(axis=1)
    is_constant = has_rare_name & (value_counts >= 5) & (compute_range(tested, axis=1) == 0)
    if tested.shape[1] < MIN_PROFILE_LENGTH:
        return is_constant
    tested_ranks, reference_ranks = compute_ranks(tested), compute_ranks(reference)
    consensus = np.median(reference_ranks, axis=0)
    correlations = compute_correlations(tested_ranks, consensus)
    reference_correlations = compute_correlations(reference_ranks, consensus)
    has_consensus = np.median(reference_correlations) >= _MIN_REFERENCE_CORRELATION
    standard_error = tested.shape[1] ** -0.5
    shortfall = np.arctanh(0.999 * reference_correlations.min()) - np.arctanh(0.999 * correlations)
    is_like_sample = has_consensus & (shortfall < 4 * standard_error)
    max_correlation = max(_MAX_ANNOTATION_CORRELATION, 2 * standard_error)
    is_uncorrelated = has_consensus & ~is_like_sample & (correlations < max_correlation)
    has_other_type = detect_value_type_mismatch(tested, reference)
    # The variance that the mean of the other samples leaves unexplained, relative to a sample's.
    residual_ratios = np.ones(len(tested))
    is_plausible = ~is_uncorrelated & ~has_other_type
    for i in np.flatnonzero(~is_uncorrelated & has_rare_name):
        samples = np.vstack([others, tested[is_plausible & (np.arange(len(tested)) != i)]])
        mean_ranks = compute_ranks(compute_mean(samples, axis=0)[None])[0]
        fits = compute_correlations(np.vstack([tested_ranks[i], reference_ranks]), mean_ranks)
        residuals = 1 - np.maximum(fits, 0) ** 2 + 1e-6
        is_exact = is_weighted_sum(tested[i], samples)
        residual_ratios[i] = 0 if is_exact else residuals[0] / np.median(residuals[1:])
    is_derived = residual_ratios < np.where(has_other_type, _MAX_GROUP_MEAN_RATIO, _MAX_MEAN_RATIO)
    is_annotation = is_uncorrelated | is_derived | (has_other_type & ~is_like_sample)
    # In a small panel, one uncorrelated column of the usual type may be an atypical sample.
    if tested.shape[1] < _MIN_GENOME_WIDE_LENGTH and is_annotation.sum() == 1:
        is_annotation &= is_derived | has_other_type
    is_dissimilar = has_consensus & (correlations < 2 * max_correlation) & ~is_like_sample
    # A group of similar names may be another tissue or pipeline, so it must fail both tests.
    is_outlier = np.where(has_rare_name, is_annotation, has_other_type & is_dissimilar)
    return is_constant | (is_outlier & (value_counts >= MIN_PROFILE_LENGTH))
