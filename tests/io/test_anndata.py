"""AnnData objects and h5ad files."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.io.tables import (
    GENES,
    SAMPLES,
    TISSUES,
    assert_matrix_equal,
    create_matrix,
    has_note,
    read_dataset_with_hints,
)
from tune_tae.core.dataset import Dataset
from tune_tae.core.errors import UserError
from tune_tae.io import read_dataset

OBS = {"tissue": TISSUES, "run": ["1", "2", None, "1"]}


def create_anndata(storage=np.array):
    obs = pd.DataFrame({"tissue": pd.Categorical(TISSUES), "run": [1.0, 2.0, np.nan, 1.0]}, SAMPLES)
    values = create_matrix().T.to_numpy()
    adata = anndata.AnnData(storage(values), obs, pd.DataFrame(index=GENES))
    adata.layers["counts"] = storage(values.round())
    adata.raw = adata[:, :3].copy()
    return adata


@pytest.mark.parametrize("storage", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_layer_is_read_from_objects_and_files(tmp_path, storage):
    adata, path = create_anndata(storage), tmp_path / "m.h5ad"
    adata.write_h5ad(path)
    matrices = {
        None: create_matrix(),
        "counts": create_matrix().round(),
        "raw": create_matrix()[:3],
    }
    for layer, expected in matrices.items():
        datasets = [
            read_dataset_with_hints(each, columns=["tissue"], layer=layer) for each in (adata, path)
        ]
        assert has_note(datasets[0], "--layer", "'counts'") == (layer is None)
        for dataset in [*datasets, Dataset.from_anndata(adata, layer)]:
            assert_matrix_equal(dataset, expected)
            assert dataset.obs.to_dict("list") == OBS


def test_absent_matrix_error_lists_the_layers(tmp_path):
    adata, path = create_anndata(), tmp_path / "m.h5ad"
    with pytest.raises(UserError, match=r"'tpm'.*--layer.*'X', 'raw', 'counts'"):
        read_dataset_with_hints(adata, layer="tpm")
    adata.X = None
    adata.write_h5ad(path)
    with pytest.raises(UserError, match=r"no matrix 'X'.*--layer.*'counts'"):
        read_dataset(path)
    with pytest.raises(UserError, match="--layer 'counts' requires an AnnData"):
        read_dataset_with_hints(create_matrix(), layer="counts")


def test_other_elements_of_an_h5ad_file_are_not_read(tmp_path):
    path = tmp_path / "m.h5ad"
    create_anndata(sparse.csr_matrix).write_h5ad(path)
    with h5py.File(path, "a") as file:
        for key in ("layers/counts", "obsm", "obsp", "uns", "raw"):
            file[key].attrs["encoding-type"] = "unreadable"
    assert_matrix_equal(read_dataset(path), create_matrix())


def test_dataset_round_trips_through_h5ad(tmp_path):
    dataset = read_dataset(create_anndata())
    dataset.obs["empty"], dataset.obs["sample"] = None, list("abcd")
    dataset.to_anndata().write_h5ad(tmp_path / "m.h5ad")
    restored = Dataset.from_anndata(anndata.read_h5ad(tmp_path / "m.h5ad"))
    assert_matrix_equal(restored, create_matrix())
    pd.testing.assert_frame_equal(restored.obs, dataset.obs)


def test_from_anndata_enforces_the_dataset_invariants():
    adata = create_anndata()
    adata.X[0, 0] = np.inf
    with pytest.raises(UserError, match="infinite"):
        Dataset.from_anndata(adata)
    adata.var_names = list("AABCD")
    with pytest.raises(UserError, match="var_names contains the duplicates 'A'"):
        Dataset.from_anndata(adata)
