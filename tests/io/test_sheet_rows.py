"""Which row of a sample sheet describes which sample."""

import numpy as np
import pandas as pd
import pytest

from tests.io.tables import (
    create_labeled_sample_sheet,
    has_note,
    read_dataset_with_hints,
    simulate_counts,
)
from tune_tae.core.errors import UserError
from tune_tae.io import read_dataset, read_sample_sheet

COUNTS = simulate_counts(8, 5)
SHEET = create_labeled_sample_sheet(COUNTS.columns)
LABELS = SHEET["condition"].tolist()
NUMBERED = COUNTS.set_axis([str(i + 1) for i in range(8)], axis=1)
SORTED_SHEET = pd.DataFrame({"library": NUMBERED.columns, "condition": LABELS}).sort_values(
    "condition", kind="stable"
)


def prepend_row_numbers(sheet, heading, start=1):
    return sheet.set_axis(pd.RangeIndex(start, start + len(sheet), name=heading))


@pytest.mark.parametrize(
    "text",
    [
        prepend_row_numbers(SORTED_SHEET, None).to_csv(),
        prepend_row_numbers(SORTED_SHEET, None).to_csv(sep="\t", index_label=False),
        prepend_row_numbers(SORTED_SHEET, "No.").to_csv(),
        prepend_row_numbers(SORTED_SHEET, "index", start=0).to_csv(),
        prepend_row_numbers(SORTED_SHEET.iloc[:, ::-1], "X").to_csv(),
        prepend_row_numbers(
            SORTED_SHEET.assign(library="00" + SORTED_SHEET["library"]), "#"
        ).to_csv(),
        prepend_row_numbers(SORTED_SHEET, "Unnamed: 0").reset_index().to_csv(),
    ],
)
def test_row_numbers_are_not_sample_ids(write_file, text):
    assert read_dataset(NUMBERED, write_file(text)).obs["condition"].tolist() == LABELS


def test_ambiguous_id_column_requires_sheet_id_column_option():
    sheet = SORTED_SHEET.assign(well=list("87654321"))
    with pytest.raises(UserError, match=r"'library', 'well'.*--sheet-id-column"):
        read_dataset(NUMBERED, sheet)
    dataset = read_dataset_with_hints(NUMBERED, sheet, sheet_id_column="library")
    assert dataset.obs["condition"].tolist() == LABELS
    dataset = read_dataset(NUMBERED, sheet.rename(columns={"library": "Sample ID"}))
    assert dataset.obs["condition"].tolist() == LABELS


def repeat_rows(count, **columns):
    repeated = SHEET.loc[SHEET.index.repeat(count)].reset_index(drop=True)
    return repeated.assign(**{k: np.resize(v, len(repeated)) for k, v in columns.items()})


@pytest.mark.parametrize(
    "sheet",
    [
        repeat_rows(2, lane=["L001", "L002"]),
        repeat_rows(2),
        repeat_rows(4, Run=[f"SRR{i}" for i in range(32)]).iloc[::-1, ::-1],
        repeat_rows([1, 3, 1, 1, 2, 1, 1, 5], drug=list("abc")).rename(columns={"sample": "lib"}),
        pd.concat([SHEET.assign(condition="NA"), SHEET]),
        pd.concat([SHEET, SHEET.assign(condition=SHEET["condition"].str.title())[:2]]),
    ],
)
def test_rows_of_one_sample_are_collapsed(sheet):
    dataset = read_dataset(COUNTS, sheet, columns=["condition"])
    assert dataset.obs["condition"].tolist() == LABELS
    assert list(dataset.obs.index) == list(COUNTS.columns)
    assert has_note(dataset, "several rows")


def test_conflict_in_a_requested_column_is_rejected():
    sheet = repeat_rows(2, lane=["L001", "L002"])
    assert "lane" not in read_dataset(COUNTS, sheet).obs
    with pytest.raises(UserError, match=r"'S01'.*'lane'.*'L001', 'L002'.*--duplicates"):
        read_dataset(COUNTS, sheet, columns=["lane"])
    assert set(
        read_dataset_with_hints(COUNTS, sheet, ["lane"], duplicates="first").obs["lane"]
    ) == {"L001"}
    parts = pd.DataFrame({"sample": ["S01", "S01"], "part": ["train", "test"]})
    with pytest.raises(UserError, match="'train', 'test'"):
        read_sample_sheet(parts, COUNTS.columns)


