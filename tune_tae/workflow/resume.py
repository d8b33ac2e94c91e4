"""Reuse of a run's stored decisions, and the checks that its data is unchanged."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tune_tae import model_selection
from tune_tae.core.config import SplitConfig
from tune_tae.core.dataset import Dataset
from tune_tae.core.errors import UserError
from tune_tae.core.options import FILE_OPTIONS, SearchOptions, format_cli_option
from tune_tae.core.serialization import deserialize_record
from tune_tae.evaluation.targets import TARGET_KINDS
from tune_tae.runs import stored_tables
from tune_tae.runs.directory import RunDirectory
from tune_tae.training.training_data import TrainingSpec
from tune_tae.training.trial_data import TrialData
from tune_tae.workflow.assignment import SampleAssignment
from tune_tae.workflow.checksums import compute_fingerprint, get_used_columns
from tune_tae.workflow.prepare import PreparedData

_FINGERPRINT_TOLERANCE, _R2_TOLERANCE = 5e-3, 1e-4


def require_input_files(options: SearchOptions) -> None:
    """Raise a `UserError` if a file that the stored options name has been moved or deleted."""
    for name in FILE_OPTIONS:
        path = Path(getattr(options, name) or "")
        if path.is_absolute() and not path.exists():
            raise UserError(
                f"input file not found: {path}; pass its new path with {format_cli_option(name)}"
            )


def verify_checksums(run: RunDirectory, checksums: dict[str, str]) -> None:
    """Raise a `UserError` if one of `checksums` differs from the stored one."""
    for name, checksum in checksums.items():
        if run.manifest.checksums.get(name, checksum) != checksum:
            sources = {"matrix": run.options.data, "split": str(run.split_path)}
            source = sources.get(name) or run.options.samples or run.options.data
            raise _create_mismatch_error(run, name, source)


def restore_sample_assignment(run: RunDirectory, dataset: Dataset) -> SampleAssignment:
    """Return the run's stored targets, groups and split, in the sample order of `dataset`."""
    decisions, obs = run.manifest.preprocessing, dataset.obs
    table = stored_tables.load_sample_assignment(run, obs.index)
    partitions = pd.Index(model_selection.PARTITIONS).get_indexer(table["part"])
    fold_ids = table["fold"].fillna(0).to_numpy(int) - 1 if "fold" in table else None
    assignment = SampleAssignment(
        targets=[
            deserialize_record(TARGET_KINDS.get_entry(target["kind"]), target, run.path)
            for target in decisions["targets"]
        ],
        groups=table["group"].to_numpy(),
        group_names=decisions.get("groups") or [decisions["group"]] * bool(decisions["group"]),
        split=model_selection.Split.from_partitions(partitions, fold_ids),
        config=SplitConfig.from_options(run.options),
    )
    if source := run.options.split:
        named = model_selection.read_predefined_partitions(obs, source)
        if fold_ids is not None:
            named[named == model_selection.VALIDATION] = model_selection.TRAIN
        # Validation samples may have been drawn from the named training samples.
        is_drawn = (named == model_selection.TRAIN) & (partitions == model_selection.VALIDATION)
        if np.any((named != partitions) & (named != model_selection.UNASSIGNED) & ~is_drawn):
            raise _create_mismatch_error(run, "split", source)
    stored_obs = stored_tables.load_sample_sheet(run).loc[obs.index]
    for key, name in get_used_columns(assignment, decisions["batch"]).items():
        if name in stored_obs and name not in obs:
            raise _create_mismatch_error(run, key, run.options.samples or run.options.data)
        version = run.manifest.created_format_version
        if name in obs and _is_same_column(obs[name], stored_obs[name], version):
            obs[name] = stored_obs[name]
    dataset.notes.append(
        f"Split: {assignment.split.format_partition_sizes()}, with the run's stored targets "
        "and groups."
    )
    return assignment


def restore_training_spec(run: RunDirectory, training_spec: TrainingSpec) -> TrainingSpec:
    """Return `training_spec` with the preprocessing of the format version that created the run."""
    if run.manifest.created_format_version > 1:
        return training_spec
    kind = run.manifest.preprocessing["values"]
    config = replace(training_spec.config, values="auto" if kind == "selective" else kind)
    return replace(training_spec, config=config, preprocessing_version=1)


def verify_preprocessing(run: RunDirectory, prepared: PreparedData) -> None:
    """Raise a `UserError` unless the refitted preprocessing is the one that the trials used."""
    stored, refitted = run.manifest.preprocessing, prepared.summarize_preprocessing()
    for name in ("values", "features", "batches", "components"):
        if refitted[name] != stored[name]:
            raise _create_refit_error(run, f"{name} is {refitted[name]}, expected {stored[name]}")
    fingerprint = run.manifest.fingerprint
    if fingerprint and not np.allclose(
        compute_fingerprint(prepared.final), fingerprint, rtol=0, atol=_FINGERPRINT_TOLERANCE
    ):
        raise _create_refit_error(run, "the network inputs differ")


def verify_folds(run: RunDirectory, data: TrialData) -> None:
    """Raise a `UserError` unless PCA reaches its stored validation R² on the refitted folds."""
    for latent_dim, metrics in data.pca_metrics.items():
        r2 = metrics["reconstruction_r2"]
        stored_r2 = run.manifest.pca_metrics.get(str(latent_dim), {}).get("reconstruction_r2", r2)
        if abs(r2 - stored_r2) > _R2_TOLERANCE:
            raise _create_refit_error(run, f"PCA's R² is {r2:.4f}, expected {stored_r2:.4f}")


def _is_same_column(current: pd.Series, stored: pd.Series, format_version: int) -> bool:
    """Whether two readings differ only in the spelling of numbers, such as 53 and 53.0."""
    numbers = [pd.to_numeric(column, errors="coerce").astype(float) for column in (current, stored)]
    is_numeric = numbers[0].count() == current.count() == stored.count()
    if is_numeric and numbers[0].equals(numbers[1]):
        return True
    if format_version > 1:
        return False
    # Version 1 knew fewer missing-value markers, and always merged labels that differ by case.
    is_present = current.notna()
    return (
        current[is_present]
        .map(str.casefold)
        .equals(stored[is_present].fillna("").map(str.casefold))
    )


def _create_mismatch_error(run: RunDirectory, name: str, source: str | None) -> UserError:
    return UserError(
        f"the {name} from {source} differs from the {name} recorded in {run.path}; restore the "
        "original input, or start a new run under another --name"
    )


def _create_refit_error(run: RunDirectory, difference: str) -> UserError:
    versions = ", ".join(
        f"{name} {run.manifest.versions.get(name)}" for name in ("tune-tae", "numpy")
    )
    return UserError(
        "preprocessing with the installed package versions does not reproduce the stored results "
        f"of {run.path} ({difference}); install the original versions ({versions}), or start a new "
        "run under another --name"
    )
