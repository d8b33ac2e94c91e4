import gzip
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.io.tables import read_dataset_with_hints
from tune_tae.core.errors import UserError
from tune_tae.io import (
    limits,
    load_raw_sample_sheet,
    read_dataset,
    read_gene_map,
    read_gene_sets,
    read_name_list,
)

LIMITED_READER = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
from tests.io.tables import read_dataset_with_hints
from tune_tae.core.errors import UserError
from tune_tae.io import read_dataset
for path in sys.argv[1:]:
    try:
        read_dataset(path)
    except UserError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA needs Linux")
def test_oversized_files_are_rejected_within_resource_limits(tmp_path):
    (tmp_path / "wide.tsv").write_text("id" + "\ts" * 1_200_000 + "\ng" + "\t1" * 1_200_000)
    # 2.1e9 empty cells, as gzip members that are compressed once and repeated.
    rows = gzip.compress((b"g" + b"\t" * 50_000 + b"\n") * 100)
    (tmp_path / "large.tsv.gz").write_bytes(
        gzip.compress(b"id" + b"\ts" * 50_000 + b"\n") + rows * 420
    )
    pd.DataFrame({"a": np.zeros(1_100_000)}).to_parquet(tmp_path / "long.parquet")
    empty = sparse.csr_matrix((50_000, 50_000), dtype=np.float32)
    anndata.AnnData(empty).write_h5ad(tmp_path / "sparse.h5ad")
    (tmp_path / "line.tsv.gz").write_bytes(gzip.compress(b"x" * 1_000_000) * 1000)
    paths = sorted(tmp_path.iterdir())

    process = subprocess.run(
        [sys.executable, "-c", LIMITED_READER, *paths], capture_output=True, text=True, timeout=120
    )

    assert process.returncode == 0, process.stderr
    for path, line in zip(paths, process.stdout.splitlines(), strict=True):
        assert line.startswith(path.name)
        assert "exceeds the limit" in line


def test_sample_limit_differs_from_feature_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SAMPLES", 100)
    table = pd.DataFrame({"a": np.ones(101), "b": 2.0})
    assert read_dataset_with_hints(table, orientation="samples-in-columns").X.shape == (2, 101)
    with pytest.raises(UserError, match="101 samples"):
        read_dataset_with_hints(table, orientation="samples-in-rows")


@pytest.mark.parametrize(
    "read_file", [load_raw_sample_sheet, read_name_list, read_gene_sets, read_gene_map]
)
@pytest.mark.parametrize(
    ("limit", "text"),
    [
        ("MAX_LINE_CHARACTERS", "x" * 200),
        ("MAX_SKIPPED_LINES", "\n" * 200),
        ("MAX_SKIPPED_CHARACTERS", "# a comment\n" * 20),
        ("MAX_METADATA_ROWS", "a\tb\tc\n" * 200),
        ("MAX_METADATA_CELLS", "a\tb\tc\n" * 50),
    ],
    ids=lambda value: value[:24],
)
def test_metadata_readers_enforce_the_limits(write_file, monkeypatch, read_file, limit, text):
    monkeypatch.setattr(limits, limit, 100)
    with pytest.raises(UserError, match="exceeds the limit of 100 "):
        read_file(write_file(text))


def test_long_table_may_have_more_rows_than_a_matrix(write_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FEATURES", 50)
    with pytest.raises(UserError, match="3 columns and 500 or more rows"):
        read_dataset(write_file("gene,a,b\n" + "g,1,2\n" * 500))
    rows = [f"S{i},gene{j},{i + j}.5\n" for i in range(10) for j in range(50)]
    assert read_dataset(write_file("sample,gene,tpm\n" + "".join(rows))).X.shape == (10, 50)
    with pytest.raises(UserError, match="10 samples and 51 features"):
        read_dataset(write_file("sample,gene,tpm\n" + "".join(rows) + "S1,gene50,1\n"))