PATIENTS = [f"TCGA-ZZ-000{i}" for i in range(3)]
CLINICAL = pd.DataFrame({"bcr_patient_barcode": PATIENTS, "sex": "female", "age": [40, 50, 60]})


@pytest.mark.parametrize(
    ("column", "tumor_suffix", "normal_suffix"),
    [
        ("tumor_subtype", "-01A", "-11A"),
        ("PAM50", "-01", "-11"),
        ("er", "-06A", "-10A"),
        ("OS.time", "-01A-11R-A144-07", "-11B-11R-A144-07"),
        ("Cluster", ".01A", ".11A"),
        ("TP53", "-02", "-12"),
    ],
)
def test_patient_labels_are_not_assigned_to_normal_samples(column, tumor_suffix, normal_suffix):
    ids = [name + tumor_suffix for name in PATIENTS] + [PATIENTS[1] + normal_suffix]
    matrix, sheet = COUNTS.iloc[:, :4].set_axis(ids, axis=1), CLINICAL.assign(**{column: [7, 8, 9]})
    dataset = read_dataset(matrix, sheet, columns=[column])
    assert dataset.obs[column].tolist() == ["7", "8", "9", None]
    assert dataset.obs.iloc[3][["sex", "age", "patient"]].tolist() == ["female", "50", PATIENTS[1]]
    assert has_note(dataset, "--patient-labels all")
    assert read_sample_sheet(sheet, pd.Index(ids))[column].iloc[3] is None
    assert read_dataset_with_hints(matrix, sheet, patient_labels="all").obs[column].iloc[3] == "8"


def test_patient_partitions_and_normal_only_cohorts_keep_their_labels():
    ids = pd.Index([PATIENTS[0] + "-01", PATIENTS[0] + "-11"])
    parts = read_sample_sheet(CLINICAL.assign(mine=["test", "train", "train"]), ids)
    assert parts["mine"].tolist() == ["test", "test"]
    assert read_sample_sheet(CLINICAL.assign(y=list("abc")), ids[1:])["y"].tolist() == ["a"]


def test_gdc_clinical_table_has_two_rows_per_case():
    rows = [(f"uuid-{p}", p, t, p[-1]) for p in PATIENTS for t in ("radiation", "drug")]
    sheet = pd.DataFrame(rows, columns=["case_id", "case_submitter_id", "treatment_type", "y"])
    matrix = COUNTS.iloc[:, :3].set_axis([name + "-01A" for name in PATIENTS], axis=1)
    assert read_dataset(matrix, sheet, columns=["y"]).obs["y"].tolist() == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("names", "codes", "by_index", "by_appearance"),
    [
        ("t n", "1 1 0 0", "nntt", "ttnn"),
        ("t n", "1 0 1 0", "ntnt", "tntn"),
        ("a b c", "0 2 1 1", "acbb", "abcc"),
        ("a b c", "2 1 0 0", "cbaa", "abcc"),
        ("t n", "2 1 1 2", "nttn", "tnnt"),
        ("t n", "1\t0\r\n0 0", "nttt", "tnnn"),
    ],
)
def test_ambiguous_cls_codes_are_rejected(write_file, names, codes, by_index, by_appearance):
    path = write_file(f"4 {len(names.split())} 1\n# {names}\n{codes}\n", "classes.cls")
    matrix = COUNTS.iloc[:, :4]
    with pytest.raises(UserError, match=r"classes\.cls.*--cls-order"):
        read_dataset(matrix, path)
    for order, expected in [("index", by_index), ("appearance", by_appearance)]:
        assert (
            "".join(read_dataset_with_hints(matrix, path, cls_order=order).obs["class"]) == expected
        )
