"""Depth normalization and log transform of raw values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from tune_tae.core.chunks import iterate_chunks
from tune_tae.core.errors import UserError
from tune_tae.preprocessing import value_inference
from tune_tae.preprocessing.feature_selection import CACHE_CELL_COUNT, summarize_features

LogMode = Literal["all", "selective"]
"""Which features of a count or linear matrix are log-transformed."""

_MILLION = 1e6
_MAX_SKEW, _MAX_EXCESS_KURTOSIS = 2, 10
_MAX_DEPTH_CORRELATION = 0.5
_MIN_EXPRESSED_PROBE_COUNT = 30  # With fewer, array brightness is confounded with biology.
_NOISE_FLOOR_PER_MEDIAN = 4.5  # Three standard deviations of normal noise.


@dataclass
class ValueTransform:
    """A transform of each sample: depth normalization, a constant factor, and a signed log1p."""

    kind: Annotated[str, Field(alias="kind")]
    """One of counts, linear, logged, betas and selective (the log of skewed features only)."""
    library_shares: Annotated[np.ndarray | None, Field(alias="library_shares")] = None
    """Each feature's mean share of a sample total; None if depth is not normalized."""
    is_integer: Annotated[bool, Field(alias="whole_numbers")] = False
    """Whether the training counts were all whole numbers."""
    log_mask: Annotated[np.ndarray | None, Field(alias="logged")] = None
    """For the selective kind, the features that are log-transformed."""
    library_size: Annotated[float, Field(alias="library_size")] = _MILLION
    """The total to which depth normalization scales each sample."""
    scale: Annotated[float, Field(alias="scale")] = 1.0
    """The factor applied before the log."""
    log_base: Annotated[float | None, Field(alias="log_base")] = None
    """For logged counts, the base of the log that is undone before depth normalization."""

    @property
    def applies_log(self) -> bool:
        """Whether `transform_values` ends with a log."""
        return self.kind not in ("logged", "betas") or self.log_base is not None

    def transform_values(self, raw: np.ndarray) -> np.ndarray:
        """Transform raw values of shape (n_samples, n_features) into a new float32 array."""
        values = np.empty(raw.shape, dtype=np.float32)
        for rows in iterate_chunks(*raw.shape, cells=CACHE_CELL_COUNT):
            chunk = values[rows]
            chunk[:] = self._invert_log_transform(raw[rows])
            if self.library_shares is not None:
                self._normalize_depth(chunk, self.library_shares)
            if self.scale != 1:
                chunk *= np.float32(self.scale)
            if not self.applies_log:
                continue
            # np.log is vectorized on more CPUs than np.log1p.
            if self.log_mask is None and not np.fmin.reduce(chunk, axis=None) < 0:
                chunk += 1
                np.log(chunk, out=chunk)
            else:
                np.copysign(np.log(1 + np.abs(chunk)), chunk, out=chunk, where=self._get_log_mask())
        return values

    def invert_values(self, values: np.ndarray) -> np.ndarray:
        """Map transformed values to the input scale; counts are returned per million."""
        if self.applies_log:
            with np.errstate(over="ignore"):
                linear = np.copysign(np.expm1(np.abs(values)), values)
            values = np.where(self._get_log_mask(), linear, values)
        if self.scale != 1:
            values = values / np.float32(self.scale)
        if self.log_base is not None:
            values = np.log1p(values.clip(0)) / np.float32(np.log(self.log_base))
        return values

    def format_description(self) -> str:
        """Return a phrase that names the input kind and its transform."""
        if self.kind == "betas":
            is_percent = self.scale != 1
            return "percent methylation, divided by 100" if is_percent else "betas, not transformed"
        if self.kind == "selective":
            return "linear values, transformed to log1p in skewed features only"
        if not self.applies_log:
            return "logged or standardized values, not transformed"
        if self.kind != "linear":
            source = "counts" if self.log_base is None else "logged counts"
            total = "million" if self.scale == 1 else f"{_MILLION * self.scale:,.0f}"
            return f"{source}, transformed to log1p of counts per {total}"
        steps = [] if self.library_shares is None else ["scaled to equal sample totals"]
        if self.scale > 1:
            return "proportions, transformed to log1p of parts per million"
        if self.scale < 1:
            steps.append(f"divided by a noise floor of {1 / self.scale:.3g}")
        return ", ".join(["linear values such as TPM", *steps, "transformed to log1p"])

    def _get_log_mask(self) -> np.ndarray | bool:
        return True if self.log_mask is None else self.log_mask

    def _invert_log_transform(self, raw: np.ndarray) -> np.ndarray:
        if self.log_base is None:
            return raw
        return np.expm1(np.minimum(raw * np.float32(np.log(self.log_base)), 60))

    def _normalize_depth(self, values: np.ndarray, shares: np.ndarray) -> None:
        totals = values.sum(axis=1, dtype=np.float64)
        observed_shares = np.full(len(values), shares.sum())
        if (is_incomplete := np.isnan(totals)).any():
            observed_shares[is_incomplete] = ~np.isnan(values[is_incomplete]) @ shares
            totals[is_incomplete] = np.nansum(values[is_incomplete], axis=1, dtype=np.float64)
        factors = self.library_size * observed_shares / np.maximum(totals, 1e-9)
        values *= factors[:, None].astype(np.float32)

    def refit_statistics(self, raw: np.ndarray) -> "ValueTransform":
        """Return a transform with the same decisions and the per-feature statistics of `raw`."""
        if self.kind == "selective":
            return replace(self, log_mask=_find_skewed_features(raw))
        return self if self.library_shares is None else _fit_library_proportions(self, raw)


