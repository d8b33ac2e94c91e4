import pandas as pd
import pytest

from tests.io.tables import (
    SAMPLES,
    TISSUES,
    assert_matrix_equal,
    create_matrix,
    create_sample_sheet,
    has_note,
    read_dataset_with_hints,
)
from tune_tae.core.errors import UserError
from tune_tae.io import find_column, read_dataset, read_sample_sheet

BARCODES = ["TCGA-05-A0SB-01A", "TCGA-05-A0SB-11A", "TCGA-A1-0001-06A", "TCGA-A1-0002-20A"]
CSV = create_sample_sheet().to_csv(index=False)


def create_named_matrix(samples):
    return create_matrix().set_axis(samples, axis=1)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeffMy samples;;\r\n\r\n" + create_sample_sheet().to_csv(index=False, sep=";"),
        "#Id,Kind,Place\n#1,1,1\n" + CSV,
        CSV.removeprefix("sample,"),
        create_sample_sheet().iloc[::-1].to_csv(),
        create_sample_sheet()[["tissue", "site", "sample"]].to_csv(index=False),
        create_sample_sheet().T.to_csv(header=False),
        CSV + "other,tumor,99\nother,tumor\n",
    ],
)
def test_sample_sheet_formats_match_the_reference_obs(write_file, text):
    dataset = read_dataset(create_matrix(), write_file(text, "sheet.csv"))
    pd.testing.assert_frame_equal(
        dataset.obs, create_sample_sheet().set_index("sample").astype(object)
    )


@pytest.mark.parametrize(
    "matrix_ids",
    [
        ["X1.a", "X2.b", "P.3", "P.4"],
        ["1-A", " 2-B", "p3", "p_4"],
        [f"/data/{sample}.sorted.bam" for sample in SAMPLES],
    ],
)
def test_sample_ids_are_taken_from_the_sample_sheet(matrix_ids):
    dataset = read_dataset(create_named_matrix(matrix_ids), create_sample_sheet())
    assert_matrix_equal(dataset, create_matrix())
    assert dataset.obs["tissue"].tolist() == TISSUES
    assert has_note(dataset, "4 sample ids")


def test_similar_ids_are_not_merged():
    ids = pd.DataFrame({"id": ["a1", "A1", "11-1", "007"], "y": list("pqrs")})
    dataset = read_dataset(create_named_matrix(["A1", "a1", "1-11", "7"]), ids)
    assert dataset.obs["y"].to_dict() == {"A1": "q", "a1": "p", "1-11": None, "007": "s"}


def test_barcode_columns_are_derived_without_a_sample_sheet():
    dataset = read_dataset(create_named_matrix([barcode.replace("-", ".") for barcode in BARCODES]))
    assert list(dataset.sample_ids) == BARCODES
    assert dataset.obs.to_dict("list") == {
        "tissue": ["tumor", "normal", "tumor", None],
        "patient": [barcode[:12] for barcode in BARCODES],
        "site": ["05", "05", "A1", "A1"],
    }


@pytest.mark.parametrize(
    "convert_barcode", [lambda code: code[:15], lambda code: code + "-11R-A144-07"]
)
def test_barcodes_of_different_lengths_match(convert_barcode):
    ids = [convert_barcode(barcode) for barcode in BARCODES]
    labels = pd.DataFrame(
        {"Patient": [code[:12] for code in ids], "aliquot": ids, "y": list("pqrs")}
    )
    dataset = read_dataset(create_named_matrix(BARCODES), labels[::-1])
    assert dataset.obs["y"].to_dict() == dict(zip(ids, "pqrs", strict=True))
    assert list(dataset.obs) == ["Patient", "y", "tissue", "site"]


def test_patient_rows_match_all_their_samples():
    patients = pd.DataFrame({"case": sorted({code[:12] for code in BARCODES}), "y": list("pqr")})
    dataset = read_dataset_with_hints(
        create_named_matrix(BARCODES), patients, ["case"], patient_labels="all"
    )
    assert dataset.obs["y"].to_dict() == dict(zip(BARCODES, "ppqr", strict=True))
    assert dataset.obs["case"].nunique() == 3


def test_patient_with_conflicting_sample_rows_is_rejected():
    patients = create_matrix().iloc[:, :2].set_axis(["TCGA-05-A0SB", "TCGA-A1-0001"], axis=1)
    sheet = pd.DataFrame({"id": BARCODES, "y": list("pqrs")})
    with pytest.raises(UserError, match="'TCGA-05-A0SB' has several rows"):
        read_dataset(patients, sheet, columns=["y"])
    assert read_dataset(patients, sheet).obs["y"].tolist() == [None, "r"]


