"""Tables with several measures per sample, and long tables."""

import numpy as np
import pandas as pd
import pytest

from tests.io.tables import (
    assert_matrix_equal,
    create_labeled_sample_sheet,
    has_note,
    read_dataset_with_hints,
    simulate_counts,
)
from tune_tae.core.errors import UserError
from tune_tae.io import read_dataset

RNG = np.random.default_rng(2)
COUNTS = simulate_counts(8, 40)
SHEET = create_labeled_sample_sheet(COUNTS.columns)
CPM = (1e6 * COUNTS / COUNTS.sum()).round(3)
TPM = (
    COUNTS.div(RNG.uniform(0.5, 8, len(COUNTS)), axis=0).pipe(lambda x: 1e6 * x / x.sum()).round(3)
)
SIGNAL = (COUNTS * RNG.lognormal(0, 0.4, COUNTS.shape)).round(1)
INTENSITY = (SIGNAL * 1e4).round()
P_VALUES = COUNTS * 0 + RNG.uniform(0, 0.05, COUNTS.shape).round(4)
BETAS = COUNTS * 0 + RNG.beta(0.5, 0.5, COUNTS.shape).round(3)
FLAGS = COUNTS.map(lambda count: "NY"[count % 2])
LENGTHS = (COUNTS * 0).add(RNG.integers(300, 9000, len(COUNTS)), axis=0)


def combine_measures(measures, is_interleaved=True):
    """Join matrices side by side; each key is a template of the column names."""
    table = pd.concat([m.rename(columns=key.format) for key, m in measures.items()], axis=1)
    order = np.arange(table.shape[1]).reshape(len(measures), -1).T.ravel()
    return table.iloc[:, order] if is_interleaved else table


DECIDABLE = {
    "illumina": ({"{}.AVG_Signal": SIGNAL, "{}.Detection Pval": P_VALUES}, SIGNAL),
    "methylation": ({"{}": BETAS, "{} Detection Pval": P_VALUES}, BETAS),
    "affymetrix": ({"{}_Signal": SIGNAL, "{}_Call": FLAGS, "{}_p-value": P_VALUES}, SIGNAL),
    "normalized": ({"{}": COUNTS, "{}_norm": CPM}, COUNTS),
    "prefix": ({"TPM.{}": TPM, "counts.{}": COUNTS}, COUNTS),
    "logged": ({"{}": COUNTS, "{} (skaliert)": np.log2(CPM + 1).round(3)}, COUNTS),
    "lengths": ({"{}_TPM": TPM, "{}_len": LENGTHS}, TPM),
}


@pytest.mark.parametrize("name", DECIDABLE)
@pytest.mark.parametrize("sheet", [None, SHEET])
@pytest.mark.parametrize("is_interleaved", [False, True])
def test_unambiguous_measure_is_inferred(write_file, name, sheet, is_interleaved):
    measures, expected = DECIDABLE[name]
    dataset = read_dataset(write_file(combine_measures(measures, is_interleaved).to_csv()), sheet)
    assert_matrix_equal(dataset, expected)
    assert has_note(dataset, "--measure")


AMBIGUOUS = {
    "fragpipe": {"{} Spectral Count": COUNTS, "{} MaxLFQ Intensity": INTENSITY},
    "proportional": {"{} Spectral Count": COUNTS, "{} Intensity": COUNTS * 9000.5},
    "maxquant": {"iBAQ {}": SIGNAL * 100, "LFQ intensity {}": INTENSITY},
    "fpkm_tpm": {"{}_FPKM": (TPM / 3).round(3), "{}_TPM": TPM},
    "beta_intensity": {"{}.AVG_Beta": BETAS, "{}.Intensity": SIGNAL},
    "unknown_names": {"{}|Anteil": BETAS, "{}|Summe": INTENSITY},
    "three": {"{}_raw": SIGNAL, "{}_scaled": SIGNAL * 2, "{}_log2": np.log2(SIGNAL)},
}


