import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.io.tables import (
    GENES,
    SAMPLES,
    TISSUES,
    assert_matrix_equal,
    create_matrix,
    create_sample_sheet,
    has_note,
    read_dataset_with_hints,
)
from tune_tae.core.errors import UserError
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.io import apply_layout, infer_layout, load_table, read_dataset, take_submatrix


def create_unlabeled_table(rows, columns):
    return pd.DataFrame(np.arange(1.0, 7).reshape(2, 3) / 2, rows, columns)


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(
    "table",
    [
        create_unlabeled_table(["a", "b"], ["GSM101", "GSM102", "GSM103"]),
        create_unlabeled_table(["cg00000029", "cg00000108"], ["a", "b", "c"]),
        create_unlabeled_table(["ZNF3", "FOXA1"], ["a", "b", "c"]),
    ],
)
def test_orientation_is_inferred_from_name_patterns(table, transpose):
    dataset = read_dataset(table.T if transpose else table)
    assert_matrix_equal(dataset, table)
    assert has_note(dataset, "--orientation")


def test_orientation_is_inferred_from_id_header():
    table = create_unlabeled_table(["a", "b"], ["c", "d", "e"])
    assert_matrix_equal(read_dataset(table.rename_axis("Gene ID")), table)
    assert_matrix_equal(read_dataset(table.rename_axis("Sample")), table.T)


def test_ambiguous_orientation_requires_the_option():
    table = create_unlabeled_table(["a", "b"], ["c", "d", "e"])
    with pytest.raises(UserError, match="--orientation"):
        read_dataset(table)
    assert_matrix_equal(read_dataset_with_hints(table, orientation="samples-in-columns"), table)
    assert_matrix_equal(read_dataset_with_hints(table, orientation="samples-in-rows"), table.T)


@pytest.mark.parametrize("transpose", [False, True])
def test_known_features_determine_orientation_and_feature_names(write_file, transpose):
    one = create_matrix()[["P-4"]].rename_axis(None)
    corrupted = one.set_axis(["tp53", "HLA.A", "X2.Sep", "MARCHF5", "ESR1"])
    path = write_file((corrupted.T if transpose else corrupted).to_csv())
    assert_matrix_equal(read_dataset(path, known_features=pd.Index(GENES)), one)


def test_text_in_a_known_feature_of_one_sample_is_an_error(write_file):
    with pytest.raises(UserError, match="'low' for feature 'B'"):
        read_dataset(write_file("id,A,B,C\nnew,1,low,3\n"), known_features=["A", "B", "C"])


@pytest.mark.parametrize("name", ["m.csv", "m.parquet"])
def test_single_table_annotations_move_to_obs(tmp_path, name):
    extra = {"kind": TISSUES, "Relapse": [0, 1, 1, 0], "age": 50, "days_to_death": 9}
    table = create_matrix().T.assign(**extra, tss=["05", "A7", "B6", "C8"]).rename_axis("who")
    table.to_csv(tmp_path / name) if name == "m.csv" else table.to_parquet(tmp_path / name)
    dataset = read_dataset(tmp_path / name, columns=["relapse"])
    assert_matrix_equal(dataset, create_matrix())
    assert list(dataset.obs) == [*extra, "tss"]
    assert dataset.obs["Relapse"].tolist() == ["0", "1", "1", "0"]
    assert dataset.obs["tss"].tolist() == ["05", "A7", "B6", "C8"]


def test_single_table_without_ids(write_file):
    dataset = read_dataset(write_file("y,A,B\n01,1,2\n02,3,4\n"), columns=["y"])
    assert_matrix_equal(dataset, pd.DataFrame({"1": [1, 2], "2": [3, 4]}, ["A", "B"]))
    assert dataset.obs["y"].tolist() == ["01", "02"]
    assert has_note(dataset, "numbered")


def test_id_column_may_be_last(write_file):
    table = create_matrix().T.assign(sample=SAMPLES)
    assert_matrix_equal(read_dataset(write_file(table.to_csv(index=False))), create_matrix())


def test_numeric_ids_on_both_axes(write_file):
    ids = pd.DataFrame({"sample": [3, 1, 2], "age": [10, 20, 30]})
    dataset = read_dataset(write_file("locus,1,2,3\n7157,1,2,3\n43891,4,5,6\n"), ids)
    assert_matrix_equal(
        dataset, pd.DataFrame([[1, 2, 3], [4, 5, 6]], ["7157", "43891"], ["1", "2", "3"])
    )
    assert dataset.obs["age"].tolist() == ["20", "30", "10"]


