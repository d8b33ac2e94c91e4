"""Selection of one measure from a table that has several per sample."""

import re
from collections.abc import Mapping

import numpy as np

from tune_tae.core.errors import UserError, format_names
from tune_tae.io.headings import create_token_set, normalize_header, split_header
from tune_tae.io.layout.context import LayoutContext
from tune_tae.io.layout.value_profiles import (
    MIN_PROFILE_LENGTH,
    compute_mean,
    compute_range,
    compute_value_type_fractions,
    detect_value_type_mismatch,
)

Blocks = Mapping[str, np.ndarray]
"""For each measure, its values at the same samples (rows) and features (columns)."""

# An instrument's signal is a measurement of its own, however closely it follows the counts.
_SIGNAL_WORDS = create_token_set("intensity signal abundance area lfq maxlfq ibaq")
_MEASURE_WORDS = _SIGNAL_WORDS | create_token_set(
    "count counts reads tpm fpkm rpkm cpm rpm rsem beta peptides raw normalized normalised scaled "
    "log log2 log10 vst rlog zscore"
)
_QUALITY_MEASURE = re.compile(
    r".*(pval(ue)?s?|detection.*|padj|fdr|stderr|stdev|nbeads|narrays|length|coordinate)"
    r"|p|sd|se|call|flags?|qvalue|lfcse|stat|log2?(fc|foldchange)"
)
_P_VALUE = re.compile(r"pval|detection")
_MIN_SAMPLE_COUNT = 3
_MIN_SCALE_RATIO = 100
_MAX_SMALLEST_COUNT = 1000
_MAX_LOG_RATIO_RESIDUAL = 0.1
# The name of the measure whose columns are headed by the sample ids alone.
_UNNAMED_MEASURE = "none"


def are_distinct_measures(blocks: Blocks) -> bool:
    """Return whether the blocks are different measures, and not further samples such as pairs."""
    words = [set(split_header(name)) for name in blocks]
    own_words = [each - set.intersection(*words) for each in words]
    if all(not each or each & _MEASURE_WORDS for each in own_words) and any(own_words):
        return True
    if any(_P_VALUE.search(normalize_header(name)) for name in blocks):
        return True
    first, *others = blocks.values()
    if len(first) < max(_MIN_SAMPLE_COUNT, len(blocks)) or first.shape[1] < MIN_PROFILE_LENGTH:
        return False
    return any(_have_different_value_types(first, other) for other in others)


def select_measure(blocks: Blocks, context: LayoutContext, may_infer: bool = True) -> str:
    """Return the measure that ``--measure`` names, or else one inferred from the values.

    Quality measures are never selected. Raw counts are preferred to measures derived from them.

    Raises
    ------
    UserError
        If the option names no measure, or several measures remain.
    """
    names = format_names((name or _UNNAMED_MEASURE for name in blocks), 20)
    if option := context.hints.measure:
        matches = find_measures(option, list(blocks))
        if len(matches) != 1:
            raise UserError(
                f"--measure {option!r} matches {len(matches)} measures of {context.table_name}; "
                f"expected exactly one of {names}."
            )
        selected, reason = matches[0], "as requested"
    else:
        candidates = list_data_measures(blocks)
        reason = "the others are not expression values"
        counts = [name for name in candidates if _is_count_matrix(blocks[name])]
        has_signal = any(_SIGNAL_WORDS.intersection(split_header(name)) for name in candidates)
        if len(candidates) > 1 and len(counts) == 1 and not has_signal:
            derived = [blocks[name] for name in candidates if name != counts[0]]
            if all(_is_derived_from_counts(blocks[counts[0]], block) for block in derived):
                candidates, reason = counts, "the others are derived from these counts or are flags"
        if len(candidates) != 1 or not may_infer:
            raise UserError(
                f"{context.table_name} has {len(blocks)} measures for each sample ({names}); "
                "select one with --measure, or select the samples with --sample-columns."
            )
        selected = candidates[0]
    decision = f"Read the measure {selected or _UNNAMED_MEASURE!r} of {names}"
    context.record_decision(decision, reason, "--measure")
    return selected


def find_measures(option: str, names: list[str]) -> list[str]:
    """Return the measures that equal `option` but for case and punctuation, or else contain it."""
    key = normalize_header(option)
    exact = [name for name in names if normalize_header(name or _UNNAMED_MEASURE) == key]
    return exact or [name for name in names if key in normalize_header(name)]


def list_data_measures(blocks: Blocks) -> list[str]:
    """Return the measures that are numbers, vary between samples and are not quality measures."""
    return [
        name
        for name, block in blocks.items()
        if np.isfinite(block).any()
        and not _QUALITY_MEASURE.fullmatch(normalize_header(name))
        and not _is_constant_across_samples(block)
    ]


def _is_count_matrix(block: np.ndarray) -> bool:
    # Intensities may be integers too, but none of them is small.
    has_small_values = ((block > 0) & (block < _MAX_SMALLEST_COUNT)).any()
    return bool(has_small_values and not compute_value_type_fractions(block)[:, :2].any())


def _is_constant_across_samples(block: np.ndarray) -> bool:
    return len(block) > 1 and not (compute_range(block, axis=0) > 0).any()


def _have_different_value_types(first: np.ndarray, second: np.ndarray) -> bool:
    if np.array_equal(first, second, equal_nan=True):
        return False
    scales = sorted(compute_mean(np.abs(block).ravel(), axis=0) for block in (first, second))
    return bool(
        detect_value_type_mismatch(first, second).all()
        or detect_value_type_mismatch(second, first).all()
        or scales[1] > _MIN_SCALE_RATIO * scales[0] > 0
        or _is_constant_across_samples(first) != _is_constant_across_samples(second)
        or _is_monotone_transform(first, second)
    )


def _is_monotone_transform(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether both blocks order the features alike within every sample."""
    for x, y in zip(first, second, strict=True):
        is_observed = np.isfinite(x + y)
        x, y = x[is_observed], y[is_observed]
        if (np.diff(y[np.lexsort((y, x))]) < 0).any():
            return False
    return min(len(np.unique(first)), len(np.unique(second))) >= MIN_PROFILE_LENGTH


def _is_derived_from_counts(counts: np.ndarray, block: np.ndarray) -> bool:
    """Return whether `block` transforms the counts, or scales them by sample and by feature."""
    is_positive = (counts > 0) & (block > 0)
    log_ratios = np.log(np.divide(block, counts, np.full_like(block, np.nan), where=is_positive))
    for axis in (1, 0, 1):
        log_ratios -= np.expand_dims(compute_mean(log_ratios, axis), axis)
    residuals = np.abs(log_ratios[is_positive])
    is_scaled = len(residuals) > 0 and np.median(residuals) < _MAX_LOG_RATIO_RESIDUAL
    return bool(is_scaled) or _is_monotone_transform(counts, block)