@pytest.mark.parametrize("name", AMBIGUOUS)
@pytest.mark.parametrize("sheet", [None, SHEET])
def test_ambiguous_measures_are_rejected_until_one_is_selected(name, sheet):
    table = combine_measures(AMBIGUOUS[name])
    for template, expected in AMBIGUOUS[name].items():
        measure = template.format("").strip(" _.|")
        with pytest.raises(UserError, match=f"{measure}.*--measure"):
            read_dataset(table, sheet)
        assert_matrix_equal(
            read_dataset_with_hints(table, sheet, measure=measure.lower()), expected
        )


@pytest.mark.parametrize(
    "templates",
    [
        ("{}_tumor", "{}_normal"),
        ("{}", "{}_rerun"),
        ("pre.{}", "post.{}"),
        ("{}-tum", "{}-norm"),
        ("WT_{}", "STAT_{}"),
    ],
)
def test_paired_samples_are_not_measures(templates):
    second = pd.DataFrame(RNG.poisson(COUNTS * 10), COUNTS.index, COUNTS.columns)
    table = combine_measures(dict(zip(templates, (COUNTS, second), strict=True)))
    assert_matrix_equal(read_dataset(table), table)


def test_samples_that_the_sample_sheet_lists_are_never_another_measure():
    table = combine_measures({"{}": COUNTS, "{}_met": simulate_counts(8, 40, seed=1)})
    assert_matrix_equal(
        read_dataset(table, create_labeled_sample_sheet([*COUNTS, "S01_met"])), table
    )
    table = combine_measures({"{}": COUNTS, "{}_norm": CPM}).assign(S09=COUNTS["S01"] + 1)
    expected = table[[*COUNTS, "S09"]]
    assert_matrix_equal(
        read_dataset(table, create_labeled_sample_sheet(expected.columns)), expected
    )


def test_sample_sheet_that_lists_one_measure_selects_it():
    table = combine_measures({"{}_count": COUNTS, "{}_tpm": TPM})
    expected = TPM.add_suffix("_tpm")
    assert_matrix_equal(
        read_dataset(table, create_labeled_sample_sheet(expected.columns)), expected
    )


def format_two_row_header(measures, repeat_id=lambda name, _: name):
    ids = [repeat_id(name, i) for name in COUNTS for i in range(len(measures))]
    body = combine_measures({f"{{}}{key}": value for key, value in measures.items()})
    header = ["\t".join(["Hybridization REF", *ids]), "\t".join(["id", *list(measures) * 8])]
    return "\n".join([*header, body.to_csv(sep="\t", header=False)])


MIRNA = {"read_count": COUNTS, "reads_per_million": CPM, "cross-mapped": FLAGS}
TWO_ROW_HEADERS = {
    "mirna": (format_two_row_header(MIRNA), COUNTS),
    "rpkm": (format_two_row_header({"RPKM": TPM, "raw_counts": COUNTS}), COUNTS),
    "methylation": (format_two_row_header({"Beta": BETAS, "Sym": FLAGS, "Pos": LENGTHS}), BETAS),
    "merged_cells": (format_two_row_header(MIRNA, lambda name, i: "" if i else name), COUNTS),
    "r_names": (format_two_row_header(MIRNA, lambda n, i: f"{n}.{i}" if i else n), COUNTS),
    "signal": (format_two_row_header({"p-value": P_VALUES, "VALUE": SIGNAL}), SIGNAL),
}


@pytest.mark.parametrize("name", TWO_ROW_HEADERS)
@pytest.mark.parametrize("sheet", [None, SHEET])
def test_second_header_row_names_the_measures(write_file, name, sheet):
    text, expected = TWO_ROW_HEADERS[name]
    assert_matrix_equal(read_dataset(write_file(text), sheet), expected)


def test_measure_option_overrides_the_default(write_file):
    path = write_file(format_two_row_header(MIRNA))
    assert_matrix_equal(read_dataset_with_hints(path, measure="reads_per_million"), CPM)
    with pytest.raises(UserError, match=r"--measure 'tpm'.*'read_count'"):
        read_dataset_with_hints(path, measure="tpm")
    with pytest.raises(UserError, match="--measure 'tpm'"):
        read_dataset_with_hints(COUNTS, measure="tpm")


