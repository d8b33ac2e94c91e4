import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from analysis.api import cluster_samples, interpret_groups
from tune_tae import UserError

UP, DOWN = ([f"simgene{i:05d}" for i in index] for index in (range(5), range(5, 10)))


def read_table(path):
    return pd.read_csv(path, sep="\t")


def test_simulated_groups_are_detected_and_usable_in_interpret(finished_run, files, cli, tmp_path):
    run_path, out = shutil.copytree(finished_run.path, tmp_path / "run"), tmp_path / "out"
    (tmp_path / "a.gmt").write_text("\t".join(["up set", "", *UP]))
    sheet = read_table(files[1])
    sheet["OS.time"], sheet["OS"] = np.where(sheet["kind"] == "up", 1, 200) + sheet.index, 1
    latent = read_table(run_path / "latent.tsv").set_index("sample").loc[sheet["sample"]]
    coordinates = latent.filter(regex=r"^z\d")
    centroids = coordinates.groupby(sheet["kind"].to_numpy()).transform("mean")
    latent[coordinates.columns] = centroids + np.random.default_rng(0).normal(0, 0.01, (150, 4))
    latent.to_csv(run_path / "latent.tsv", sep="\t")
    sheet.to_csv(tmp_path / "sheet.tsv", sep="\t", index=False)
    options = ["--gene-sets", tmp_path / "a.gmt", "--samples", tmp_path / "sheet.tsv", "--top", 5]
    status, output, messages = cli("cluster", run_path, *options, "--out", out)
    assert status == 0
    assert "2 clusters, with a stability of" in output
    assert str(run_path) in messages.splitlines()[0]

    clusters = read_table(out / "clusters.tsv").merge(sheet)
    assert adjusted_rand_score(clusters["cluster"], clusters["kind"]) == 1
    up_cluster = clusters.query("kind == 'up'")["cluster"].iloc[0]
    markers = read_table(out / "markers.tsv").groupby("cluster")["gene"].agg(sorted)
    assert markers.to_dict() == {up_cluster: UP, 3 - up_cluster: DOWN}
    pathways = read_table(out / "pathways.tsv")
    assert pathways[["cluster", "fold_enrichment"]].to_numpy().tolist() == [[up_cluster, 300 / 5]]
    assert set(read_table(out / "associations.tsv").query("q < 0.01")["column"]) == {"kind", "OS"}
    assert read_table(out / "map.tsv").columns.tolist() == ["sample", "x", "y"]
    for path in (out / "clusters.html", run_path / "report.html"):
        page = path.read_text(encoding="utf-8")
        assert "Composition of the clusters by kind" in page
        # The report shows only the columns that the run uses.
        assert ("OS: Kaplan-Meier curves by cluster" in page) == (path.parent == out)
        assert sheet["sample"][0] not in page
        assert sheet["patient"][0] not in page

    for samples in (None, out / "clusters.tsv"):
        between = up_cluster, 3 - up_cluster
        result = interpret_groups(run_path, "cluster", between, top=5, samples=samples)
        assert sorted(result.genes["gene"][:5]) == UP
        assert "derived from the same latent space" in result.sentences[-1]


def test_gaussian_latent_reports_no_clusters_and_removes_stale_markers(finished_run, cli, tmp_path):
    run_path = shutil.copytree(finished_run.path, tmp_path / "run")
    latent = read_table(run_path / "latent.tsv")
    latent[["z1", "z2", "z3", "z4"]] = np.random.default_rng(0).standard_normal((len(latent), 4))
    latent.to_csv(run_path / "latent.tsv", sep="\t", index=False)
    assert "does not support this count" in " ".join(
        cli("cluster", run_path, "--clusters", 3)[1].split()
    )
    assert (run_path / "clustering/markers.tsv").exists()
    assert "No clusters" in cli("cluster", run_path)[1]
    assert set(read_table(run_path / "clustering/clusters.tsv")["cluster"]) == {1}
    assert not (run_path / "clustering/markers.tsv").exists()


@pytest.mark.parametrize(
    ("directory", "arguments", "message"),
    [
        (".", {"clusters": 1}, "clusters must be an integer >= 2, got 1"),
        (".", {"seed": -1}, "seed must be an integer >= 0, got -1"),
        (".", {"survival": "kind"}, "TIME,EVENT, got 'kind'"),
        ("model", {}, "is a model directory"),
    ],
)
def test_invalid_arguments_raise_user_error(finished_run, directory, arguments, message):
    with pytest.raises(UserError, match=message):
        cluster_samples(finished_run.path / directory, **arguments)
