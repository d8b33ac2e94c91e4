"""Missing marks, letter case, number formats and encodings of sample sheet cells."""

import pandas as pd
import pytest

from tests.io.tables import (
    create_labeled_sample_sheet,
    has_note,
    read_dataset_with_hints,
    simulate_counts,
)
from tune_tae.core.errors import UserError
from tune_tae.io import match_labels, read_dataset

COUNTS = simulate_counts(12, 5)


def read_labels(labels, **hints):
    sheet = create_labeled_sample_sheet(COUNTS.columns, labels)
    dataset = read_dataset_with_hints(COUNTS, sheet, ["condition"], **hints)
    return dataset.obs["condition"].tolist()[: len(labels)]


@pytest.mark.parametrize(
    "mark",
    [
        *("[Discrepancy]", "[Not Submitted]", "[Pending]", "[not available]", "'--", "--", "---"),
        *("?", ".", "—", "#DIV/0!", "#VALUE!", "#NV", "N.A.", "n.d.", "N/D", "Missing"),
        *("not applicable", "Not_Available", "NOT REPORTED", "not collected", "<na>", "\\N"),
    ],
)
def test_missing_value_markers_are_not_classes(mark):
    assert read_labels(["control", "treated", mark]) == ["control", "treated", None]


@pytest.mark.parametrize(
    "labels",
    [
        ["+", "-"],
        ["++", "+", "-", "--"],
        ["drug", "-"],
        ["None", "mild", "severe"],
        ["ND", "HFD"],
        ["Na", "K"],
        ["[0,10)", "[10,20]"],
        ["[Low]", "[High]"],
        ["not treated", "treated"],
    ],
)
def test_labels_that_resemble_missing_value_markers_are_kept(labels):
    assert read_labels(labels) == labels


def test_rare_dash_is_missing_and_frequent_dash_is_ambiguous():
    assert read_labels(["a", "b"] * 5 + ["-", "a"])[-2] is None
    with pytest.raises(UserError, match="--missing-labels=- or --verbatim-columns"):
        read_labels(["a", "b", "-"])
    assert read_labels(["a", "b", "-"], missing_labels="-") == ["a", "b", None]
    assert read_labels(["a", "b", "-"], verbatim_columns="condition") == ["a", "b", "-"]


def test_numeric_column_accepts_every_missing_value_marker():
    assert read_labels(["1.5", "None", "-", "7"]) == ["1.5", None, None, "7"]


def test_options_override_missing_value_markers():
    assert read_labels(["a", "b", "-999"], missing_labels=["-999"]) == ["a", "b", None]
    assert read_labels(["EU", "NA"], verbatim_columns=["condition"]) == ["EU", "NA"]


@pytest.mark.parametrize(
    "labels",
    [
        ["AA", "Aa", "aa"],
        ["Bb", "bb"],
        ["RrYy", "rryy", "RRYY", "rrYy"],
        ["A/A", "A/a", "a/a"],
        ["WT", "Hh", "hh"],
        ["FUT2 SeSe", "FUT2 Sese", "FUT2 sese"],
        ["A", "a"],
    ],
)
def test_case_is_kept_where_it_distinguishes_classes(labels):
    assert read_labels(labels) == labels


@pytest.mark.parametrize(
    "labels",
    [
        ["Tumor", "tumor", "normal"],
        ["WT", "wt", "KO"],
        ["M", "m", "F", "f"],
        ["Lum A", "LumA", "Basal"],
        ["1", "1.0", "2"],
        ["control", "control.", "treated"],
        ["control", "ｃｏｎｔｒｏｌ", "treated"],
        ["Stage II", "stage ii", "Stage I"],
    ],
)
def test_label_variants_are_merged(labels):
    first, second, third = read_labels(labels)[:3]
    assert first == second != third


