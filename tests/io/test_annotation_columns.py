"""Numeric columns that are neither samples nor features."""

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

COUNTS = simulate_counts(16, 80)
LOG_VALUES = np.log2(COUNTS).round(2)
RNG = np.random.default_rng(1)


def simulate_feature_statistic(kind, matrix):
    size = len(matrix)
    return {
        "mean": lambda: matrix.mean(axis=1).round(3),
        "group_mean": lambda: matrix.iloc[:, :2].mean(axis=1).round(3),
        "effect": lambda: RNG.normal(0, 1.5, size).round(3),
        "error": lambda: RNG.gamma(4, 0.08, size).round(3),
        "p": lambda: RNG.uniform(0, 1, size).round(4),
        "log_mean": lambda: np.log2(matrix.mean(axis=1)).round(3),
        "rank": lambda: RNG.permutation(size) + 1,
    }[kind]()


DESEQ2 = {"baseMean": "mean", "log2FoldChange": "effect", "lfcSE": "error", "stat": "effect"}
STATISTICS = {
    "deseq2": (COUNTS, DESEQ2 | {"pvalue": "p", "padj": "p"}),
    "contrast": (COUNTS, {f"{name}_T1vsC2": kind for name, kind in DESEQ2.items()}),
    "edger": (COUNTS, {"logFC": "effect", "logCPM": "log_mean", "LR": "error", "PValue": "p"}),
    "limma": (LOG_VALUES, {"AveExpr": "mean", "t": "effect", "adj.P.Val": "p", "B": "effect"}),
    "german": (COUNTS, {"Mittelwert": "mean", "Streuung": "error", "Effekt 2": "effect"}),
    "user_defined": (LOG_VALUES, {"overall": "mean", "wald1": "effect", "top100": "rank"}),
    "group_mean": (LOG_VALUES, {"avgCase": "group_mean"}),
    "per_contrast": (COUNTS, {f"d{i}_vs_d0.{s}": "effect" for i in (1, 2, 3) for s in "xz"}),
}


@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("has_sheet", [False, True])
@pytest.mark.parametrize("is_leading", [False, True])
def test_feature_statistics_are_not_samples(name, has_sheet, is_leading):
    matrix, kinds = STATISTICS[name]
    extra = pd.DataFrame(
        {k: simulate_feature_statistic(v, matrix) for k, v in kinds.items()}, matrix.index
    )
    table = pd.concat([extra, matrix] if is_leading else [matrix, extra], axis=1)
    dataset = read_dataset(
        table, create_labeled_sample_sheet(matrix.columns) if has_sheet else None
    )
    assert_matrix_equal(dataset, matrix)
    assert has_note(dataset, repr(next(iter(kinds))))


