import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.inference.cohorts import LATENT_COLUMNS, simulate_cohort
from tests.support import create_small_cohort
from tune_tae import UserError, load_model

STORED_V1 = Path(__file__).parents[1] / "stored" / "v1"
MATRIX, SHEET = simulate_cohort(60, 2)


def test_copied_model_reproduces_the_latent_of_its_run_without_ray(cohort_run, tmp_path):
    shutil.copytree(cohort_run.path / "model", tmp_path / "copy")
    simulate_cohort()[0].to_csv(tmp_path / "matrix.csv")
    script = "import sys; sys.modules.update(ray=None, optuna=None); import tune_tae.__main__ as m"
    arguments = ["embed", "copy", "--data", "matrix.csv", "--out", "z.csv"]
    command = [sys.executable, "-c", f"{script}; m.main()", *arguments]
    subprocess.run(command, cwd=tmp_path, check=True)
    table = pd.read_csv(tmp_path / "z.csv", index_col=0)
    expected = pd.read_csv(cohort_run.path / "latent.tsv", sep="\t", index_col=0).loc[table.index]
    np.testing.assert_allclose(table[LATENT_COLUMNS], expected[LATENT_COLUMNS], atol=1e-4)
    assert table["prediction"].equals(expected["prediction"])


def test_model_files_contain_no_code_and_no_sample_id(cohort_run):
    paths = list((cohort_run.path / "model").iterdir())
    assert {path.suffix for path in paths} == {".json", ".safetensors"}
    assert not any(b"c1s0" in path.read_bytes() for path in paths)


@pytest.mark.parametrize("name", ["tae", "vae"])
def test_version_1_model_embeds_as_before_and_after_saving_as_version_2(name, tmp_path):
    expected = pd.read_csv(STORED_V1 / name / "latent.tsv", sep="\t", index_col=0)
    model = load_model(STORED_V1 / name / "model")
    model.save(tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["format_version"] == 2
    for loaded in (model, load_model(tmp_path)):
        table, notes, _ = loaded.embed(STORED_V1 / "matrix.tsv", STORED_V1 / "samples.tsv")
        pd.testing.assert_frame_equal(
            table.loc[expected.index, expected.columns], expected, check_dtype=False, atol=1e-5
        )
        assert table["out_of_distribution"].isna().all()
        assert any("format version 1" in note for note in notes)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: content[: len(content) // 2].ljust(len(content), b"\0"),
        lambda content: content[:-1] + bytes([content[-1] ^ 1]),
        lambda content: content[:-100],
    ],
    ids=["half zeroed", "one bit", "truncated"],
)
def test_corrupt_arrays_fail_the_checksum(cohort_run, tmp_path, version, corrupt):
    source = STORED_V1 / "tae" if version == 1 else cohort_run.path
    (path,) = shutil.copytree(source / "model", tmp_path / "model").glob("*.safetensors")
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(UserError, match="checksum"):
        load_model(tmp_path / "model")


def test_incomplete_or_newer_model_is_refused(cohort_run, tmp_path):
    directory = shutil.copytree(cohort_run.path / "model", tmp_path / "model")
    next(directory.glob("*.safetensors")).unlink()
    with pytest.raises(UserError, match="is incomplete"):
        load_model(directory)
    (directory / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="format version 99"):
        load_model(directory)


@pytest.mark.parametrize("suffix", [".tsv", ".parquet", ".h5ad"])
def test_embed_names_its_run_and_replaces_its_own_output(
    cohort_run, new_files, cli, tmp_path, suffix
):
    path = tmp_path / f"z{suffix}"
    for _ in range(2):
        status, _, messages = cli("embed", cohort_run.path, "--data", new_files[0], "--out", path)
        assert status == 0
    assert f"Run {cohort_run.path}" in messages
    assert "of 60 samples are flagged" in messages
    if suffix == ".tsv":
        assert path.read_text().count("\tfalse\n") > 50
    else:
        table = pd.read_parquet(path) if suffix == ".parquet" else anndata.read_h5ad(path).obs
        assert table["out_of_distribution"].dtype == bool


