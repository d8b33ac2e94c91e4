import csv
import datetime
import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.io.tables import (
    TISSUES,
    assert_matrix_equal,
    create_matrix,
    create_sample_sheet,
    has_note,
    read_dataset_with_hints,
)
from tune_tae.core.errors import UserError
from tune_tae.io import read_dataset
from tune_tae.io.formats import delimited

TSV, CSV = create_matrix().to_csv(sep="\t"), create_matrix().to_csv()
R_TABLE = create_matrix().rename_axis(None).to_csv(sep=" ", quoting=csv.QUOTE_NONNUMERIC)[3:]
TEXT_FORMATS = {
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "decimal commas": create_matrix().to_csv(sep=";", decimal=","),
    "quoted decimal commas": create_matrix().to_csv(decimal=","),
    "thousands": create_matrix().map("{:,.2f}".format).to_csv(),
    "german thousands": create_matrix()
    .map("{:_.2f}".format)
    .to_csv(sep=";")
    .translate({46: 44, 95: 46}),
    "title": "Study 7, batch two\n\n" + CSV,
    "padded title": "Study 7,,,,\nExported,today,,,\n,,,,\n" + CSV,
    "title one cell short": "a,b,c,d\n" + CSV,
    "comments": "# made by a tool\n# version\t2\n" + TSV + "# the end\n",
    "commented header": "#" + TSV,
    "empty rows": CSV.replace("\n", "\n\n,,,,\n"),
    "empty columns": "".join(f",{line},\n" for line in CSV.splitlines()),
    "delimiter after the values": TSV.replace("\n", "\t\n").replace("\t\n", "\n", 1),
    "spaces around cells": CSV.replace(",", " , "),
    "all quoted": create_matrix().to_csv(quoting=csv.QUOTE_ALL),
    "write.table": R_TABLE,
    "write.table with a title": "Counts\n" + TSV.removeprefix("gene\t"),
    "row numbers": create_matrix().reset_index().to_csv(),
    "total": CSV + "Total,1,2,3,4\n",
    "htseq": TSV + "__no_feature\t1\t2\t3\t4\n__too_low_aQual\t0\t0\t0\t1\n",
    "annotations": create_matrix()
    .assign(Length=7, Entrez_Gene_Id=1, about='5" end,\nlong')
    .to_csv(),
}


@pytest.mark.parametrize("format_name", TEXT_FORMATS)
@pytest.mark.parametrize("block", [1, 10_000])
def test_text_formats_match_the_reference_matrix(write_file, monkeypatch, format_name, block):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    assert_matrix_equal(
        read_dataset(write_file(TEXT_FORMATS[format_name]), create_sample_sheet()), create_matrix()
    )


@pytest.mark.parametrize(
    "missing", ["", "NA", "NaN", "<NA>", "#N/A", "null", " NA ", "NA_real_", "#DIV/0!", "n.d."]
)
def test_missing_value_markers_are_nan(write_file, missing):
    expected = create_matrix()
    expected.iloc[1, 2] = np.nan
    assert_matrix_equal(
        read_dataset(write_file(expected.to_csv(na_rep=missing)), create_sample_sheet()), expected
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (TSV.splitlines()[0], "no data rows"),
        ("!Sample_geo_accession\tGSM1\tGSM2\nID_REF\tGSM1\tGSM2\n", "supplementary file"),
        (TSV[:-15], "'ESR1' has [23] cells, expected 5 as in the header"),
        (TSV + "MYC\t1\t2\t3\t4\t5\n", "'MYC' has 6 cells"),
        (TSV + "MYC\t1\tlow\t3\t4\n", "sample '2-b' has 'low' for feature 'MYC'"),
        (TSV + "MYC\t1\t2,5\t3\t4\n", "sample '2-b' has '2,5' for feature 'MYC'"),
        (TSV + "MYC\t1\t2\t-Inf\t4\n", "sample 'P 3' has an infinite value .* 'MYC'"),
        (TSV + "MYC\t1\t2\t1e60\t4\n", "sample 'P 3' has an infinite value"),
        (TSV + '"MYC\t1\t2\t3\t4\n', "unterminated quote"),
        (TSV.partition("\n")[2], "numeric first row.*expected a header"),
        (TSV.replace("\t2-b", "\t"), "sample with a missing id"),
        (TSV.replace("P-4", "1-a"), "duplicate sample ids: '1-a'"),
        ('gene,1-a,2-b\nA,"1,234",7\nB,12,"2,500"\n', "'1,234' is ambiguous .decimal mark or"),
        ("gene;1-a;2-b\nA;1.234;7\nB;12;2.500\n", "'1.234' is ambiguous .decimal mark or"),
        ("sample,tissue\n1-a,tumor\n2-b,normal\n", "no numeric column"),
        (TSV.encode("utf-16-le"), "NUL characters"),
        (b"gene\x81\xff", "not UTF-8"),
    ],
)
def test_invalid_text_raises_one_line_error(write_file, text, message):
    with pytest.raises(UserError, match=message) as error:
        read_dataset(write_file(text), create_sample_sheet())
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("name", ["m.tsv.gz", "m.parquet", "m.xlsx", "m.h5ad", "m.rds"])
def test_corrupt_file_error_names_the_file(write_file, name):
    with pytest.raises(UserError, match=name):
        read_dataset(write_file(gzip.compress(TSV.encode())[:-20], name))


