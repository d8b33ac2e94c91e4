"""GEO series matrices, as matrices and as sample sheets."""

import gzip

import pandas as pd
import pytest

from tests.io.tables import assert_matrix_equal, simulate_counts
from tune_tae.core.errors import UserError
from tune_tae.io import read_dataset, read_sample_sheet

ACCESSIONS = [f"GSM10{i}" for i in range(4)]
TITLES = ["liver 1", "liver 2", "lung 1", "lung 2"]
COUNTS = simulate_counts(4, 60).set_axis(ACCESSIONS, axis=1)
LABELS = ["control", "treated"] * 2
CONDITION = [f"condition: {label}" for label in LABELS]
DURATION = ["condition: 6 h", "condition: 6 h", "condition: 24 h", "condition: 24 h"]


def format_line(tag, cells):
    return tag + "".join(f'\t"{cell}"' for cell in cells) + "\n"


def format_series_matrix(characteristics=(CONDITION,), extra_lines="", matrix=COUNTS):
    return "".join(
        [
            format_line("!Series_title", ["A, b; c"]),
            "\n",
            format_line("!Sample_title", TITLES),
            format_line("!Sample_geo_accession", ACCESSIONS),
            *(format_line("!Sample_characteristics_ch1", cells) for cells in characteristics),
            extra_lines,
            "!series_matrix_table_begin\n",
            format_line('"ID_REF"', ACCESSIONS),
            matrix.to_csv(sep="\t", header=False),
            "!series_matrix_table_end\n",
        ]
    )


def test_characteristics_are_assigned_by_key(write_file):
    lines = [["age: 50", "state: ill: very", "age: 7", ""], ["state: well", "", "", ""]]
    dataset = read_dataset(write_file(format_series_matrix(lines)))
    assert_matrix_equal(dataset, COUNTS)
    assert dataset.obs.to_dict("list") == {
        "age": ["50", None, "7", None],
        "state": ["well", "ill: very", None, None],
        "title": TITLES,
    }


HOURS = ["6 h", "6 h", "24 h", "24 h"]
SEX = ["sex: F"] * 4


@pytest.mark.parametrize(
    ("lines", "first", "second"),
    [
        ([CONDITION, DURATION], LABELS, HOURS),
        ([CONDITION, SEX, DURATION], LABELS, HOURS),
        ([CONDITION, DURATION, ["condition: fed"] * 4], LABELS, HOURS),
        ([CONDITION, [*DURATION[:3], ""]], LABELS, [*HOURS[:3], None]),
        ([[*CONDITION[:3], DURATION[3]], [*DURATION[:3], ""]], [*LABELS[:3], None], HOURS),
        ([CONDITION, [cell.replace(":", " :") for cell in DURATION]], LABELS, HOURS),
    ],
)
def test_repeated_key_creates_one_column_per_occurrence(write_file, lines, first, second):
    obs = read_dataset(write_file(format_series_matrix(lines)), columns=["condition"]).obs
    assert (obs["condition"].tolist(), obs["condition 2"].tolist()) == (first, second)


TEXT = format_series_matrix()
END_OFFSET = TEXT.index("!series_matrix_table_end")


@pytest.mark.parametrize(
    "length",
    [END_OFFSET, END_OFFSET - 2, END_OFFSET - 12, END_OFFSET + 9, TEXT.index("GENE030"), 200],
)
def test_truncated_series_matrix_is_rejected(write_file, length):
    with pytest.raises(UserError, match=r"series\.txt.*series_matrix_table_end"):
        read_dataset(write_file(TEXT[:length], "series.txt"))


@pytest.mark.parametrize(
    "extra_lines",
    [
        format_line("!Sample_data_processing", ["RMA\r"] * 4),
        format_line("!Sample_data_processing", ["one\rtwo\r" * 30] * 4),
        format_line("!Sample_description", ["a\r\nb, c; d"] * 4),
        format_line("!Series_summary", ['a 5" plate\rand more']),
        format_line("!Sample_description", ['say "hi"\nthen stop', 'a 5" plate', "", "\r"]),
        "!Sample_description\ta\rb\tc\r\td\te\n",
    ],
)
def test_line_breaks_and_quotes_in_metadata_are_ignored(write_file, extra_lines):
    dataset = read_dataset(write_file(format_series_matrix(extra_lines=extra_lines)))
    assert_matrix_equal(dataset, COUNTS)
    assert dataset.obs["condition"].tolist() == LABELS


def test_carriage_return_in_a_characteristic_is_removed(write_file):
    text = format_series_matrix([[cell + "\r" for cell in CONDITION]])
    assert read_dataset(write_file(text)).obs["condition"].tolist() == LABELS


EMPTY_SERIES = format_series_matrix(matrix=COUNTS[:0])
LIBRARIES = ["L7", "L3", "L9", "L1"]


@pytest.mark.parametrize(
    ("content", "name", "sample_ids"),
    [
        (EMPTY_SERIES, "s.txt", ACCESSIONS),
        (gzip.compress(EMPTY_SERIES.encode()), "s.txt.gz", ACCESSIONS),
        (EMPTY_SERIES, "s.txt", TITLES),
        (TEXT.replace("\n", "\r\n"), "s.txt", ACCESSIONS),
        (EMPTY_SERIES.replace("\t", ","), "s.csv", ACCESSIONS),
        (
            EMPTY_SERIES,
            "s.txt",
            [f"{a}_{b}.CEL.gz" for a, b in zip(ACCESSIONS, "wxyz", strict=True)],
        ),
        (
            format_series_matrix(extra_lines=format_line("!Sample_description", LIBRARIES)),
            "s.txt",
            LIBRARIES,
        ),
    ],
)
def test_series_matrix_serves_as_sample_sheet(write_file, content, name, sample_ids):
    path = write_file(content, name)
    matrix = COUNTS.set_axis(sample_ids, axis=1).iloc[:, ::-1]
    assert read_dataset(matrix, path).obs["condition"].tolist() == LABELS[::-1]
    assert read_sample_sheet(path, pd.Index(sample_ids))["condition"].tolist() == LABELS


def test_series_matrix_without_values_is_rejected_as_matrix(write_file):
    with pytest.raises(UserError, match=r"supplementary.*--samples"):
        read_dataset(write_file(EMPTY_SERIES))