@pytest.mark.parametrize("link", ["file", "directory"])
def test_link_to_the_latent_of_a_run_is_refused(cohort_run, new_files, cli, tmp_path, link):
    latent_path = cohort_run.path / "latent.tsv"
    content = latent_path.read_bytes()
    (tmp_path / "link.tsv").symlink_to(latent_path if link == "file" else cohort_run.path)
    path = tmp_path / "link.tsv" / ("" if link == "file" else "latent.tsv")
    assert cli("embed", cohort_run.path, "--data", new_files[0], "--out", path)[0] == 1
    assert latent_path.read_bytes() == content


def create_anndata():
    adata = anndata.AnnData(2**MATRIX, obs=SHEET.copy(), obsm={"X_own": np.ones((60, 2))})
    adata.layers["log2"] = sparse.csr_matrix(MATRIX.to_numpy())
    return adata


def test_embed_reads_an_anndata_layer_and_annotates_a_copy(cohort_run):
    adata, expected = create_anndata(), cohort_run.model.embed(MATRIX).table
    embedding = cohort_run.model.embed(adata, layer="log2")
    for annotated in (embedding.to_anndata(adata), embedding.to_anndata()):
        np.testing.assert_allclose(
            annotated.obsm["X_tune_tae"], expected[LATENT_COLUMNS], atol=1e-5
        )
        assert list(annotated.obs["prediction"]) == list(expected["prediction"])
    assert "prediction" not in adata.obs


def test_scanpy_computes_neighbors_from_the_written_file(cohort_run, cli, tmp_path):
    create_anndata().write_h5ad(tmp_path / "in.h5ad")
    arguments = ["embed", cohort_run.path, "--data", tmp_path / "in.h5ad", "--layer", "log2"]
    assert cli(*arguments, "--out", tmp_path / "out.h5ad")[0] == 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        scanpy = pytest.importorskip("scanpy")
        adata = scanpy.read_h5ad(tmp_path / "out.h5ad")
        # The default method would spend most of the test compiling UMAP.
        scanpy.pp.neighbors(adata, n_neighbors=5, use_rep="X_tune_tae", method="gauss")
    rows, columns = adata.obsp["distances"].nonzero()
    status = adata.obs["status"].to_numpy()
    assert np.mean(status[rows] == status[columns]) > 0.9
    assert ("X_own" in adata.obsm, "log2" in adata.layers) == (True, True)
    adata.write_h5ad(tmp_path / "out.h5ad")
    for name in ("in.h5ad", "out.h5ad"):
        assert cli(*arguments, "--out", tmp_path / name)[0] == 1


@pytest.mark.parametrize("rank", [1, 11], ids=["stored weights", "retrained"])
def test_exported_trial_has_the_reconstruction_of_its_table_row(finished_run, cli, tmp_path, rank):
    row, (matrix, sheet) = finished_run.table.iloc[rank], create_small_cohort()
    assert len(list(finished_run.path.glob(f"trials/{row['trial']:04d}/weights-*"))) == (rank < 10)
    assert (
        cli("export", finished_run.path, "--trial", row["trial"], "--out", tmp_path / "m")[0] == 0
    )
    model = load_model(tmp_path / "m")
    parts = pd.read_csv(finished_run.path / "split.tsv", sep="\t", index_col=0)["part"][
        matrix.index
    ]
    features = model.preprocessor.transform(matrix.to_numpy(), sheet["lab"].to_numpy())
    held_out = features[parts == "validation"]
    error = np.square(model.decode(model.encode(held_out)) - held_out).sum()
    total = np.square(held_out - features[parts == "train"].mean(axis=0)).sum()
    assert 1 - error / total == pytest.approx(row["reconstruction_r2"], abs=1e-5)
    assert model.embed(matrix, sheet).table["out_of_distribution"].mean() < 0.1