def melt_matrix(matrix, name="value"):
    return matrix.rename_axis(columns="sample").T.stack().rename(name).reset_index()


LONG = melt_matrix(COUNTS)
LONG_TABLES = {
    "tidy": LONG.to_csv(index=False),
    "feature_first": LONG[["gene", "value", "sample"]].to_csv(index=False, sep="\t"),
    "reshape2": LONG.set_axis(["Var2", "Var1", "value"], axis=1).to_csv(),
    "sorted_by_feature": LONG.sort_values(["gene", "sample"]).to_csv(index=False, sep=";"),
    "annotated": LONG.merge(SHEET).assign(symbol=LONG["gene"].str.lower()).to_csv(index=False),
    "two_measures": LONG.assign(tpm=melt_matrix(TPM)["value"]).to_csv(index=False),
    "measure_column": pd.concat(
        [LONG.assign(assay="raw"), melt_matrix(CPM).assign(assay="cpm")]
    ).to_csv(index=False),
}


@pytest.mark.parametrize("name", LONG_TABLES)
@pytest.mark.parametrize("sheet", [None, SHEET])
def test_long_table_is_pivoted(write_file, name, sheet):
    dataset = read_dataset(write_file(LONG_TABLES[name]), sheet)
    assert_matrix_equal(dataset, COUNTS)
    if name == "annotated":
        assert dataset.obs["condition"].tolist() == SHEET["condition"].tolist()


def test_long_table_with_numeric_ids_and_targets():
    table = LONG.assign(
        sample=LONG["sample"].str[1:].astype(int), gene=LONG["gene"].str[4:].astype(int) + 1
    )
    dataset = read_dataset(table.assign(dose=table["sample"] / 4), columns=["dose"])
    np.testing.assert_array_equal(dataset.X, COUNTS.T)
    assert dataset.obs["dose"].astype(float).tolist() == [i / 4 for i in range(1, 9)]


def test_absent_pairs_are_zero_only_in_sparse_counts():
    sparse_counts = (COUNTS % 4).clip(lower=(np.arange(8) == 0), axis=1).astype(int)
    table = melt_matrix(sparse_counts).query("value > 0")
    assert_matrix_equal(read_dataset(table), sparse_counts)
    with_gaps = sparse_counts.where(sparse_counts > 0)
    assert_matrix_equal(read_dataset_with_hints(table, absent_pairs="missing"), with_gaps)
    assert np.isnan(read_dataset(melt_matrix(TPM)[:-1]).X[-1, -1])


def test_ambiguous_long_table_names_its_options():
    table = melt_matrix(SIGNAL, "area").assign(height=melt_matrix(INTENSITY)["value"])
    with pytest.raises(UserError, match=r"'area', 'height'.*--measure"):
        read_dataset(table)
    assert_matrix_equal(read_dataset_with_hints(table, measure="area"), SIGNAL)
    table = pd.DataFrame({"x": list("aabbcc"), "y": list("pqpqpq"), "z": np.arange(6) + 0.5})
    with pytest.raises(UserError, match="--long-columns"):
        read_dataset(table)
    assert read_dataset_with_hints(table, long_columns="y,x").X.tolist() == [
        [0.5, 2.5, 4.5],
        [1.5, 3.5, 5.5],
    ]


def test_text_among_long_table_values_is_rejected(write_file):
    with pytest.raises(UserError, match=r"'S08' has 'low' for feature 'X1'"):
        read_dataset(write_file(LONG_TABLES["tidy"] + "S08,X1,low\n"))


def test_factorial_design_with_sample_ids_is_not_a_long_table():
    table = COUNTS[:2].T.assign(mouse=list("aabbccdd"), day=["d0", "d7"] * 4)
    assert_matrix_equal(read_dataset(table), COUNTS[:2])
