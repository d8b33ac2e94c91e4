"""The two-dimensional t-SNE map of a latent space."""

import contextlib
import hashlib

import numpy as np
import pandas as pd

from tune_tae.core.storage import write_file_atomically
from tune_tae.io.table_writer import write_table
from tune_tae.reporting.figure import Figure
from tune_tae.reporting.plots import plot_scatter, select_subsample
from tune_tae.runs.directory import RunDirectory

MAX_LANDMARK_COUNT = 1500
MAP_CAPTION = (
    "A t-SNE map keeps each sample near its latent neighbors. The sizes of the groups and the "
    "distances between them have no meaning."
)
_MAX_PERPLEXITY, _ITERATION_COUNT, _BARNES_HUT_ANGLE = 30, 400, 0.8
_PLACEMENT_NEIGHBOR_COUNT = 3
_MAX_COLORED_LEVELS = 10
_MISSING_LEVEL = "(missing)"


def compute_tsne_coordinates(latent: np.ndarray) -> np.ndarray:
    """Compute a seeded t-SNE map.

    Above ``MAX_LANDMARK_COUNT`` samples, t-SNE runs on a random subset of that size, and each
    other sample is placed at the distance-weighted mean of its nearest subset samples.

    Parameters
    ----------
    latent : ndarray of shape (sample_count, latent_dim)

    Returns
    -------
    ndarray of shape (sample_count, 2)
    """
    from sklearn.manifold import TSNE
    from sklearn.neighbors import KNeighborsRegressor

    landmark_index = select_subsample(len(latent), MAX_LANDMARK_COUNT)
    landmarks = latent[landmark_index]
    coordinates = TSNE(
        perplexity=min(_MAX_PERPLEXITY, (len(landmarks) - 1) / 3),
        max_iter=_ITERATION_COUNT,
        angle=_BARNES_HUT_ANGLE,
        init="pca" if latent.shape[1] > 1 else "random",
        random_state=0,
    ).fit_transform(landmarks)
    if len(landmarks) == len(latent):
        return coordinates
    regressor = KNeighborsRegressor(_PLACEMENT_NEIGHBOR_COUNT, weights="distance")
    return regressor.fit(landmarks, coordinates).predict(latent)


def load_latent_map(run: RunDirectory, samples: pd.Index, latent: np.ndarray) -> np.ndarray:
    """Load the run's ``map.tsv``, or compute and save it if it is absent, edited or outdated.

    Parameters
    ----------
    run : RunDirectory
        A read-only directory is left unchanged.
    samples : Index of shape (sample_count,)
    latent : ndarray of shape (sample_count, latent_dim)

    Returns
    -------
    ndarray of shape (sample_count, 2)
    """
    map_path, checksum_path = run.path / "map.tsv", run.path / ".map.sha256"

    def compute_checksum() -> bytes:
        return hashlib.sha256(latent.tobytes() + map_path.read_bytes()).hexdigest().encode()

    with contextlib.suppress(OSError):
        if checksum_path.read_bytes() == compute_checksum():
            return pd.read_csv(map_path, sep="\t", usecols=["x", "y"]).to_numpy()
    coordinates = compute_tsne_coordinates(latent).astype(float).round(4)
    with contextlib.suppress(OSError):
        write_table(map_path, tabulate_latent_map(samples, coordinates))
        write_file_atomically(checksum_path, compute_checksum())
    return coordinates


def tabulate_latent_map(samples: pd.Index, coordinates: np.ndarray) -> pd.DataFrame:
    """Return the columns sample, x and y of ``map.tsv``."""
    return pd.DataFrame({"sample": samples, "x": coordinates[:, 0], "y": coordinates[:, 1]})


def plot_latent_map(
    coordinates: np.ndarray,
    values: pd.Series,
    *,
    sample_ids: pd.Index | None = None,
    is_categorical: bool = False,
) -> Figure:
    """Plot the map, colored by one column.

    Parameters
    ----------
    coordinates : ndarray of shape (sample_count, 2)
    values : Series of shape (sample_count,)
        Named after the column. Many distinct numbers get a color scale. Otherwise the most
        frequent levels get a color each.
    sample_ids : Index of shape (sample_count,), optional
        Ids to include in the tooltips and the data.
    is_categorical : bool
        Whether numbers are codes, such as batch numbers.
    """
    counts = values.value_counts()
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    is_numeric = numbers.count() == values.count()
    other_level = f"({len(counts) - _MAX_COLORED_LEVELS:,} others)"
    if is_numeric and len(counts) > _MAX_COLORED_LEVELS and not is_categorical:
        colors = numbers.to_numpy()
    else:
        frequent = sorted(counts.index[:_MAX_COLORED_LEVELS], key=float if is_numeric else str)
        levels = values.astype(str).where(values.isin(frequent), other_level)
        categories = dict.fromkeys([*map(str, frequent), other_level, _MISSING_LEVEL])
        colors = pd.Categorical(levels.where(values.notna(), _MISSING_LEVEL), list(categories))
    ids = {} if sample_ids is None else {"sample": sample_ids}
    return plot_scatter(
        f"Map of the latent space by {values.name}",
        pd.DataFrame(ids | {"x": coordinates[:, 0], "y": coordinates[:, 1], "value": colors}),
        "x",
        "y",
        "value",
        background=[other_level, _MISSING_LEVEL],
        x_title="t-SNE 1",
        y_title="t-SNE 2",
        color_title=str(values.name),
        caption=MAP_CAPTION,
        height=340,
    )
