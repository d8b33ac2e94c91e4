from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_score

from tune_tae.reporting import latent_map


def test_samples_beyond_the_landmark_limit_are_placed_in_their_cluster(monkeypatch):
    monkeypatch.setattr(latent_map, "MAX_LANDMARK_COUNT", 60)
    labels = np.arange(600) % 3
    latent = np.random.default_rng(0).normal(size=(600, 5)) + 15 * np.eye(5)[labels]
    assert silhouette_score(latent_map.compute_tsne_coordinates(latent), labels) > 0.8


@pytest.mark.parametrize("shape", [(6, 1), (6, 8)])
def test_map_of_few_samples_or_one_dimension_is_finite(shape):
    coordinates = latent_map.compute_tsne_coordinates(np.random.default_rng(0).normal(size=shape))
    assert coordinates.shape == (6, 2)
    assert np.isfinite(coordinates).all()


def test_saved_map_is_reused_until_the_latent_or_the_file_changes(monkeypatch, tmp_path):
    compute_tsne_coordinates = Mock(side_effect=lambda latent: latent[:, :2])
    monkeypatch.setattr(latent_map, "compute_tsne_coordinates", compute_tsne_coordinates)
    run, samples, latent = SimpleNamespace(path=tmp_path), pd.Index(["a", "b", "c"]), np.eye(3)
    for _ in range(2):
        assert latent_map.load_latent_map(run, samples, latent).tolist() == latent[:, :2].tolist()
    assert compute_tsne_coordinates.call_count == 1
    assert latent_map.load_latent_map(run, samples, 2 * latent)[0, 0] == 2
    header, *rows = (tmp_path / "map.tsv").read_text().splitlines()
    assert header == "sample\tx\ty"
    (tmp_path / "map.tsv").write_text("\n".join([header, *reversed(rows)]))
    assert latent_map.load_latent_map(run, samples, 2 * latent)[0, 0] == 2


def test_numbers_get_a_color_scale_and_rare_levels_are_merged():
    coordinates, values = np.zeros((40, 2)), pd.Series([*map(str, range(39)), None], name="batch")
    numeric = latent_map.plot_latent_map(coordinates, values)
    assert {row["value"] for row in numeric.records} == {*range(39), None}
    categorical = latent_map.plot_latent_map(coordinates, values, is_categorical=True)
    counts = pd.DataFrame(categorical.records)["value"].value_counts()
    assert (len(counts), counts["(29 others)"], counts["(missing)"]) == (12, 29, 1)
