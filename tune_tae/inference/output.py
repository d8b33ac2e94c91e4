"""The output file of the embed command."""

from pathlib import Path

import pandas as pd

from tune_tae.core.dataset import Dataset
from tune_tae.core.errors import UserError
from tune_tae.core.storage import create_temporary_path
from tune_tae.inference.embedding import Embedding
from tune_tae.io.output_guard import check_table_output
from tune_tae.io.table_writer import write_table

EMBEDDING_HEADER = (
    r"sample(\tz\d+)+((\t.*)?\treconstruction_error\tout_of_distribution"
    r"|(\tprediction\tprobability)?)\n"
)
"""Pattern of the header of a table that this or an earlier version of embed wrote."""

# anndata drops this root attribute when it saves, so a file that a user saved again is protected.
_H5AD_MARKER = "tune-tae-embedding"


def check_embedding_output(path: Path) -> None:
    """Raise a `UserError` unless `path` has a known suffix and is new or an earlier embedding."""
    if not _is_h5ad(path):
        check_table_output(path, EMBEDDING_HEADER, other_suffixes=[".h5ad"])
        return
    try:
        import h5py
    except ImportError:
        raise UserError(
            f"--out {path} requires the anndata package; install tune-tae[h5ad]"
        ) from None
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            if _H5AD_MARKER in file.attrs:
                return
    raise UserError(f"--out {path} exists and was not written by embed; choose another --out")


def write_embedding(path: Path, embedding: Embedding, dataset: Dataset, data_path: Path) -> None:
    """Write `embedding` atomically, in the format of the suffix of `path`.

    Parameters
    ----------
    path : Path
    embedding : Embedding
    dataset : Dataset
        The embedded cohort, which an h5ad file also holds.
    data_path : Path
        The file that `dataset` was read from. If it is an h5ad file, the output is a copy of it.
    """
    if not _is_h5ad(path):
        write_embedding_table(path, embedding.table)
        return
    import anndata
    import h5py

    adata = dataset.to_anndata()
    if _is_h5ad(data_path):
        original = anndata.read_h5ad(data_path)
        if dataset.sample_ids.isin(original.obs_names).all():
            adata = original
    adata = embedding.to_anndata(adata)
    for name in dataset.obs.columns.difference(adata.obs.columns):
        adata.obs[name] = pd.Categorical(dataset.obs[name])
    adata.obs.columns = adata.obs.columns.str.replace("/", "_")
    adata.obs = adata.obs.loc[:, ~adata.obs.columns.duplicated()]
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = create_temporary_path(path.resolve())
    try:
        adata.write_h5ad(partial_path)
        with h5py.File(partial_path, "r+") as file:
            file.attrs[_H5AD_MARKER] = True
        partial_path.replace(path.resolve())
    finally:
        partial_path.unlink(missing_ok=True)


def write_embedding_table(path: Path, table: pd.DataFrame) -> None:
    """Write `Embedding.table`; text formats spell its flags true and false."""
    table = table.reset_index()
    if path.suffix.lower() != ".parquet":
        for name in table.select_dtypes([bool, "boolean"]):
            table[name] = table[name].astype(object).map({True: "true", False: "false"})
    write_table(path, table)


def _is_h5ad(path: Path) -> bool:
    return path.suffix.lower() == ".h5ad"