CELL_LINES = ["HeLa", "MCF7", "Jurkat", "K562", "A549", "Raji", "Daudi", "U2OS", "Caco", "THP1"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("transform", ["counts", "log", "z_scores"])
def test_samples_with_irregular_names_are_kept(seed, transform):
    matrix = simulate_counts(10, 80, seed).set_axis(CELL_LINES, axis=1)
    if transform != "counts":
        matrix = np.log2(matrix)
    if transform == "z_scores":
        matrix = matrix.sub(matrix.mean(axis=1), axis=0).div(matrix.std(axis=1), axis=0)
    assert_matrix_equal(read_dataset(matrix), matrix)


def test_failed_sample_with_regular_name_is_kept():
    matrix = COUNTS.assign(S17=RNG.poisson(0.5, len(COUNTS)))
    assert_matrix_equal(read_dataset(matrix), matrix)
    assert_matrix_equal(read_dataset(matrix, create_labeled_sample_sheet(COUNTS.columns)), matrix)


def simulate_clinical_columns(kind, size=16):
    return {
        "event": lambda: RNG.permutation(np.arange(size) % 2),
        "days": lambda: RNG.integers(30, 4000, size),
        "months": lambda: RNG.uniform(20, 140, size).round(1),
        "ordinal": lambda: RNG.permutation(np.arange(size) % 4),
        "fraction": lambda: RNG.uniform(0.2, 1, size).round(2),
    }[kind]()


CLINICAL = {
    "tcga_cdr": (LOG_VALUES, {"PFI": "event", "PFI.time": "days", "DSS": "event"}),
    "camel_case": (LOG_VALUES, {"rfsMo": "months", "rfsStat": "event"}),
    "counts": (COUNTS, {"DFI": "event", "DFI.time": "days", "DMFS": "event", "DMFS_time": "days"}),
    "cbioportal": (LOG_VALUES, {"PFS_MONTHS": "months", "ECOG": "ordinal", "TMB": "days"}),
    "between_annotations": (LOG_VALUES, {"ki67_index": "fraction", "follow_up": "days"}),
    "german": (LOG_VALUES, {"Rezidiv": "event", "Tage": "days"}),
}


@pytest.mark.parametrize("name", CLINICAL)
@pytest.mark.parametrize("is_leading", [False, True])
def test_clinical_columns_of_single_table_are_not_features(name, is_leading):
    matrix, kinds = CLINICAL[name]
    clinical = pd.DataFrame(
        {k: simulate_clinical_columns(v) for k, v in kinds.items()}, matrix.columns
    )
    clinical.insert(0, "condition", ["a", "b"] * 8)
    parts = [clinical, matrix.T] if is_leading else [matrix.T, clinical]
    dataset = read_dataset(pd.concat(parts, axis=1), columns=["condition"])
    assert_matrix_equal(dataset, matrix)
    assert list(dataset.obs) == list(clinical)
    np.testing.assert_array_equal(dataset.obs[list(kinds)].astype(float), clinical[list(kinds)])


def test_low_count_and_spike_in_features_are_kept():
    matrix = COUNTS.rename(index={"GENE079": "ERCC-00002"})
    matrix.iloc[[0, -1]] = np.arange(16) % 2
    dataset = read_dataset(matrix.T.assign(condition="a"), columns=["condition"])
    assert_matrix_equal(dataset, matrix)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
def test_target_columns_are_copied_to_obs_unchanged(write_file, options):
    targets = {
        "OS_STATUS": ["1:DECEASED", "0:LIVING"] * 8,
        "load": [123456789.125 + i for i in range(16)],
        "GENE003": LOG_VALUES.loc["GENE003"],
    }
    path = write_file(LOG_VALUES.T.assign(**targets).to_csv(**options))
    dataset = read_dataset(path, columns=list(targets))
    assert_matrix_equal(dataset, LOG_VALUES.drop("GENE003"))
    assert dataset.obs["OS_STATUS"].tolist() == targets["OS_STATUS"]
    for name in ("load", "GENE003"):
        assert dataset.obs[name].astype(float).tolist() == list(targets[name])


@pytest.mark.parametrize("patterns", [["S0[1-3]"], ["S01:S03"], ["S01,S02", "S03"], "S01:S03"])
def test_sample_columns_option_selects_samples(patterns):
    assert_matrix_equal(
        read_dataset_with_hints(COUNTS, sample_columns=patterns), COUNTS.iloc[:, :3]
    )


def test_column_options_override_inference():
    table = COUNTS.assign(stat=simulate_feature_statistic("effect", COUNTS))
    assert_matrix_equal(read_dataset_with_hints(table, sample_columns="*"), table)
    assert_matrix_equal(
        read_dataset_with_hints(table, annotation_columns="S1?"), COUNTS.iloc[:, :9]
    )
    with_age = COUNTS.T.assign(age=50)
    assert_matrix_equal(read_dataset_with_hints(with_age, feature_columns="*"), with_age.T)
    assert list(read_dataset_with_hints(with_age, annotation_columns="GENE007").obs) == [
        "GENE007",
        "age",
    ]
    with pytest.raises(UserError, match=r"--sample-columns 'Q\*' matches no"):
        read_dataset_with_hints(COUNTS, sample_columns="Q*")