def test_label_rows_move_to_obs(write_file):
    header, body = create_matrix().to_csv().split("\n", 1)
    text = f"{header}\nkind,{','.join(TISSUES)}\nchip,01,01,02,02\n{body}"
    dataset = read_dataset(write_file(text), columns=["chip"])
    assert_matrix_equal(dataset, create_matrix())
    assert dataset.obs.to_dict("list") == {"kind": TISSUES, "chip": ["01", "01", "02", "02"]}


def test_gene_with_the_name_of_a_sample_sheet_column_is_kept():
    table = create_matrix().rename(index={"ESR1": "KIT"})
    assert_matrix_equal(
        read_dataset(table, create_sample_sheet().assign(kit="a"), columns=["kit"]), table
    )


def test_label_in_both_files_is_not_a_feature():
    table = create_matrix().T.assign(relapse=[0, 1, 1, 0])
    assert_matrix_equal(
        read_dataset(table, create_sample_sheet().assign(relapse="a"), columns=["relapse"]),
        create_matrix(),
    )


ANNOTATED = create_matrix().assign(Length=7).rename(index={"ESR1": "TP53"})


@pytest.mark.parametrize(
    "frame",
    [
        ANNOTATED,
        create_matrix().stack().rename("tpm").reset_index().rename(columns={"level_1": "sample"}),
    ],
)
def test_inference_and_application_do_not_modify_the_table(frame):
    table = load_table(frame)
    original = copy.deepcopy(table)
    table.values.flags.writeable = False
    layout = infer_layout(table, LayoutHints(missing_values=["7"]))
    first, second = apply_layout(table, layout), apply_layout(table, layout)
    np.testing.assert_array_equal(first.X, second.X)
    pd.testing.assert_frame_equal(table.text_cells, original.text_cells)
    for name in ("row_names", "column_names", "notes"):
        assert getattr(table, name) == getattr(original, name)


def test_layout_prints_each_decision_with_its_option():
    lines = str(infer_layout(load_table(ANNOTATED))).splitlines()
    assert lines[:2] == [
        "Samples (4): '1-a', '2-b', 'P 3' and 1 more.",
        "Features (4): 'TP53', 'HLA-A', 'SEPT2' and 1 more.",
    ]
    for text, option in [
        ("'gene'", "--id-column"),
        ("columns of", "--orientation"),
        ("'Length'", "--sample-columns"),
    ]:
        assert any(text in line and option in line for line in lines)
    assert read_dataset(ANNOTATED).layout_summary == lines


def test_apply_layout_follows_an_edited_layout():
    table = load_table(ANNOTATED)
    layout = replace(infer_layout(table), sample_index=np.array([5, 1]), sample_ids=["x", "y"])
    expected = ANNOTATED[["Length", "1-a"]].groupby(level=0, sort=False).max()
    assert_matrix_equal(apply_layout(table, layout), expected.set_axis(["x", "y"], axis=1))


def test_id_column_option_selects_the_names(write_file):
    table = create_matrix().assign(symbol=list("vwxyz"))
    for id_column in ("Symbol", "6"):
        assert list(read_dataset_with_hints(table, id_column=id_column).feature_names) == list(
            "vwxyz"
        )
    with pytest.raises(UserError, match=r"--id-column 'probe'.*'symbol'"):
        read_dataset_with_hints(table, id_column="probe")
    path = write_file("locus,1,2\nTP53,3,4\nMYC,5,6\n")
    with pytest.raises(UserError, match="--id-column 'locus'"):
        read_dataset(path)
    assert list(read_dataset_with_hints(path, id_column="locus").sample_ids) == ["1", "2"]


def test_duplicates_option_keeps_the_first_sample():
    table = create_matrix().set_axis(["S1", "S2", "S1", "S3"], axis=1)
    with pytest.raises(UserError, match="--duplicates first"):
        read_dataset(table)
    assert_matrix_equal(
        read_dataset_with_hints(table, duplicates="first"), table.iloc[:, [0, 1, 3]]
    )


def test_gene_symbols_that_resemble_subject_headers_are_features():
    table = create_matrix().set_axis(["PIGS", "DOG1", "RAT1", "MICE", "TP53"])
    assert_matrix_equal(read_dataset(table, create_sample_sheet()), table)


@pytest.mark.parametrize("order", ["C", "F"])
def test_take_submatrix_matches_numpy_indexing(order):
    rng = np.random.default_rng(0)
    values = np.asarray(rng.random((700, 900), np.float32), order=order)[1:]
    rows, columns = rng.permutation(699)[:600], rng.permutation(900)[:800]
    result = take_submatrix(values, rows, columns)
    np.testing.assert_array_equal(result, values[np.ix_(rows, columns)])
    assert result.flags.c_contiguous
