import numpy as np
import pandas as pd
import pytest

from tests.io.tables import (
    assert_matrix_equal,
)
from tune_tae.io import read_dataset, read_name_list


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("tcga_brca.tsv.gz", (1199, 22321)),
        ("tcga_luad.parquet", (571, 22321)),
        ("tcga_brca_meth450k_chr1.parquet", (300, 6004)),
        ("ov_consensus_71genes.parquet", (904, 71)),
        ("bladderbatch.parquet", (57, 22283)),
    ],
)
def test_cohorts_match_pandas(real_data, name, shape):
    path = real_data / f"{name.partition('.')[0]}.samples.tsv"
    dataset = read_dataset(real_data / name, path)
    assert dataset.X.shape == shape
    labels = pd.read_csv(path, sep="\t", index_col=0, dtype=str).fillna("")
    actual = dataset.obs.loc[labels.index, labels.columns]
    assert actual.map(lambda cell: cell or "").equals(labels)
    if name.endswith(".gz"):
        top = pd.read_csv(real_data / name, sep="\t", index_col=0, nrows=1500)
        np.testing.assert_array_equal(dataset.X[:, :1500], top.T.astype(np.float32))


# The file, its sheet, how pandas reads it, its columns that are no samples, and a label.
TOOL_OUTPUTS = [
    ("COREAD_CMS13_gex.csv", "COREAD_CMS13_subtypes.csv", {"sep": ","}, [], "cms_label"),
    ("GSE19161_series_matrix.txt.gz", None, {"comment": "!"}, [], "event indicator"),
    ("Leukemia_hgu95av2.gct.gz", "Leukemia.cls", {"skiprows": 2}, ["Description"], "class"),
    ("SRP029880.raw_counts.tsv", "SRP029880.colData.tsv", {}, ["width"], "group"),
    ("cbioportal_data_expression_median.txt", None, {}, ["Entrez_Gene_Id"], "site"),
    ("featureCounts.txt", None, {"skiprows": 1}, ["Chr", "Start", "End", "Strand", "Length"], None),
]


@pytest.mark.parametrize(("name", "sheet", "options", "annotations", "label"), TOOL_OUTPUTS)
def test_tool_outputs_match_pandas(real_data, name, sheet, options, annotations, label):
    directory = real_data / "forms"
    dataset = read_dataset(directory / name, sheet and directory / sheet)
    expected = pd.read_csv(directory / name, index_col=0, **{"sep": "\t"} | options)
    assert_matrix_equal(dataset, expected.drop(columns=annotations))
    assert label is None or dataset.obs[label].nunique() > 1


def test_discordant_gene_list_is_complete(real_data):
    assert len(read_name_list(real_data / "bad_genes.txt")) == 2068


def test_firehose_table_is_read_as_counts(real_data):
    path = real_data / "forms" / "firehose_KIRC_mirnaseq.txt"
    expected = pd.read_csv(path, sep="\t", index_col=0, header=[0, 1])
    assert_matrix_equal(read_dataset(path), expected.xs("read_count", axis=1, level=1))