def test_samples_absent_from_the_sample_sheet_are_reported():
    dataset = read_dataset(create_matrix().assign(variance=1.0), create_sample_sheet()[:3])
    assert_matrix_equal(dataset, create_matrix())
    assert dataset.obs.loc["P-4"].tolist() == [None, None]
    assert has_note(dataset, "Kept 1 sample", "'P-4'")
    assert has_note(dataset, "Excluded", "'variance'")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,y\nQ1,a\nQ2,b\n", "matrix has '1-a'.* the sample sheet has 'Q1', 'Q2'"),
        ("sample,y\n1-a,a\nQ2,b\n", "is missing 3 of the 4"),
        (CSV + "2-b,tumor,05\n", "'2-b' has several rows"),
        (CSV + "5,tumor, large,05\n", "'5' has 4 cells"),
        (CSV.replace("site", "tissue"), "expected one of 'tissue 1', 'tissue 2'"),
        (CSV.replace("tissue", "kind"), "no column 'tissue'; expected one of 'kind', 'site'"),
    ],
)
def test_invalid_sample_sheet_is_rejected(write_file, text, message):
    with pytest.raises(UserError, match=message):
        read_dataset(create_matrix(), write_file(text, "sheet.csv"), columns=["tissue"])


@pytest.mark.parametrize("step", [1, -1])
def test_labels_are_merged_and_ids_are_not(step):
    labels = create_sample_sheet().assign(
        tissue=["Lum A", "luma ", "NA", "luma"],
        tie=["Ill", "ill", "None", "None"],
        donor=["a", "A", "a", "A"],
        code=["a", "A", "b", "c"],
    )
    dataset = read_dataset(create_matrix().iloc[:, ::step], labels[::step])
    actual = dataset.obs.loc[SAMPLES]
    assert actual["tissue"].tolist() == ["luma", "luma", None, "luma"]
    assert actual["tie"].tolist() == ["ill", "ill", "None", "None"]
    assert actual["donor"].tolist() == ["a", "A", "a", "A"]
    assert actual["code"].tolist() == ["a", "A", "b", "c"]
    assert has_note(dataset, "'tissue'", "'Lum A'")


def test_read_sample_sheet_keeps_the_requested_ids(write_file):
    parts = read_sample_sheet(write_file("sample\tpart\nX2.b\ttest\n"), pd.Index(SAMPLES))
    assert parts["part"].to_dict() == dict.fromkeys(SAMPLES) | {"2-b": "test"}
    with pytest.raises(UserError, match="is missing 4 of the 4"):
        read_sample_sheet(write_file("sample\tpart\nQ\ttest\n"), pd.Index(SAMPLES))


def test_headerless_sample_sheet_keeps_its_first_row(write_file):
    parts = read_sample_sheet(write_file("1-a\ttrain\n2-b\ttest\n"), pd.Index(SAMPLES[:2]))
    assert parts["column 2"].tolist() == ["train", "test"]


def test_label_column_is_not_used_as_id_column():
    with pytest.raises(UserError, match="is missing 4 of the 4"):
        read_sample_sheet(create_sample_sheet().assign(tissue="A"), pd.Index(list("ABCD")))


def test_sample_with_irregular_name_is_reported():
    assert has_note(
        read_dataset(create_matrix().assign(pool=[1.5, 2, 3, 4, 5])), "'pool'", "--annotation"
    )


def test_find_column_ignores_case_and_punctuation():
    frame = pd.DataFrame(columns=["ER status", "sex", "Sex"])
    assert find_column(frame, "er_status") == "ER status"
    assert find_column(frame, "Sex") == "Sex"
    with pytest.raises(UserError, match="matches the columns 'sex', 'Sex'"):
        find_column(frame, "SEX")


def test_empty_patient_column_is_replaced_by_the_barcode_patients():
    dataset = read_dataset(
        create_named_matrix(BARCODES), pd.DataFrame({"id": BARCODES, "Patient": "NA"})
    )
    assert dataset.obs["patient"].tolist() == [barcode[:12] for barcode in BARCODES]


def test_affixes_common_to_all_matrix_ids_are_ignored():
    matrix = create_named_matrix([f"{name}.AVG_Signal" for name in SAMPLES])
    assert_matrix_equal(read_dataset(matrix, create_sample_sheet()), create_matrix())


def test_named_id_column_accepts_a_partial_sample_sheet():
    dataset = read_dataset_with_hints(
        create_matrix(), create_sample_sheet()[:1], sheet_id_column="sample"
    )
    assert dataset.obs["tissue"].tolist() == ["tumor", None, None, None]
