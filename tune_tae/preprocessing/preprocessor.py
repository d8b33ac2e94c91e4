"""The preprocessing steps in order: value transform, selection, ComBat, imputation, unit range."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from tune_tae.core.chunks import iterate_chunks
from tune_tae.preprocessing.combat import ComBat
from tune_tae.preprocessing.feature_selection import (
    CACHE_CELL_COUNT,
    select_features,
    summarize_features,
)
from tune_tae.preprocessing.scale_check import (
    ScaleCheck,
    compute_scale_profiles,
    is_depth_normalized,
)
from tune_tae.preprocessing.value_transform import LogMode, ValueTransform, fit_value_transform

_VAE_CPG_COUNT, _VAE_GENE_COUNT = 100_000, 5_000


@dataclass
class Preprocessor:
    """A fitted map from raw values to features. It transforms each sample independently."""

    input_features: Annotated[list[str], Field(alias="inputs")]
    """Names of the columns that `transform` expects."""
    value_transform: Annotated[ValueTransform, Field(alias="values")]
    selected_feature_index: Annotated[np.ndarray, Field(alias="kept")]
    feature_means: Annotated[np.ndarray, Field(alias="means")]
    """Training mean of every input feature after the value transform."""
    non_negative: Annotated[bool, Field(alias="non_negative")]
    scale_check: Annotated[ScaleCheck, Field(alias="scale_check")]
    combat: Annotated[ComBat | None, Field(alias="combat")] = None
    unit_range: Annotated[np.ndarray | None, Field(alias="unit_range")] = None
    """Minimum and width, of shape (2, n_selected), that map each feature to [0, 1]."""
    imputes_before_combat: Annotated[bool, Field(alias="imputes_before_combat")] = True
    """True only in format version 1, whose ComBat also adjusts imputed values."""

    @property
    def selected_features(self) -> list[str]:
        """Names of the columns that `transform` returns."""
        return [self.input_features[index] for index in self.selected_feature_index]

    @property
    def is_bounded(self) -> bool:
        """Whether all features lie in [0, 1]."""
        return self.unit_range is not None or self.value_transform.kind == "betas"

    def transform(
        self,
        raw: np.ndarray,
        batch: np.ndarray | None = None,
        covariates: np.ndarray | None = None,
        *,
        impute: bool = True,
    ) -> np.ndarray:
        """Apply the fitted steps.

        Parameters
        ----------
        raw : ndarray of shape (n_samples, n_inputs)
            Raw values in the order of `input_features`; NaN is missing.
        batch : ndarray of shape (n_samples,), optional
            Batch names. Samples of an unknown batch are not corrected.
        covariates : ndarray of shape (n_samples, n_covariates), optional
            The covariates that ComBat was fitted with.
        impute : bool
            Whether to replace missing values by training means.

        Returns
        -------
        ndarray of shape (n_samples, n_selected)
        """
        index = self.selected_feature_index
        features = np.empty((len(raw), len(index)), dtype=np.float32)
        means = self.feature_means[index]
        for rows in iterate_chunks(*raw.shape, cells=CACHE_CELL_COUNT):
            values = self.value_transform.transform_values(raw[rows])
            chunk = values.take(index, axis=1, out=features[rows], mode="clip")
            if impute and self.imputes_before_combat:
                _impute_missing_values(chunk, means)
            if self.combat is not None and batch is not None:
                self.combat.adjust_values(
                    chunk, batch[rows], None if covariates is None else covariates[rows]
                )
            if impute and not self.imputes_before_combat:
                _impute_missing_values(chunk, means)
            self.apply_unit_range(chunk)
        return features

    def apply_unit_range(self, values: np.ndarray) -> None:
        """Scale and clip selected features to [0, 1] in place, if the features are bounded."""
        if self.unit_range is not None:
            values -= self.unit_range[0]
            values /= self.unit_range[1]
        if self.is_bounded:
            values.clip(0, 1, out=values)

    def invert_unit_range(self, features: np.ndarray) -> np.ndarray:
        """Map features to the scale of the value transform, such as log TPM."""
        if self.unit_range is None:
            return features
        return features * self.unit_range[1] + self.unit_range[0]

    def get_feature_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the uncorrected training mean and variance on the scale of `transform`."""
        mean = self.feature_means[self.selected_feature_index]
        variance = self.scale_check.feature_variance[self.selected_feature_index]
        self.apply_unit_range(mean)
        return mean, variance if self.unit_range is None else variance / self.unit_range[1] ** 2

    def inverse_transform(self, features: np.ndarray) -> np.ndarray:
        """Map features to the input scale, without batch effects; dropped inputs get their mean."""
        values = np.tile(self.feature_means, (len(features), 1))
        values[:, self.selected_feature_index] = self.invert_unit_range(features)
        return self.value_transform.invert_values(values)

    def drop_combat_step(self) -> "Preprocessor":
        """Return a copy that applies no batch correction."""
        return replace(self, combat=None)

    def compute_scale_profiles(self, raw: np.ndarray) -> np.ndarray:
        """Return the level and the spread of raw samples, of shape (2, n_samples)."""
        moments = self.feature_means, self.scale_check.feature_variance
        return np.hstack(
            [
                compute_scale_profiles(self.value_transform.transform_values(raw[rows]), *moments)
                for rows in iterate_chunks(*raw.shape)
            ]
        )

    def detect_scale_mismatch(self, raw: np.ndarray) -> np.ndarray:
        """Return a mask of the raw samples that cannot be on the scale of the training samples.

        Another log base, and TPM in place of counts, are properties of the whole matrix: they
        mark every sample.
        """
        transform, profiles = self.value_transform, self.compute_scale_profiles(raw)
        is_mismatch = self.scale_check.find_outliers(profiles)
        low = np.fmin.reduce(raw, axis=1)
        if transform.kind == "betas":
            high = np.fmax.reduce(raw, axis=1)
            is_mismatch |= (low * transform.scale < -0.5) | (high * transform.scale > 1.5)
        elif transform.kind == "logged":
            is_mismatch |= self.scale_check.has_shifted_spread(profiles)
        elif self.non_negative:
            is_mismatch |= low < 0
        return is_mismatch | (transform.is_integer and is_depth_normalized(raw))


