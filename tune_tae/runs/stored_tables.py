"""The tables of a run: sample sheet, split, latent coordinates and results."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError
from tune_tae.core.storage import write_file_atomically
from tune_tae.io.table_writer import escape_formula, write_table
from tune_tae.runs.directory import RunDirectory


def save_sample_sheet(run: RunDirectory, obs: pd.DataFrame) -> None:
    """Write ``sheet.parquet``, which keeps names exactly; text tables escape formulas."""
    write_file_atomically(
        run.sheet_path, obs.rename_axis(None).astype("string").to_parquet(index=True)
    )


def load_sample_sheet(run: RunDirectory) -> pd.DataFrame:
    """Read the sample sheet, indexed by sample id, with text or None in each cell."""
    try:
        obs = pd.read_parquet(run.sheet_path).astype(object)
    except (ValueError, OSError) as error:
        if not run.sheet_path.exists():
            raise
        raise _create_corruption_error(run.sheet_path) from error
    return obs.where(obs.notna(), None)


def save_sample_assignment(run: RunDirectory, assignment: pd.DataFrame) -> None:
    """Write ``split.tsv`` and ``groups.tsv`` from a table like `load_sample_assignment`'s."""
    table = assignment.rename_axis("sample").reset_index()
    write_table(run.groups_path, table[["sample", "group"]])
    write_table(run.split_path, table.drop(columns="group"))


def load_sample_assignment(run: RunDirectory, sample_ids: pd.Index) -> pd.DataFrame:
    """Read the partition, fold and group of each sample.

    Returns
    -------
    DataFrame
        Indexed by `sample_ids`, with ``part`` (train, validation or test), ``group`` (an integer
        per subject) and, under cross-validation, ``fold`` (from 1; missing for test samples).
    """
    has_folds = run.manifest.preprocessing["folds"] > 1
    table = _read_sample_table(run.split_path, sample_ids, ["part", *["fold"] * has_folds])
    if has_folds:
        table["fold"] = pd.to_numeric(table["fold"], errors="coerce").astype("Int64")
    if run.manifest.created_format_version == 1:
        return table.assign(group=_derive_groups(run).loc[sample_ids])
    return table.assign(group=_read_sample_table(run.groups_path, sample_ids, ["group"])["group"])


def load_latent(run: RunDirectory, sample_ids: pd.Index, dimension_names: list[str]) -> np.ndarray:
    """Read the selected model's coordinates, of shape (n_samples, n_dimensions)."""
    return _read_sample_table(run.latent_path, sample_ids, dimension_names).to_numpy(np.float32)


def save_result_table(run: RunDirectory, path: Path, table: pd.DataFrame) -> None:
    """Write a table of results with the run's caveats, and put its length in the manifest."""
    caveats = run.manifest.caveats
    write_table(path, table.assign(note=" ".join(caveats)) if caveats else table)
    run.manifest.table_row_counts[path.name] = len(table)


def load_test_results(run: RunDirectory) -> pd.DataFrame | None:
    """Read ``test_results.csv``, indexed by method; None if the run has no current one."""
    return _load_result_table(run, run.test_results_path, index_col="name")


def load_target_results(run: RunDirectory) -> pd.DataFrame | None:
    """Read ``target_results.csv``; None if the run has no current one."""
    table = _load_result_table(run, run.target_results_path, converters={"target": str})
    if table is not None:
        names = [target["name"] for target in run.manifest.preprocessing["targets"]]
        table["target"] = table["target"].map({escape_formula(name): name for name in names})
    return table


def _load_result_table(run: RunDirectory, path: Path, **options: Any) -> pd.DataFrame | None:
    row_count = run.manifest.table_row_counts.get(path.name)
    if not run.is_finished or row_count is None:
        return None
    table = _read_untruncated_table(path, **options)
    if len(table) != row_count:
        raise _create_corruption_error(path)
    return table


def _read_sample_table(path: Path, sample_ids: pd.Index, columns: list[str]) -> pd.DataFrame:
    """Select rows by id, since users may sort a table and save it."""
    table = _read_untruncated_table(path, sep="\t", dtype={"sample": str}, keep_default_na=False)
    stored_ids = [escape_formula(sample_id) for sample_id in sample_ids]
    try:
        table = table.drop_duplicates("sample").set_index("sample").loc[stored_ids, columns]
    except KeyError:
        raise _create_corruption_error(path) from None
    return table.set_axis(sample_ids)


def _read_untruncated_table(path: Path, **options: Any) -> pd.DataFrame:
    content = path.read_bytes()
    if not content.endswith(b"\n"):
        raise _create_corruption_error(path)
    try:
        return pd.read_csv(io.BytesIO(content), **options)
    except ValueError:
        raise _create_corruption_error(path) from None


def _create_corruption_error(path: Path) -> UserError:
    return UserError(
        f"{path} is truncated or corrupt (samples or columns are missing); restore it from a backup"
    )


def _derive_groups(run: RunDirectory) -> pd.Series:
    """Version 1 stored no groups, so they are derived from its sample sheet."""
    from tune_tae.model_selection import detect_subjects, merge_groups

    obs, decisions = load_sample_sheet(run), run.manifest.preprocessing
    keys = [obs.index.to_series()]
    if decisions["group"]:
        keys += detect_subjects(obs, None, [decisions["label"]] if decisions["label"] else []).keys
        keys += [obs[decisions["group"]]] if decisions["group"] in obs else []
    return pd.Series(merge_groups(*keys), obs.index)
