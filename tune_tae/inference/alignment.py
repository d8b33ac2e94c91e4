"""Alignment of a new cohort to a model's features, scale and batches."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tune_tae.core.chunks import iterate_chunks
from tune_tae.core.dataset import Dataset
from tune_tae.core.embedding_options import EmbeddingOptions
from tune_tae.core.errors import UserError, format_names
from tune_tae.inference.feature_matching import gather_features, match_features
from tune_tae.io import find_column, match_labels
from tune_tae.preprocessing.feature_selection import summarize_features
from tune_tae.preprocessing.preprocessor import Preprocessor
from tune_tae.preprocessing.value_transform import fit_value_transform

MIN_STANDARDIZED_SAMPLE_COUNT = 20
STANDARDIZATION_ASSUMPTION = (
    "Standardization assumes that this cohort has a similar mix of samples to the training set, "
    "and makes each sample's result depend on the other samples."
)
_STANDARDIZE_ADVICE = "for another platform or scale, pass --align standardize"


class AlignedSamples(NamedTuple):
    """New samples on the scale of a model's preprocessed features."""

    features: np.ndarray
    """Of shape (n_samples, n_selected); NaN is missing."""
    is_batch_corrected: np.ndarray
    is_off_scale: np.ndarray
    variance_fractions: np.ndarray | None
    """After mean imputation, the share of the training variance in the observed features."""
    notes: list[str]
    """Sentences that name no sample."""


def align_dataset(
    dataset: Dataset,
    preprocessor: Preprocessor,
    options: EmbeddingOptions,
    *,
    moments: tuple[np.ndarray, np.ndarray],
    batch_column: str | None,
    gene_map: pd.DataFrame | None,
    impute: bool,
) -> AlignedSamples:
    """Preprocess a new cohort for a model.

    Parameters
    ----------
    dataset : Dataset
    preprocessor : Preprocessor
    options : EmbeddingOptions
    moments : tuple of ndarray of shape (n_selected,)
        Training mean and variance of the preprocessed features, for standardization.
    batch_column : str or None
        The column that the model corrects for.
    gene_map : DataFrame or None
        Output of `read_gene_map`.
    impute : bool
        Whether missing values get the training means, as in format version 1.

    Raises
    ------
    UserError
        If too many features are missing, the scale differs, or the batch is not given.
    """
    notes: list[str] = []
    pairs = _match_model_features(dataset, preprocessor, gene_map, notes)
    input_count, index = len(preprocessor.input_features), preprocessor.selected_feature_index
    is_corrected, is_off_scale = np.zeros((2, len(dataset.X)), dtype=bool)
    if options.align == "standardize":
        values = _transform_cohort_values(dataset, options.values, notes)
        features = gather_features(values, pairs, input_count).take(index, axis=1)
        del values
        _standardize_features(features, *moments)
        _check_missing_values(features, slice(None), dataset, preprocessor, options, notes)
        if preprocessor.is_bounded:
            features.clip(0, 1, out=features)
        notes.append(STANDARDIZATION_ASSUMPTION)
        fractions = (
            _compute_variance_fractions(features, slice(None), moments[1]) if impute else None
        )
        if impute:
            np.copyto(features, moments[0], where=np.isnan(features))
        return AlignedSamples(features, is_corrected, is_off_scale, fractions, notes)
    if options.values != "auto":
        raise UserError(
            f"--values {options.values} requires --align standardize; without it, the matrix must "
            "contain the value type of the training data: "
            f"{preprocessor.value_transform.format_description()}"
        )
    is_additive = preprocessor.value_transform.kind not in ("logged", "betas")
    raw = gather_features(dataset.X, pairs, input_count, additive=is_additive)
    _check_missing_values(raw, index, dataset, preprocessor, options, notes)
    if options.check_scale:
        is_off_scale = _check_value_scale(raw, preprocessor)
    batch = None
    if preprocessor.combat is not None and batch_column is not None:
        if options.correct_batch:
            batch = match_batch_labels(
                dataset.obs, batch_column, preprocessor.combat.batches, notes
            )
            is_corrected = pd.notna(batch)
        else:
            notes.append(f"All {len(raw):,} samples stay unadjusted for {batch_column}.")
    fractions = _compute_variance_fractions(raw, index, moments[1]) if impute else None
    features = preprocessor.transform(raw, batch, impute=impute)
    return AlignedSamples(features, is_corrected, is_off_scale, fractions, notes)


def _compute_variance_fractions(
    values: np.ndarray, selected_columns: np.ndarray | slice, variance: np.ndarray
) -> np.ndarray:
    shares = np.zeros(values.shape[1], dtype=np.float32)
    shares[selected_columns] = variance / variance.sum()
    return 1 - np.hstack(
        [np.isnan(values[rows]) @ shares for rows in iterate_chunks(*values.shape)]
    )


def _match_model_features(
    dataset: Dataset, preprocessor: Preprocessor, gene_map: pd.DataFrame | None, notes: list[str]
) -> pd.DataFrame:
    pairs = match_features(dataset.feature_names, preprocessor.input_features, gene_map)
    if not pairs["target"].isin(preprocessor.selected_feature_index).any():
        advice = "pass --gene-map with a table that maps between the two identifier types"
        if gene_map is not None:
            example = format_names(gene_map.iloc[-1:].to_numpy().ravel())
            advice = (
                f"--gene-map must map between the identifier types, got pairs such as {example}"
            )
        raise UserError(
            "--data contains none of the model's features: got names such as "
            f"{format_names(dataset.feature_names[:3])}, expected names such as "
            f"{format_names(preprocessor.selected_features[:3])}; {advice}"
        )
    if gene_map is not None:
        notes.append(
            f"With --gene-map, {pairs['source'].nunique():,} of the matrix's "
            f"{len(dataset.feature_names):,} features match {pairs['target'].nunique():,} of the "
            "model's."
        )
    return pairs


