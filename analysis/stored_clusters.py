"""The latest cluster assignment of a run, which ``interpret`` reads as the column ``cluster``."""

import pandas as pd

from tune_tae.core.errors import UserError
from tune_tae.core.storage import read_versioned_json, write_json
from tune_tae.runs.directory import RunDirectory

CLUSTER_COLUMN = "cluster"
_FILE_NAME = "clusters.json"
_FORMAT_VERSION = 2


def save_clusters(run: RunDirectory, clusters: pd.Series) -> None:
    """Store `clusters`, indexed by sample id, with the identity of the run's selected model."""
    content = {"model": run.manifest.selected_trial, "clusters": clusters.astype(str).to_dict()}
    write_json(run.path / _FILE_NAME, {"format_version": _FORMAT_VERSION, **content})


def load_clusters(run: RunDirectory, sample_ids: pd.Index) -> pd.Series:
    """Return the cluster of each of `sample_ids`, as text.

    Raises
    ------
    UserError
        If the run's selected model has not been clustered.
    """
    path = run.path / _FILE_NAME
    content = read_versioned_json(path, _FORMAT_VERSION) if path.exists() else {}
    if content.get("model") != run.manifest.selected_trial:
        raise UserError(
            f"--label {CLUSTER_COLUMN} requires cluster assignments of the selected model, but "
            f"{run.path} contains none; run python -m analysis.cluster on it first"
        )
    return pd.Series(content.get("clusters"), dtype=object, name=CLUSTER_COLUMN).reindex(sample_ids)
