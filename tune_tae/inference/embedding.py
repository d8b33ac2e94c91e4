"""Embedding of a new cohort: alignment, imputation, encoding and out-of-distribution flags."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from tune_tae.core.dataset import Dataset
from tune_tae.core.embedding_options import EmbeddingOptions
from tune_tae.core.errors import UserError, format_names
from tune_tae.inference.alignment import align_dataset
from tune_tae.inference.calibration import FALSE_POSITIVE_RATE
from tune_tae.io import read_gene_map

if TYPE_CHECKING:
    from anndata import AnnData

    from tune_tae.inference.latent_model import LatentModel

OBSM_KEY = "X_tune_tae"
_LATENT_COLUMN_PATTERN = r"^z\d+$"


class Embedding(NamedTuple):
    """The result of `LatentModel.embed`.

    Attributes
    ----------
    table : DataFrame of shape (n_samples, n_columns)
        Indexed by sample: the coordinates ``z1``, ``z2``, ..., each target's predictions,
        ``batch_corrected`` if the model corrects for batches, ``reconstruction_error`` and
        ``out_of_distribution``.
    notes : list of str
        What was estimated, left unadjusted or flagged.
    sheet : DataFrame
        The sample annotations, in the same order.
    """

    table: pd.DataFrame
    notes: list[str]
    sheet: pd.DataFrame

    def to_anndata(self, adata: "AnnData | None" = None) -> "AnnData":
        """Put the coordinates in ``obsm["X_tune_tae"]`` and the other columns in ``obs``.

        Parameters
        ----------
        adata : AnnData, optional
            The embedded object; the result is a copy of its embedded samples. By default the
            result has the sample annotations and no features.
        """
        if adata is None:
            empty = np.empty((len(self.table), 0), dtype=np.float32)
            adata = Dataset(empty, pd.Index([], dtype=object), self.sheet).to_anndata()
        elif len(absent := self.table.index.difference(adata.obs_names)):
            raise UserError(
                f"adata is missing the embedded samples {format_names(absent, 3)}; pass the object "
                "that was embedded"
            )
        else:
            adata = adata[~adata.obs_names.duplicated()][self.table.index].to_memory(copy=True)
        latent = self.table.filter(regex=_LATENT_COLUMN_PATTERN)
        adata.obsm[OBSM_KEY] = latent.to_numpy()
        for name, column in self.table.drop(columns=latent.columns).items():
            # HDF5 reads a slash in a key as a group.
            adata.obs[str(name).replace("/", "_")] = column.array
        return adata


class EmbeddedCohort(NamedTuple):
    """The result of `embed_dataset`."""

    embedding: Embedding
    factor_scores: np.ndarray | None
    """Of shape (n_samples, n_factors), for `SampleIndex`; None in format version 1."""
    summary: list[str]
    """The notes on alignment, imputation and outliers, which name no sample."""


def load_gene_map(options: EmbeddingOptions) -> pd.DataFrame | None:
    """Read the table that `options.gene_map` names, if any."""
    return None if options.gene_map is None else read_gene_map(options.gene_map)


def embed_dataset(
    model: "LatentModel", dataset: Dataset, options: EmbeddingOptions
) -> EmbeddedCohort:
    """Embed a cohort that `LatentModel.read_dataset` has read.

    Raises
    ------
    UserError
        If the cohort cannot be aligned, or a sample carries too little of the model's signal.
    """
    factor_model, preprocessor = model.factor_model, model.preprocessor
    features, is_corrected, is_off_scale, signal_fractions, summary = align_dataset(
        dataset,
        preprocessor,
        options,
        moments=model.get_feature_moments(),
        batch_column=model.batch_column,
        gene_map=load_gene_map(options),
        impute=factor_model is None,
    )
    errors, is_outlier, scores = np.full(len(features), np.nan), [None] * len(features), None
    if factor_model is None:
        assert signal_fractions is not None
        is_incomplete, method = signal_fractions < 1, "set to their training means"
    else:
        posterior = factor_model.infer_posterior(features, len(model.dimension_names))
        errors, is_outlier = posterior.errors, list(factor_model.flag_outliers(posterior))
        scores, signal_fractions = posterior.scores, posterior.signal_fractions
        is_incomplete = posterior.observed_counts < features.shape[1]
        method = "estimated from the observed features of each sample"
    if is_incomplete.any():
        _check_signal_fraction(signal_fractions, dataset.sample_ids, options.min_signal)
        low, high = (f"{bound:.1%}" for bound in np.quantile(signal_fractions, [0, 1]).clip(0, 1))
        summary.append(
            f"Missing values were {method}. The observed features carry "
            f"{low if low == high else f'{low} to {high}'} of the model's signal."
        )
        if factor_model is not None and scores is not None:
            if options.align == "standardize":
                scores = (
                    factor_model.adapt_noise_variance(features, scores)
                    .infer_posterior(features)
                    .scores
                )
            model.impute_features(features, scores)

    table = model.tabulate_latent(model.encode(features), dataset.sample_ids)
    if preprocessor.combat is not None:
        table["batch_corrected"] = is_corrected
    table["reconstruction_error"] = errors.astype(np.float32)
    table["out_of_distribution"] = pd.array(is_outlier, "boolean" if scores is None else bool)
    summary.append(_describe_outliers(table["out_of_distribution"], options))
    notes = [*model.caveats, *dataset.notes, *summary]
    if is_off_scale.any():
        notes.append(
            f"The values of {format_names(dataset.sample_ids[is_off_scale])} are far outside the "
            "scale of the training samples, so their coordinates are unreliable."
        )
    return EmbeddedCohort(Embedding(table, notes, dataset.obs), scores, summary)


def find_in_sample_rows(model: "LatentModel", cohort: EmbeddedCohort) -> np.ndarray:
    """Return a mask of a supervised model's training and validation samples in `cohort`.

    The supervised dimensions separate their training samples by any target, even a random one.
    The mask, of shape (n_samples,), is all false for a model without such dimensions.
    """
    sample_ids, scores = cohort.embedding.table.index, cohort.factor_scores
    if model.supervised_projection is None or model.sample_index is None or scores is None:
        return np.zeros(len(sample_ids), dtype=bool)
    return model.sample_index.match_samples(sample_ids, scores).is_known


def annotate_in_sample_rows(model: "LatentModel", cohort: EmbeddedCohort) -> Embedding:
    """Return the embedding of `cohort`, with a note on the samples of `find_in_sample_rows`."""
    embedding, is_in_sample = cohort.embedding, find_in_sample_rows(model, cohort)
    if not is_in_sample.any():
        return embedding
    note = (
        f"{is_in_sample.sum():,} of {len(is_in_sample):,} samples were in this supervised model's "
        "training or validation set. It separates its training samples by any target, even a "
        "random one, so plot and test those with the coordinates in the run's latent.tsv."
    )
    return embedding._replace(notes=[*embedding.notes, note])


def _check_signal_fraction(fractions: np.ndarray, sample_ids: pd.Index, min_signal: float) -> None:
    if (is_refused := fractions.clip(0) < min_signal - 1e-6).any():
        raise UserError(
            f"the minimum signal fraction in the observed features of {is_refused.sum():,} "
            f"sample(s) ({format_names(sample_ids[is_refused], 3)}) is "
            f"{max(fractions.min(), 0):.0%}, expected at least {min_signal:.0%} (--min-signal); "
            "pass more of the model's features, with --gene-map if the names differ, or train a "
            "model on the shared features"
        )


def _describe_outliers(is_outlier: pd.Series, options: EmbeddingOptions) -> str:
    if is_outlier.isna().all():
        return (
            "This model has format version 1 and no calibration, so reconstruction_error and "
            "out_of_distribution are empty; python -m tune_tae.export --refit gives one that has."
        )
    note = (
        f"Out of distribution: {is_outlier.sum():,} of {len(is_outlier):,} samples are flagged, "
        f"against {FALSE_POSITIVE_RATE:.1%} of held-out samples from the training cohort."
    )
    if is_outlier.mean() <= 0.25:
        return note
    if options.align == "standardize":
        return f"{note} The noise of another platform also raises the error."
    return f"{note} The coordinates and predictions of flagged samples are unreliable."
