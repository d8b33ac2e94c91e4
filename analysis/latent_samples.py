"""The samples that an analysis works on: a run's own, or new ones that a model embeds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tune_tae.core.embedding_options import EmbeddingOptions
from tune_tae.core.errors import UserError
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.inference.embedding import embed_dataset, find_in_sample_rows
from tune_tae.inference.latent_model import LatentModel, Table
from tune_tae.io import read_sample_sheet
from tune_tae.model_selection import PARTITIONS, TRAIN, Split, detect_subjects, merge_groups
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.stored_tables import load_latent, load_sample_assignment, load_sample_sheet

_MATCH_TOLERANCE = 0.1


@dataclass
class LatentSamples:
    """Samples with their latent coordinates.

    Attributes
    ----------
    obs : DataFrame of shape (n_samples, n_columns)
        Sample sheet, indexed by sample id.
    latent : ndarray of shape (n_samples, latent_dim)
    groups : ndarray of shape (n_samples,)
        Subject codes.
    split : Split or None
        The run's split; None for new samples.
    is_seen : ndarray of bool of shape (n_samples,)
        Whether the model may have been trained on the sample.
    notes : list of str
    """

    obs: pd.DataFrame
    latent: np.ndarray
    groups: np.ndarray
    split: Split | None
    is_seen: np.ndarray
    notes: list[str]


def load_run_samples(
    model: LatentModel,
    run: RunDirectory,
    samples: Table | None,
    hints: LayoutHints,
    columns: list[str],
) -> LatentSamples:
    """Load the samples of `run`, with the sheet `samples` in place of its own if given.

    The coordinates are those of ``latent.tsv``, where a training sample's supervised coordinates
    come from a fit that excludes its subject.
    """
    obs = load_sample_sheet(run)
    latent = load_latent(run, obs.index, model.dimension_names).astype(float)
    assignment = load_sample_assignment(run, obs.index)
    fold_numbers = assignment.get("fold")
    split = Split.from_partitions(
        pd.Index(PARTITIONS).get_indexer(assignment["part"]),
        None if fold_numbers is None else fold_numbers.to_numpy(int, na_value=0) - 1,
    )
    groups, notes = assignment["group"].to_numpy(), list(model.caveats)
    if run.protocol.splits_by_sample:
        groups = _merge_subjects(groups, obs, list_target_columns(model))
    if samples is not None:
        obs = read_sample_sheet(samples, obs.index, hints=hints, columns=columns, notes=notes)
        groups = _merge_subjects(groups, obs, columns)
    return LatentSamples(obs, latent, groups, split, split.partitions == TRAIN, notes)


def embed_new_samples(
    model: LatentModel,
    run: RunDirectory | None,
    data: Table,
    samples: Table | None,
    options: EmbeddingOptions,
    columns: list[str],
) -> LatentSamples:
    """Embed the matrix `data`, whose sheet is `samples`.

    A supervised model separates its own training samples even on a random target. Those of `run`
    are recognized by id and learned coordinates, and take their coordinates from ``latent.tsv``.
    Any others that the model recognizes are dropped, and a `UserError` is raised if none is left.
    """
    dataset = model.read_dataset(data, samples, options, columns)
    keys = detect_subjects(dataset.obs, dataset.X, columns).keys
    subjects = pd.Series(merge_groups(pd.Series(dataset.obs.index), *keys), dataset.obs.index)
    cohort = embed_dataset(model, dataset, options)
    table, notes, obs = cohort.embedding
    latent = table[model.dimension_names].to_numpy(dtype=float)
    is_seen, is_in_sample = np.ones(len(obs), dtype=bool), find_in_sample_rows(model, cohort)
    if (supervised_dims := model.hyperparameters.get("supervised_dims", 0)) and run is not None:
        stored = load_run_samples(model, run, None, options, [])
        index = stored.obs.index.get_indexer(obs.index)
        errors = np.abs(latent - stored.latent[index])[:, :-supervised_dims].max(axis=1)
        is_stored = (index >= 0) & (errors <= _MATCH_TOLERANCE * stored.latent.std())
        latent[is_stored] = stored.latent[index[is_stored]]
        is_seen, is_in_sample = is_stored & stored.is_seen[index], is_in_sample & ~is_stored
    if is_in_sample.any():
        finding = (
            f"{is_in_sample.sum():,} of {len(obs):,} samples of --data were in the training or "
            "validation set of this supervised model, whose in-sample coordinates are overfitted "
            "to the targets"
        )
        remedy = "pass the run directory without --data to use their leave-subject-out coordinates"
        if is_in_sample.all():
            raise UserError(f"{finding}; {remedy}")
        notes.append(f"{finding}. They are excluded; {remedy}.")
    keep, groups = ~is_in_sample, subjects[obs.index].to_numpy()
    return LatentSamples(obs[keep], latent[keep], groups[keep], None, is_seen[keep], notes)


def list_target_columns(model: LatentModel) -> list[str]:
    """Return the sample sheet columns on which the search selected `model`."""
    return [column for target in model.targets for column in target.columns]


def _merge_subjects(
    groups: np.ndarray, obs: pd.DataFrame, exclude_columns: list[str]
) -> np.ndarray:
    """Merge `groups` with the subjects that the headings and ids of `obs` identify."""
    return merge_groups(pd.Series(groups), *detect_subjects(obs, None, exclude_columns).keys)
