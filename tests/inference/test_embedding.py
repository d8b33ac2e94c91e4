import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from tests.inference.cohorts import GENES, LATENT_COLUMNS, simulate_cohort, simulate_platform
from tune_tae import UserError
from tune_tae.inference.feature_matching import gather_features, match_features

MATRIX, SHEET = simulate_cohort(60, 2)


@pytest.fixture(scope="module")
def model(cohort_run):
    return cohort_run.model


@pytest.fixture(scope="module")
def expected(model):
    return model.embed(MATRIX).table


def compute_latent_r2(expected, table):
    return r2_score(
        expected[LATENT_COLUMNS], table[LATENT_COLUMNS], multioutput="variance_weighted"
    )


def test_table_has_every_target_and_the_outlier_columns(expected):
    assert list(expected) == [
        *LATENT_COLUMNS,
        *["prediction", "probability", "status_prediction"],
        *["status_probability_Negative", "status_probability_Positive"],
        *["age_prediction", "death_risk", "reconstruction_error", "out_of_distribution"],
    ]
    assert (expected["prediction"] == SHEET["status"]).mean() > 0.95
    assert np.allclose(expected.filter(like="status_probability").sum(axis=1), 1)
    assert r2_score(SHEET["age"], expected["age_prediction"]) > 0.7
    assert expected["out_of_distribution"].mean() < 0.1


def test_other_gene_programs_are_flagged(model):
    table, notes, _ = model.embed(simulate_cohort(40, 3, program_seed=1)[0].iloc[:, :280])
    assert table["out_of_distribution"].all()
    assert any("40 of 40 samples are flagged" in note for note in notes)


def test_one_sample_on_another_scale_is_named_and_flagged(model):
    table, notes, _ = model.embed(pd.concat([MATRIX[:9], MATRIX[9:10] * 1e20]))
    assert table["out_of_distribution"].iloc[-1]
    assert any("'c2s009' are far outside" in note for note in notes)


def test_row_is_independent_of_other_samples_and_of_feature_order_and_case(model):
    incomplete = MATRIX.mask(np.random.default_rng(0).random(MATRIX.shape) < 0.05)
    single = incomplete.iloc[[7], ::-1].rename(columns=str.lower).assign(extra=1.0)
    pd.testing.assert_frame_equal(
        model.embed(single).table, model.embed(incomplete).table.iloc[[7]], atol=1e-3
    )


def test_absent_features_are_estimated_better_than_by_means(model, expected):
    table, notes, _ = model.embed(MATRIX.iloc[:, :60], max_missing=0.8)
    filled = MATRIX.copy()
    filled.iloc[:, 60:] = model.preprocessor.feature_means[60:]
    assert compute_latent_r2(expected, table) > 0.95
    assert compute_latent_r2(expected, model.embed(filled, check_scale=False).table) < 0.5
    assert any("of the model's signal" in note for note in notes)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (MATRIX.iloc[:, :160], "is missing 140 of the model's 300 features"),
        (MATRIX.iloc[:, :160].reindex(columns=GENES), "is missing 140 of the model's 300 features"),
        (MATRIX.mask(np.add.outer(range(60), range(300)) % 2 == 0), "60 sample.* up to 150"),
        (MATRIX.mask(np.outer(np.arange(60) == 3, np.arange(300) < 31)), r"1 sample.*'c2s003'"),
        (MATRIX.iloc[:, :280].mask(np.eye(60, 280).cumsum(axis=0) > 0), "up to 80 of"),
    ],
    ids=["absent", "empty", "scattered", "one sample", "absent and empty"],
)
def test_missing_limit_counts_absent_and_empty_features_per_sample(model, matrix, message):
    with pytest.raises(UserError, match=f"{message}.*--max-missing.*--align standardize"):
        model.embed(matrix)
    assert len(model.embed(matrix, max_missing=0.5).table) == 60


@pytest.mark.parametrize("options", [{"max_missing": 1}, {"align": "standardize"}])
def test_signal_fraction_below_minimum_is_rejected(model, options):
    with pytest.raises(UserError, match=r"minimum signal fraction.*--min-signal"):
        model.embed(MATRIX.iloc[:, :3], check_scale=False, **options)


@pytest.mark.parametrize(
    "matrix",
    [
        simulate_platform(MATRIX),
        (MATRIX - MATRIX.mean()) / MATRIX.std(),
        MATRIX * np.log(2),
        2**MATRIX,
        (2**MATRIX).mul(np.geomspace(1, 10, 60), axis="index").round(),
        simulate_platform(MATRIX).iloc[:, ::4],
    ],
    ids=["log ratios", "z-scores", "ln", "intensities", "counts", "a quarter of the genes"],
)
def test_other_scales_need_standardization(model, expected, matrix):
    with pytest.raises(UserError, match="--align standardize"):
        model.embed(matrix)
    table, notes, _ = model.embed(matrix, align="standardize")
    assert compute_latent_r2(expected, table) > 0.9
    assert any("similar mix of samples" in note for note in notes)