def _impute_missing_values(values: np.ndarray, means: np.ndarray) -> None:
    if (is_missing := np.isnan(values)).any():
        np.copyto(values, means, where=is_missing)


def fit_preprocessor(
    raw: np.ndarray,
    feature_names: list[str],
    *,
    values: str | ValueTransform = "auto",
    top_features: int | None = None,
    batch: np.ndarray | None = None,
    covariates: np.ndarray | None = None,
    unit_range: bool = False,
    log_mode: LogMode = "all",
    version: Literal[1, 2] = 2,
) -> tuple[Preprocessor, list[str]]:
    """Fit the preprocessing on training samples.

    Parameters
    ----------
    raw : ndarray of shape (n_samples, n_inputs)
        Raw values; NaN is missing.
    feature_names : list of str
        Names of the columns of `raw`.
    values : str or ValueTransform
        Value kind, "auto" to infer it, or the transform of another fit whose decisions to reuse,
        so that all folds of a run agree.
    top_features : int, optional
        Number of features to keep, by median absolute deviation.
    batch : ndarray of shape (n_samples,), optional
        Batch names for ComBat.
    covariates : ndarray of shape (n_samples, n_covariates), optional
        Covariates whose effects ComBat preserves.
    unit_range : bool
        Whether to scale each feature to [0, 1].
    log_mode : {"all", "selective"}
        Which features of an inferred count or linear matrix are log-transformed.
    version : {1, 2}
        Format version of the run. Version 1 imputes before ComBat and applies no factor before
        the log; pass the run's stored kind as `values`.

    Returns
    -------
    preprocessor : Preprocessor
    notes : list of str
        The decisions, one sentence each.
    """
    notes: list[str] = []
    if isinstance(values, ValueTransform):
        transform = values.refit_statistics(raw)
    else:
        transform, notes = fit_value_transform(
            raw, feature_names, values, log_mode=log_mode, rescale=version > 1
        )
    transformed = transform.transform_values(raw)
    summary = summarize_features(transformed)
    is_betas = transform.kind == "betas"
    if unit_range and top_features is None:
        top_features = _VAE_CPG_COUNT if is_betas else _VAE_GENE_COUNT
    feature_index, feature_note = select_features(transformed, summary, top_features)
    notes.append(feature_note)
    preprocessor = Preprocessor(
        input_features=feature_names,
        value_transform=transform,
        selected_feature_index=feature_index,
        feature_means=summary.mean,
        non_negative=bool(summary.minimum.min() >= 0),
        scale_check=ScaleCheck.fit(transformed, summary),
        imputes_before_combat=version == 1,
    )
    fits_range = unit_range and not is_betas
    if batch is None and not fits_range:
        return preprocessor, notes

    if len(feature_index) < transformed.shape[1]:
        transformed = transformed.take(feature_index, axis=1)
    if preprocessor.imputes_before_combat:
        _impute_missing_values(transformed, summary.mean[feature_index])
    if batch is not None:
        preprocessor.combat = ComBat.fit(transformed, batch, covariates)
    if fits_range:
        if preprocessor.combat is not None and batch is not None:
            preprocessor.combat.adjust_values(transformed, batch, covariates)
        low, high = np.fmin.reduce(transformed, axis=0), np.fmax.reduce(transformed, axis=0)
        preprocessor.unit_range = np.stack([low, np.where(high > low, high - low, np.float32(1))])
        notes.append("Each feature is scaled to [0, 1] on the training set, for the VAE's loss.")
    return preprocessor, notes