def test_missing_file_and_directory_are_rejected(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        read_dataset(tmp_path / "absent.tsv")
    with pytest.raises(UserError, match="is not a file"):
        read_dataset(tmp_path)


def test_empty_samples_are_dropped_with_a_note():
    dataset = read_dataset(
        create_matrix().assign(**{"2-b": np.nan, "P-4": 0.0}), create_sample_sheet()
    )
    assert_matrix_equal(dataset, create_matrix()[["1-a", "P 3"]])
    assert dataset.obs["tissue"].tolist() == ["tumor", "tumor"]
    assert has_note(dataset, "2 empty samples", "'2-b', 'P-4'")


def test_workbook_with_dates_and_several_worksheets(tmp_path):
    path = tmp_path / "study.xlsx"
    dates = {"SEPT2": datetime.datetime(2021, 9, 2), "MARCH5": datetime.datetime(2021, 3, 5)}
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["a study"]}).to_excel(book, sheet_name="Notes")
        create_matrix().rename(index=dates).to_excel(book, sheet_name="TPM", startrow=2, startcol=1)
        create_sample_sheet().to_excel(book, sheet_name="Samples", index=False)
    dataset = read_dataset(path, path)
    assert_matrix_equal(dataset, create_matrix())
    assert dataset.obs["site"].tolist() == ["05", "A7", "05", "10"]
    assert has_note(dataset, "worksheet 'TPM'")


def test_worksheets_of_similar_size_require_the_option(tmp_path):
    path = tmp_path / "study.xlsx"
    with pd.ExcelWriter(path) as book:
        create_matrix().round().to_excel(book, sheet_name="Counts")
        create_matrix().to_excel(book, sheet_name="TPM")
        create_sample_sheet().to_excel(book, sheet_name="Design", index=False)
    with pytest.raises(UserError, match=r"'Counts', 'TPM'.*--worksheet"):
        read_dataset(path)
    with pytest.raises(UserError, match=r"--worksheet 'FPKM'.*'Design'"):
        read_dataset_with_hints(path, worksheet="FPKM")
    dataset = read_dataset_with_hints(path, path, worksheet="tpm", sheet_worksheet="Design")
    assert_matrix_equal(dataset, create_matrix())
    assert dataset.obs["tissue"].tolist() == TISSUES


@pytest.mark.parametrize(("mark", "expected"), [("point", 1234), ("comma", 1.234)])
def test_decimal_mark_option_resolves_ambiguous_numbers(write_file, mark, expected):
    path = write_file("gene\tS1\tS2\nA\t1,234\t7\n")
    assert read_dataset_with_hints(path, decimal_mark=mark).X[0, 0] == np.float32(expected)


def test_missing_values_option_accepts_text_and_numbers(write_file):
    path = write_file("gene,S1,S2,S3\nA,Filtered,-Inf,1\nB,Filtered,2,0\nC,3,4,5\nC,0,0,6\n")
    dataset = read_dataset_with_hints(path, missing_values=["Filtered", "-inf", "0"])
    np.testing.assert_array_equal(dataset.X, [[np.nan, np.nan, 3], [np.nan, 2, 4], [1, np.nan, 6]])


GCT = "#1.2\n2\t3\nName\tDescription\ta\tb\tc\nA\tna\t1\t2\t3\nB\t7\t4\t5\t6\n"
GCT_VALUES = pd.DataFrame([[1, 2, 3], [4, 5, 6]], ["A", "B"], ["a", "b", "c"])


@pytest.mark.parametrize("labels", ["ill well ill", "0 1 0", "x y x"])
def test_gct_with_cls(write_file, labels):
    dataset = read_dataset(
        write_file(GCT, "m.gct"), write_file(f"3 2 1\n# ill well\n{labels}\n", "m.cls")
    )
    assert_matrix_equal(dataset, GCT_VALUES)
    assert dataset.obs["class"].tolist() == ["ill", "well", "ill"]


def test_gct_declares_its_numeric_annotations(write_file):
    text = "#1.3\n2\t3\t1\t1\nid\tmass\ta\tb\tc\nwell\tna\t7\t8\t9\nA\t9\t1\t2\t3\nB\t9\t4\t5\t6\n"
    dataset = read_dataset(write_file(text, "m.gct"))
    assert_matrix_equal(dataset, GCT_VALUES)
    assert dataset.obs["well"].tolist() == ["7", "8", "9"]


def test_gct_and_cls_size_mismatches_are_rejected(write_file):
    with pytest.raises(UserError, match="declares 5 features but contains 2"):
        read_dataset(write_file(GCT.replace("2\t3\nName", "5\t3\nName")))
    with pytest.raises(UserError, match="2 labels for 3 samples"):
        read_dataset(write_file(GCT), write_file("2 2 1\n# a b\na b\n", "m.cls"))


def test_reader_does_not_import_slow_dependencies():
    heavy = "{'torch', 'ray', 'sklearn', 'anndata', 'pooch'}"
    code = f"import sys, tune_tae.io; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