def test_ambiguous_letter_case_requires_label_case_option():
    labels = ["A", "a", "B", "b"]
    with pytest.raises(UserError, match="--label-case"):
        read_labels(labels)
    assert read_labels(labels, label_case="keep") == labels
    assert len(set(read_labels(labels, label_case="merge"))) == 2


@pytest.mark.parametrize(
    "cells",
    [
        ["9.90E+11", "9.91E+11"],
        ["2,04E+11", "2,05E+11"],
        ["2.03219E+11"],
        ["2.03e+11", "9374341033"],
        ["1E+15", "2E+15"],
        ["2.04E+11", "NA", "2.06E+11"],
    ],
)
def test_ids_rounded_to_scientific_notation_are_rejected(cells):
    with pytest.raises(UserError, match=r"'condition'.*--verbatim-columns") as error:
        read_labels(cells)
    assert cells[0] in str(error.value)
    assert read_labels(cells, verbatim_columns="condition") == cells
    assert has_note(
        read_dataset(COUNTS, create_labeled_sample_sheet(COUNTS.columns, cells)), cells[0]
    )


def test_measurements_in_scientific_notation_are_accepted():
    for cells in ([f"{1 + i / 10:.2f}E+11" for i in range(12)], ["1E+05", "1E-03"]):
        assert read_labels(cells) == cells


def test_number_formats_are_normalized():
    assert read_labels(["0,5", "1.200,25", "3"]) == ["0.5", "1200.25", "3"]
    assert read_labels(["1,200", "37.5", "−2"]) == ["1200", "37.5", "-2"]
    assert read_labels(["０．５", "3"]) == ["0.5", "3"]
    with pytest.raises(UserError, match=r"'1,200'.*--decimal-mark"):
        read_labels(["1,200", "37"])
    assert read_labels(["1,200", "37"], decimal_mark="point") == ["1200", "37"]


@pytest.mark.parametrize(
    ("labels", "known", "expected"),
    [
        (["1", "2"], ["01", "02"], [0, 1]),
        (["002", "1.0"], ["1", "2"], [1, 0]),
        (["Plate 1", "plate2"], ["plate 1", "Plate 2"], [0, 1]),
        (["1"], ["01", "001"], [-1]),
        (["polyA-", "total"], ["polyA+", "total"], [-1, 1]),
        (["X2", "1-2", "1.1"], ["2", "1.2", "1.10"], [-1, -1, -1]),
        (["Aa", "aa"], ["AA", "Aa"], [1, -1]),
        (["01", "1"], ["01", "02"], [0, 0]),
    ],
)
def test_match_labels(labels, known, expected):
    assert match_labels(labels, known).tolist() == expected


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        *[("cp1252", label) for label in ("Entzündung", "5 µM", "contrôle – été", "37°C", "Ærø")],
        *[("utf-16", label) for label in ("Entzündung", "TGF-β", "肿瘤", "plain")],
        *[("utf-8", label) for label in ("é", "≥5 µM", "опухоль", "肿瘤", "±±±")],
        ("utf-8-sig", "Entzündung"),
    ],
)
def test_excel_encodings_are_decoded(write_file, encoding, label):
    matrix = COUNTS.rename(index={"GENE004": label})
    sheet = create_labeled_sample_sheet(COUNTS.columns, ["control", label]).set_index("sample")
    paths = [
        write_file(table.to_csv(sep=";", lineterminator="\r\n").encode(encoding), name)
        for table, name in [(matrix, "matrix.txt"), (sheet, "sheet.txt")]
    ]
    dataset = read_dataset(*paths)
    assert dataset.feature_names[-1] == label
    pd.testing.assert_frame_equal(dataset.obs, sheet.astype(object))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_encoding_is_detected_after_long_ascii_prefix(write_file, encoding):
    text = "sample,condition,comment\n" + f"other,a,{'x' * 2000}\n" * 1000
    text += "".join(f"{name},5 µM,\n" for name in COUNTS)
    assert (
        read_dataset(COUNTS, write_file(text.encode(encoding))).obs["condition"].iloc[0] == "5 µM"
    )
