import numpy as np
import pytest
from scipy import special, stats

from tune_tae.io.datasets.simulated import simulate_dataset
from tune_tae.preprocessing.preprocessor import fit_preprocessor

TPM = simulate_dataset(60, 400).X
LOGGED = np.log2(1 + TPM / 100)
DEPTHS = np.linspace(0.5, 3, 60, dtype=np.float32)[:, None]
COUNTS = np.round(TPM * DEPTHS)
MATRICES = {
    "counts": (COUNTS, "counts"),
    "estimated counts": (np.where(TPM < 20, 0, TPM * DEPTHS * 20.3), "counts"),
    "tpm": (TPM, "linear"),
    "fpkm": (TPM / 3.3, "linear"),
    "logged": (LOGGED, "logged"),
    "z-scores": (stats.zscore(TPM), "logged"),
    "betas": (special.expit(LOGGED - 3), "betas"),
}


def fit_matrix_preprocessor(raw, **options):
    return fit_preprocessor(raw, [f"g{index}" for index in range(raw.shape[1])], **options)[0]


@pytest.mark.parametrize("name", MATRICES)
def test_transform_matches_closed_form_and_inverts(name):
    raw, kind = MATRICES[name]
    preprocessor = fit_matrix_preprocessor(raw)
    scaled = 1e6 * raw / raw.sum(axis=1, keepdims=True) if kind == "counts" else raw
    expected = np.log1p(scaled) if kind in ("counts", "linear") else raw
    features = preprocessor.transform(raw)
    assert preprocessor.value_transform.kind == kind
    assert np.allclose(features, expected[:, preprocessor.selected_feature_index], atol=1e-5)
    assert np.allclose(preprocessor.inverse_transform(features), scaled, rtol=1e-4, atol=1e-4)
    assert not preprocessor.detect_scale_mismatch(raw).any()


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        *[("tpm", other) for other in ("logged", "z-scores", "betas", "estimated counts")],
        *[("logged", other) for other in ("tpm", "z-scores", "betas")],
        *[("counts", other) for other in ("tpm", "fpkm", "logged")],
        *[("betas", other) for other in ("logged", "z-scores")],
    ],
)
def test_another_value_kind_is_a_scale_mismatch(trained, given):
    assert (
        fit_matrix_preprocessor(MATRICES[trained][0])
        .detect_scale_mismatch(MATRICES[given][0])
        .mean()
        > 0.5
    )


@pytest.mark.parametrize(
    ("trained_base", "given_base", "rows", "columns"),
    [
        (2, np.e, slice(30, None), slice(None)),
        (np.e, 2, slice(30, None), slice(None)),
        (2, 10, slice(30, None), slice(None)),
        (10, np.e, slice(30, None), slice(None)),
        (2, np.e, slice(59, None), slice(None)),
        (np.e, 2, slice(30, None), slice(80)),
    ],
)
def test_another_log_base_is_a_scale_mismatch(trained_base, given_base, rows, columns):
    trained, given = (LOGGED[:, columns] / np.log2(base) for base in (trained_base, given_base))
    preprocessor = fit_matrix_preprocessor(trained[:30])
    assert preprocessor.detect_scale_mismatch(given[rows]).all()
    assert not preprocessor.detect_scale_mismatch(trained[rows]).any()


@pytest.mark.parametrize(
    "estimated",
    [
        TPM * DEPTHS * 10,
        TPM * DEPTHS / 4,
        TPM * 25,
        (TPM * DEPTHS)[-1:],
        COUNTS + (np.arange(400) == 7) / 2,
        np.where(np.arange(400) < 20, np.nan, TPM * DEPTHS),
    ],
    ids=["deep", "shallow", "equal depth", "one sample", "one fractional gene", "absent genes"],
)
def test_model_of_integer_counts_accepts_estimated_counts(estimated):
    assert not fit_matrix_preprocessor(COUNTS).detect_scale_mismatch(estimated).any()


def test_selective_log_mode_transforms_only_skewed_features():
    raw = TPM.copy()
    raw[::9, ::4] = np.nan
    moments = {"a": raw.astype(float), "nan_policy": "omit"}
    expected = (np.abs(stats.skew(**moments)) > 2) | (stats.kurtosis(**moments) > 10)
    assert 0 < expected.sum() < len(expected)
    features = fit_matrix_preprocessor(raw, log_mode="selective").transform(TPM)
    assert np.allclose(features, np.where(expected, np.log1p(TPM), TPM), atol=1e-5)


def test_missing_values_are_mean_imputed_and_uninformative_features_are_dropped():
    raw = LOGGED.copy()
    raw[:, 0], raw[:40, 1], raw[:5, 2] = 4, np.nan, np.nan
    preprocessor, empty = fit_matrix_preprocessor(raw), np.full((1, 400), np.nan)
    assert preprocessor.selected_features[:2] == ["g2", "g3"]
    assert preprocessor.transform(empty)[0, 0] == pytest.approx(raw[5:, 2].mean())
    assert np.isnan(preprocessor.transform(empty, impute=False)).all()


def test_missing_genes_do_not_reduce_the_library_size():
    preprocessor, partial = fit_matrix_preprocessor(COUNTS), COUNTS.copy()
    partial[:, :150] = np.nan
    shift = (preprocessor.transform(partial) - preprocessor.transform(COUNTS))[:, 150:]
    assert abs(shift.mean()) < 0.03


def test_top_features_are_ranked_by_median_absolute_deviation():
    raw = LOGGED.copy()
    raw[::7, ::3] = np.nan
    expected = np.argsort(-stats.median_abs_deviation(raw, nan_policy="omit"))[:25]
    assert set(fit_matrix_preprocessor(raw, top_features=25).selected_feature_index) == set(
        expected
    )


def test_new_samples_are_clipped_to_the_unit_range():
    scaled = TPM * np.float32([[9], [0.1]] * 30)
    features = fit_matrix_preprocessor(TPM[:20], unit_range=True).transform(scaled)
    assert (features.min(), features.max()) == (0, 1)