def test_standardization_removes_per_gene_gains_from_the_error(model):
    table = model.embed(simulate_platform(MATRIX).iloc[:, ::2], align="standardize").table
    assert table["out_of_distribution"].mean() < 0.1


def test_constant_feature_counts_as_absent_in_standardization(model):
    table, notes, _ = model.embed(MATRIX.assign(GENE000=1.0), align="standardize")
    assert np.isfinite(table[LATENT_COLUMNS]).all(axis=None)
    assert any("is missing 1 of the model's 300 features ('GENE000')" in note for note in notes)


@pytest.mark.parametrize("is_reversed", [False, True])
def test_gene_map_joins_other_identifiers(model, expected, tmp_path, is_reversed):
    ids = [f"ENSG{index:011d}" for index in range(300)]
    renamed = MATRIX.set_axis([f"{name}.7" for name in ids], axis="columns")
    with pytest.raises(UserError, match=r"'ENSG00000000000'.*'GENE000'.*--gene-map"):
        model.embed(renamed)
    pairs = zip(GENES, ids, strict=True) if is_reversed else zip(ids, GENES, strict=True)
    pd.DataFrame(pairs, columns=["id", "gene"]).to_csv(tmp_path / "map.csv", index=False)
    table = model.embed(renamed, gene_map=tmp_path / "map.csv").table
    pd.testing.assert_frame_equal(table, expected)


@pytest.mark.parametrize(("additive", "expected_a"), [(False, [1.5, 2]), (True, [3, 2])])
def test_probes_of_one_gene_are_combined(additive, expected_a):
    probes = pd.Index(["p1", "p2", "p3", "D", "p4"])
    pairs = [("p1", "A"), ("p2", "A"), ("p3", "A"), ("p3", "B"), ("p4", "D")]
    matched = match_features(probes, list("ABCD"), pd.DataFrame(pairs, columns=["feature", "gene"]))
    values = np.float32([[1, 2, 30, 4, 50], [np.nan, 2, 30, 4, 50]])
    expected = [[value, 30, np.nan, 4] for value in expected_a]
    np.testing.assert_array_equal(gather_features(values, matched, 4, additive=additive), expected)


@pytest.mark.parametrize(
    ("spelling", "is_corrected"),
    [
        *[({"01": name}, True) for name in ("1", "001", "1.0")],
        ({"A+": "a+"}, True),
        *[({"A+": name}, False) for name in ("A-", "A", "A.")],
        *[({"02": name}, False) for name in ("X02", "0-2", "0.2")],
    ],
)
def test_batch_names_match_despite_case_and_zeros_only(batch_run, spelling, is_corrected):
    model, (name,) = batch_run.model, spelling.values()
    is_renamed = SHEET["lab"].isin(spelling)
    table, notes, _ = model.embed(MATRIX, SHEET.assign(lab=SHEET["lab"].replace(spelling)))
    expected = model.embed(MATRIX, SHEET, correct_batch=is_corrected).table
    pd.testing.assert_frame_equal(table[is_renamed], expected[is_renamed], atol=1e-4)
    assert table["batch_corrected"].equals(~is_renamed | is_corrected)
    assert any(("Matched" if is_corrected else "unadjusted") in n and name in n for n in notes)


@pytest.mark.parametrize("sheet", [None, SHEET.drop(columns="lab"), SHEET.assign(lab=None)])
def test_batch_model_requires_the_batch(batch_run, sheet):
    with pytest.raises(UserError, match=r"'lab'.*--no-correct-batch"):
        batch_run.model.embed(MATRIX, sheet)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.embed(MATRIX.to_numpy()), "ndarray"),
        (lambda model: model.embed(MATRIX, max_missing=20), "max.missing.*<= 1"),
        (lambda model: model.embed(MATRIX, align="quantile"), "standardize"),
        (lambda model: model.embed(MATRIX, values="counts"), "requires --align standardize"),
        (lambda model: model.embed(MATRIX[:19], align="standardize"), "at least 20 samples.*19"),
        (lambda model: model.inverse_transform(np.zeros((2, 3))), "z1 to z4"),
        (lambda model: model.sample(3), "--space vae"),
    ],
)
def test_invalid_arguments_raise_user_error(model, call, message):
    with pytest.raises(UserError, match=message):
        call(model)