def fit_value_transform(
    raw: np.ndarray,
    feature_names: Sequence[str],
    values: str = "auto",
    *,
    log_mode: LogMode = "all",
    rescale: bool = True,
) -> tuple[ValueTransform, list[str]]:
    """Choose and fit the value transform of a matrix.

    Parameters
    ----------
    raw : ndarray of shape (n_samples, n_features)
        Raw values; NaN is missing.
    feature_names : sequence of str
        Names of the columns.
    values : str
        Value kind, or "auto" to infer it.
    log_mode : {"all", "selective"}
        With "selective", inferred counts and linear values get the selective kind.
    rescale : bool
        Whether to fit the factor that is applied before the log.

    Returns
    -------
    transform : ValueTransform
    notes : list of str
        The decision and its evidence.

    Raises
    ------
    UserError
        If the range of `raw` is invalid for `values`.
    """
    low, high = float(np.fmin.reduce(raw, axis=None)), float(np.fmax.reduce(raw, axis=None))
    if (values in ("counts", "betas") and low < 0) or (values == "betas" and high > 100):
        expected = "of at least 0" if values == "counts" else "from 0 to 1, or to 100 in percent"
        raise UserError(
            f"--values {values} requires values {expected}, got {low:g} to {high:g}; omit "
            "--values, or set it to linear or logged"
        )
    subsample, is_inferred = value_inference.subsample_rows(raw), values == "auto"
    kind, reason = values, "set by --values"
    if is_inferred:
        kind, evidence = value_inference.infer_value_kind(subsample, feature_names, low, high)
        reason = f"{evidence}; --values overrides this"
        if log_mode == "selective" and kind in ("counts", "linear"):
            kind = "selective"
    transform = ValueTransform(kind).refit_statistics(raw)
    if kind == "counts":
        transform = _fit_library_proportions(transform, raw)
    notes = []
    if rescale and subsample.size:
        transform = _fit_scale_factor(transform, raw, subsample, (low, high), is_inferred)
        notes = _describe_depth_effect(transform, subsample)
    if transform.log_mask is not None:
        notes.append(
            f"The log applies to {transform.log_mask.sum():,} of {raw.shape[1]:,} features."
        )
    return transform, [f"Values: {transform.format_description()} ({reason}).", *notes]


def _fit_library_proportions(transform: ValueTransform, raw: np.ndarray) -> ValueTransform:
    totals, is_integer = np.zeros(raw.shape[1]), transform.kind == "counts"
    for rows in iterate_chunks(*raw.shape, cells=CACHE_CELL_COUNT):
        totals += np.nansum(transform._invert_log_transform(raw[rows]), axis=0, dtype=np.float64)
        is_integer = is_integer and not value_inference.is_fractional(raw[rows]).any()
    return replace(transform, library_shares=totals / max(totals.sum(), 1), is_integer=is_integer)