def _transform_cohort_values(dataset: Dataset, values: str, notes: list[str]) -> np.ndarray:
    if len(dataset.X) < MIN_STANDARDIZED_SAMPLE_COUNT:
        raise UserError(
            f"--align standardize requires at least {MIN_STANDARDIZED_SAMPLE_COUNT} samples to "
            f"estimate each feature's mean and standard deviation, got {len(dataset.X)}; pass the "
            "whole cohort"
        )
    transform, value_notes = fit_value_transform(dataset.X, list(dataset.feature_names), values)
    notes += value_notes
    return transform.transform_values(dataset.X)


def _standardize_features(features: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> None:
    """Give each column `mean` and `variance` in place; a constant or sparse one becomes NaN."""
    summary = summarize_features(features)
    observed_counts = np.rint(summary.observed_fraction * len(features))
    is_usable = (summary.variance > 0) & (observed_counts >= MIN_STANDARDIZED_SAMPLE_COUNT / 2)
    features -= summary.mean
    features *= np.sqrt(variance / np.where(is_usable, summary.variance, np.nan))
    features += mean


def _check_missing_values(
    values: np.ndarray,
    selected_columns: np.ndarray | slice,
    dataset: Dataset,
    preprocessor: Preprocessor,
    options: EmbeddingOptions,
    notes: list[str],
) -> None:
    """Absent features and empty cells count alike, for each sample."""
    feature_count = len(preprocessor.selected_feature_index)
    missing_counts, is_absent = np.zeros(len(values), dtype=int), np.ones(feature_count, dtype=bool)
    for rows in iterate_chunks(*values.shape):
        is_missing = np.isnan(values[rows])
        if is_missing.any():
            missing_counts[rows] = np.count_nonzero(is_missing[:, selected_columns], axis=1)
        is_absent &= is_missing.all(axis=0)[selected_columns]
    absent_index = preprocessor.selected_feature_index[is_absent]
    names = format_names((preprocessor.input_features[index] for index in absent_index), 3)
    absent = f"is missing {len(absent_index):,} of the model's {feature_count:,} features ({names})"
    limit = options.missing_limit
    if (is_refused := missing_counts > limit * feature_count).any():
        problem = f"--data {absent}"
        if len(absent_index) <= limit * feature_count:
            samples = format_names(dataset.sample_ids[is_refused], 3)
            problem = (
                f"{is_refused.sum():,} sample(s) ({samples}) have missing values for up to "
                f"{missing_counts.max():,} of the model's {feature_count:,} features"
            )
        raise UserError(
            f"{problem}, expected at most {100 * limit:g}% (--max-missing {limit:g}); increase "
            f"--max-missing to impute the missing values or, {_STANDARDIZE_ADVICE}"
        )
    if len(absent_index):
        notes.append(f"The matrix {absent}.")
    if empty_count := missing_counts.sum() - len(absent_index) * len(values):
        sample_count = np.sum(missing_counts > len(absent_index))
        notes.append(f"The matrix has {empty_count:,} missing values in {sample_count:,} samples.")


def _check_value_scale(raw: np.ndarray, preprocessor: Preprocessor) -> np.ndarray:
    is_mismatch = preprocessor.detect_scale_mismatch(raw)
    if is_mismatch.mean() > 0.5:
        low, high = np.fmin.reduce(raw, axis=None), np.fmax.reduce(raw, axis=None)
        spread = np.median(preprocessor.compute_scale_profiles(raw)[1])
        raise UserError(
            f"the values of {is_mismatch.sum():,} of {len(raw):,} samples (from {low:g} to "
            f"{high:g}, with {spread:.2f} times the training standard deviation) do not match "
            f"the model's input scale, expected "
            f"{preprocessor.value_transform.format_description()}; "
            f"rescale --data, or pass --no-check-scale to skip this check; {_STANDARDIZE_ADVICE}"
        )
    return is_mismatch


def match_batch_labels(
    obs: pd.DataFrame, column: str, model_batches: list[str], notes: list[str]
) -> np.ndarray:
    """Return each sample's batch as the model spells it, or None if the model has no such batch.

    Raises
    ------
    UserError
        If `obs` has no value in `column`.
    """
    try:
        labels = obs[find_column(obs, column)]
    except UserError:
        labels = pd.Series(dtype=object)
    names = list(labels.dropna().unique())
    if not names:
        raise UserError(
            f"the model corrects for the batch column {column!r}, but --samples does not contain "
            "that column; pass a sample sheet with that column, or --no-correct-batch to skip the "
            "correction"
        )
    index = match_labels(names, model_batches)
    # Two batches that this sheet tells apart cannot both be one batch of the model.
    is_unique = ~pd.Index(index).duplicated(keep=False)
    matches = {
        name: model_batches[position]
        for name, position, unique in zip(names, index, is_unique, strict=True)
        if position >= 0 and (unique or name == model_batches[position])
    }
    if inexact := [f"{name!r} to {match!r}" for name, match in matches.items() if name != match]:
        more = f" and {len(inexact) - 8:,} more" if len(inexact) > 8 else ""
        notes.append(f"Matched the {column} {', '.join(inexact[:8])}{more}.")
    batch = np.array([matches.get(label) for label in labels], dtype=object)
    if (is_unknown := pd.isna(batch)).any():
        notes.append(
            f"{is_unknown.sum():,} samples stay unadjusted, as the model has no correction for "
            f"their {column} ({format_names(labels[is_unknown].fillna('unknown').unique())})."
        )
    return batch
