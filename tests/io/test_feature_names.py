import numpy as np
import pandas as pd
import pytest

from tests.io.tables import (
    assert_matrix_equal,
    convert_dataset_to_frame,
    create_matrix,
    create_sample_sheet,
    has_note,
)
from tune_tae.core.errors import UserError
from tune_tae.io import match_feature_names, read_dataset, read_name_list


@pytest.mark.parametrize(
    ("raw_name", "gene"),
    [
        ("2-Sep", "SEPT2"),
        ("Sep-02", "SEPT2"),
        ("01-Mar", "MARCH1"),
        ("2020-12-01", "DEC1"),
        ("43895", "MARCH5"),
        ("ENSG00000141510.18", "ENSG00000141510"),
        ("ENSG00000182378.14_PAR_Y", "ENSG00000182378_PAR_Y"),
        ("AC000061.1", "AC000061.1"),
        ("SEP15", "SEP15"),
    ],
)
def test_names_are_restored(raw_name, gene):
    dataset = read_dataset(
        create_matrix()[:3].set_axis(["A", raw_name, "B"]), create_sample_sheet()
    )
    assert list(dataset.feature_names) == ["A", gene, "B"]


def test_ambiguous_date_is_not_merged():
    dataset = read_dataset(
        create_matrix().set_axis(["1-Mar", "1-Mar", "A", "", "?"]), create_sample_sheet()
    )
    assert list(dataset.feature_names) == ["A"]
    assert has_note(dataset, "'1-Mar'", "MARC")
    assert has_note(dataset, "4 features without a name")


def test_duplicates_merge_within_each_sample():
    rows = [[1, 9, np.nan], [5, 2, 3], [7, 7, 7], [2, np.nan, np.nan]]
    table = pd.DataFrame(rows, pd.Index(list("AABA"), name="gene"), list("xyz"))
    dataset = read_dataset(table)
    assert_matrix_equal(dataset, pd.DataFrame([[5, 9, 3], [7, 7, 7]], list("AB"), list("xyz")))
    assert has_note(dataset, "duplicates of 1 feature", "'A'")
    assert convert_dataset_to_frame(read_dataset(table[::-1][["y"]]))["y"].to_dict() == {
        "A": 9,
        "B": 7,
    }


def test_similar_name_does_not_replace_a_known_feature():
    table = create_matrix()[:2].set_axis(["Cat", "CAT"])
    assert_matrix_equal(read_dataset(table, create_sample_sheet(), known_features=["CAT"]), table)


def test_match_feature_names():
    known = ["Abc", "ABC", "ENSG00000141510.3", "5S_rRNA", "SEPT2", "AC1.1"]
    names = ["ABC", "abc", "ENSG00000141510.9", "X5S_rRNA", "Septin2", "AC1.2", ""]
    assert match_feature_names(names, known).tolist() == [1, -1, 2, 3, 4, -1, -1]
    assert match_feature_names(["A"], []).tolist() == [-1]
    assert match_feature_names([], known).tolist() == []


@pytest.mark.parametrize(
    "text",
    [
        "TP53\nSEPT2",
        "Excluded genes\n\nreason,Symbol\nlow,TP53\nlow,SEPT2\n",
        '"","x"\n"1","TP53"\n"2","SEPT2"\n',
        "TP53\tprotein\nSEPT2\tprotein\n",
        "\ufeff# excluded\r\n TP53 \r\n\r\n2-Sep\r\n",
        'gene,why\n"TP53",a\n"SEPT2",b\n',
    ],
)
def test_read_name_list(write_file, text):
    assert read_name_list(write_file(text, "genes.txt")) == ["TP53", "SEPT2"]


def test_empty_name_list_is_rejected(write_file):
    with pytest.raises(UserError, match="contains no feature names"):
        read_name_list(write_file("\n", "genes.txt"))


@pytest.mark.parametrize(
    ("name", "known_name"),
    [
        ("cg00000029_TC21", "cg00000029"),
        ("cg00000029_BO110", "cg00000029"),
        ("ch.1.3056292F_BC21", "ch.1.3056292F"),
        ("rs10033147_TC11", "rs10033147"),
        ("NM_000546.6", "NM_000546"),
        ("TP53|7157", "TP53"),
        ("TP53 (7157)", "TP53"),
        ("ENSG00000141510.18|TP53", "TP53"),
        ("ENSG00000141510_TP53", "ENSG00000141510"),
    ],
)
def test_names_match_without_their_platform_suffix(name, known_name):
    assert match_feature_names([name, "other"], ["MYC", known_name]).tolist() == [1, -1]
    assert match_feature_names([known_name], ["MYC", name]).tolist() == [1]


def test_replicate_probes_are_merged_into_the_known_probe():
    table = create_matrix()[:3].set_axis(["cg00000029_TC21", "cg00000029_TC22", "cg00000108_BC11"])
    dataset = read_dataset(table, known_features=["cg00000029", "cg00000108"])
    assert_matrix_equal(dataset, table.groupby(lambda name: name[:10]).max())