def _fit_scale_factor(
    transform: ValueTransform,
    raw: np.ndarray,
    subsample: np.ndarray,
    value_range: tuple[float, float],
    is_inferred: bool,
) -> ValueTransform:
    low, high = value_range
    if transform.kind == "betas" and high > 1:
        return replace(transform, scale=0.01)
    if transform.kind == "linear":
        if total := value_inference.infer_proportion_total(subsample):
            return replace(transform, scale=_MILLION / total)
        is_expressed = ~(subsample <= 0).any(axis=0)
        if low < 0 and is_inferred and is_expressed.sum() >= _MIN_EXPRESSED_PROBE_COUNT:
            totals = value_inference.compute_sample_totals(subsample)
            if totals.min() > 0 and value_inference.has_depth_effect(subsample):
                transform = replace(transform, library_size=float(np.median(totals)))
                transform = _fit_library_proportions(transform, raw)
        return replace(transform, scale=1 / _estimate_noise_floor(subsample))
    if transform.kind == "logged" and is_inferred:
        unlogged = replace(transform, log_base=value_inference.infer_count_log_base(subsample))
        if unlogged.log_base and value_inference.has_depth_effect(
            unlogged._invert_log_transform(subsample)
        ):
            transform = _fit_library_proportions(unlogged, raw)
    if transform.library_shares is None:
        return transform
    return _reduce_library_size(transform, subsample)


def _estimate_noise_floor(values: np.ndarray) -> float:
    """Negative intensities measure the background noise, which a log must not expand."""
    negative, positive = values[values < 0], values[values > 0]
    if not len(negative) or not len(positive):
        return 1.0
    return float(max(1, min(-_NOISE_FLOOR_PER_MEDIAN * np.median(negative), positive.mean())))


def _reduce_library_size(transform: ValueTransform, subsample: np.ndarray) -> ValueTransform:
    """Per million, one read of a shallow library is a large step, so zeros would encode depth."""
    totals = value_inference.compute_sample_totals(transform._invert_log_transform(subsample))
    shallow_scale = float(np.quantile(totals, 0.1)) / _MILLION
    if not 0 < shallow_scale < 1:
        return transform
    correlations = {}
    for scale in (1.0, shallow_scale, shallow_scale / 4, shallow_scale / 16):
        candidate = replace(transform, scale=scale)
        correlations[scale] = _compute_depth_correlation(
            candidate.transform_values(subsample), totals
        )
        if correlations[scale] <= _MAX_DEPTH_CORRELATION:
            return candidate
    return replace(transform, scale=min(correlations, key=correlations.__getitem__))


def _compute_depth_correlation(values: np.ndarray, totals: np.ndarray) -> float:
    """Return the largest |r| of log depth with a top component that stands out from the noise."""
    step = len(values) // 200 + 1
    values, depth = values[::step], np.log(np.maximum(totals[::step], 1e-9))
    centered = np.nan_to_num(values - summarize_features(values).mean)
    if len(values) < 8 or not depth.std() > 0 or not centered.any():
        return 0.0
    eigenvalues, scores = np.linalg.eigh((centered @ centered.T).astype(np.float64))
    is_top = eigenvalues[-3:] > min(2 * np.median(eigenvalues), 0.99 * eigenvalues[-1])
    depth -= depth.mean()
    return float(np.abs(depth @ scores[:, -3:][:, is_top]).max() / np.linalg.norm(depth))


def _describe_depth_effect(transform: ValueTransform, subsample: np.ndarray) -> list[str]:
    is_normalized = transform.library_shares is not None
    is_linear = transform.kind in ("linear", "selective")
    if not is_normalized and not (is_linear and value_inference.has_depth_effect(subsample)):
        return []
    totals = value_inference.compute_sample_totals(transform._invert_log_transform(subsample))
    correlation = _compute_depth_correlation(transform.transform_values(subsample), totals)
    if correlation <= max(_MAX_DEPTH_CORRELATION, 3 / np.sqrt(len(subsample))):
        return []
    advice = (
        "depth is normalized, so check whether it is confounded with the biology"
        if is_normalized
        else "if the totals are sequencing depth, pass --values counts"
    )
    return [f"A top component follows the sample totals (|r| = {correlation:.2f}); {advice}."]


def _find_skewed_features(raw: np.ndarray) -> np.ndarray:
    # scipy.stats.skew omits NaN one column at a time, which is two orders of magnitude slower.
    is_skewed = np.zeros(raw.shape[1], dtype=bool)
    for columns in iterate_chunks(*raw.shape[::-1], cells=CACHE_CELL_COUNT):
        chunk = raw[:, columns].astype(np.float64)
        counts = (~np.isnan(chunk)).sum(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            chunk = np.nan_to_num(chunk - np.nansum(chunk, axis=0) / counts, copy=False)
            squares = chunk * chunk
            variance = squares.sum(axis=0) / counts
            skew = np.einsum("ij,ij->j", squares, chunk) / counts / variance**1.5
            kurtosis = np.einsum("ij,ij->j", squares, squares) / counts / variance**2 - 3
        is_skewed[columns] = (np.abs(skew) > _MAX_SKEW) | (kurtosis > _MAX_EXCESS_KURTOSIS)
    return is_skewed
