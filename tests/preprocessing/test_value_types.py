"""Value types on simulated matrices: a base case and five variants of each type of input."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.decomposition import PCA

from tune_tae import UserError
from tune_tae.preprocessing.preprocessor import fit_preprocessor


class Simulation:
    """Log-normal expression with two classes, and library sizes independent of the class."""

    def __init__(self, sample_count=48, feature_count=100, level_sd=1.5, depth_range=10, seed=0):
        self.rng = rng = np.random.default_rng(seed)
        self.classes = np.arange(sample_count) % 2
        self.effects = rng.normal(0, 0.4, (sample_count, feature_count))
        self.effects[:, ::5] += self.classes[:, None]
        self.linear = np.exp(self.effects + rng.normal(0, level_sd, feature_count))
        self.proportions = self.linear / self.linear.sum(axis=1, keepdims=True)
        self.depth = np.geomspace(1, depth_range, sample_count)
        self.names = [f"g{index}" for index in range(feature_count)]

    def draw_counts(self, min_library_size):
        return self.rng.poisson(self.proportions * self.depth[:, None] * min_library_size) * 1.0

    def draw_estimated_counts(self, min_library_size, fractional_share=1.0):
        counts = self.draw_counts(min_library_size)
        is_fractional = self.rng.random(counts.shape[1]) < fractional_share
        is_fractional[0] = True
        return counts * np.where(is_fractional, self.rng.uniform(0.9, 1.1, counts.shape), 1)

    def draw_intensities(self, unexpressed_share, noise_sd, brightness=1.0):
        """Arrays from which more background was subtracted the larger `depth` is."""
        signal = 1000 * self.linear * brightness
        signal[:, len(self.names) - round(unexpressed_share * len(self.names)) :] = 0
        background = noise_sd * np.linspace(-1.5, 1.5, len(signal))[:, None]
        return signal - background + self.rng.normal(0, noise_sd / 2, signal.shape)

    def compute_betas(self, mean=0.0, sd=2.5):
        return special.expit(self.effects + self.rng.normal(mean, sd, len(self.names)))

    def mask_values(self, values, fraction=0.1, fill=np.nan):
        return np.where(self.rng.random(values.shape) < fraction, fill, values)


WIDE = {"feature_count": 2000, "level_sd": 2.0}
# Name: (expected kind, parameters of the simulation, function from the simulation to the matrix).
DEPTH_CASES = {
    "estimated counts without zeros": ("counts", {}, lambda s: s.draw_estimated_counts(4e6)),
    "estimated, 0.2 to 2 million": ("counts", {}, lambda s: s.draw_estimated_counts(2e5)),
    "estimated, twofold depth": (
        "counts",
        {"depth_range": 2},
        lambda s: s.draw_estimated_counts(7e5),
    ),
    "estimated, 12 samples": (
        "counts",
        {"sample_count": 12},
        lambda s: s.draw_estimated_counts(1e6),
    ),
    "estimated, missing values": (
        "counts",
        {},
        lambda s: s.mask_values(s.draw_estimated_counts(4e6)),
    ),
    "estimated, 30 genes": (
        "counts",
        {"feature_count": 30},
        lambda s: s.draw_estimated_counts(1e4),
    ),
    "one fractional gene": ("counts", {}, lambda s: s.draw_estimated_counts(2e5, 0)),
    "a tenth of genes fractional": ("counts", {}, lambda s: s.draw_estimated_counts(2e5, 0.1)),
    "half of genes fractional": ("counts", WIDE, lambda s: s.draw_estimated_counts(1e5, 0.5)),
    "counts plus 0.5": ("counts", {}, lambda s: s.draw_counts(1e5) + 0.5),
    "counts with imputed cells": (
        "counts",
        {},
        lambda s: s.mask_values(s.draw_counts(2e5), 0.01, 812.3),
    ),
    "halved counts": ("counts", {}, lambda s: s.draw_counts(5e4) / 2),
    "shallow counts": ("counts", WIDE, lambda s: s.draw_counts(2e4)),
    "shallow, 2,000 reads": ("counts", WIDE, lambda s: s.draw_counts(2e3)),
    "shallow, 100 genes": ("counts", {}, lambda s: s.draw_counts(500)),
    "shallow, hundredfold depth": (
        "counts",
        WIDE | {"depth_range": 100},
        lambda s: s.draw_counts(1e4),
    ),
    "shallow and estimated": ("counts", WIDE, lambda s: s.draw_estimated_counts(1e4)),
    "shallow, 200 samples": ("counts", WIDE | {"sample_count": 200}, lambda s: s.draw_counts(1e4)),
    "3% unexpressed probes": ("linear", {}, lambda s: s.draw_intensities(0.03, 12)),
    "10% unexpressed probes": ("linear", {}, lambda s: s.draw_intensities(0.1, 5)),
    "one unexpressed probe": ("linear", {}, lambda s: s.draw_intensities(0.01, 40)),
    "intensities, missing values": (
        "linear",
        {},
        lambda s: s.mask_values(s.draw_intensities(0.05, 12)),
    ),
    "integer intensities": ("linear", {}, lambda s: s.draw_intensities(0.05, 20).round()),
    "unequal brightness": (
        "linear",
        {"depth_range": 4},
        lambda s: s.draw_intensities(0.05, 12, s.depth[:, None]),
    ),
    "log2 of counts": ("logged", {}, lambda s: np.log2(s.draw_counts(2e4) + 1)),
    "ln of counts, 3 decimals": ("logged", WIDE, lambda s: np.log1p(s.draw_counts(1e6)).round(3)),
}
KIND_CASES = {
    "integer TPM": ("linear", {}, lambda s: (1e6 * s.proportions).round()),
    "integer TPM with zeros": (
        "linear",
        WIDE | {"level_sd": 3},
        lambda s: (1e6 * s.proportions).round(),
    ),
    "truncated TPM": ("linear", WIDE, lambda s: np.floor(1e6 * s.proportions)),
    "TPM rounded up": ("linear", WIDE, lambda s: np.ceil(1e6 * s.proportions)),
    "filtered integer TPM": ("linear", WIDE, lambda s: (1e6 * s.proportions).round()[:, :-60]),
    "integer TPM, 6 samples": (
        "linear",
        {"sample_count": 6},
        lambda s: (1e6 * s.proportions).round(),
    ),
    "linear up to 28": ("linear", {}, lambda s: 28 * s.linear / s.linear.max()),
    "linear up to 10": ("linear", {}, lambda s: 10 * s.linear / s.linear.max()),
    "low linear, 40 genes": (
        "linear",
        {"feature_count": 40},
        lambda s: 25 * s.linear / s.linear.max(),
    ),
    "low linear with zeros": ("linear", WIDE, lambda s: (29 * s.linear / s.linear.max()).round(2)),
    "low linear, narrow range": (
        "linear",
        {"level_sd": 0.8},
        lambda s: 20 * s.linear / s.linear.max(),
    ),
    "low linear, missing values": (
        "linear",
        {},
        lambda s: s.mask_values(28 * s.linear / s.linear.max()),
    ),
    "percent methylation": ("betas", {}, lambda s: (100 * s.compute_betas()).round(1)),
    "integer percent": ("betas", {}, lambda s: (100 * s.compute_betas()).round()),
    "percent, missing values": ("betas", {}, lambda s: s.mask_values(100 * s.compute_betas())),
    "percent with 0 and 100": (
        "betas",
        WIDE,
        lambda s: 5.0 * s.rng.binomial(20, s.compute_betas()),
    ),
    "percent, mostly unmethylated": ("betas", WIDE, lambda s: 100 * s.compute_betas(-2.5, 2)),
    "percent, mostly methylated": ("betas", {}, lambda s: 100 * s.compute_betas(2, 1.5)),
    "60% unexpressed probes": ("linear", {}, lambda s: s.draw_intensities(0.6, 15) - 5),
    "90% unexpressed probes": ("linear", WIDE, lambda s: s.draw_intensities(0.9, 15)),
    "large background noise": ("linear", {}, lambda s: s.draw_intensities(0.8, 200)),
    "mostly negative intensities": ("linear", {}, lambda s: s.draw_intensities(0.7, 10) - 30),
    "dim intensities": ("linear", {}, lambda s: s.draw_intensities(0.85, 15) / 20),
    "many negatives, integers": ("linear", {}, lambda s: s.draw_intensities(0.85, 15).round()),
    "log2 around 27": ("logged", {}, lambda s: 27 + np.log2(s.linear)),
    "log2 around 33": ("logged", WIDE, lambda s: 33 + np.log2(s.linear)),
    "log2, missing values": ("logged", {}, lambda s: s.mask_values(28 + np.log2(s.linear), 0.3)),
    "log2, zeros for missing": (
        "logged",
        {},
        lambda s: s.mask_values(28 + np.log2(s.linear), 0.3, 0),
    ),
    "log2 from 5 to 35": ("logged", {"level_sd": 4}, lambda s: 22 + np.log2(s.linear)),
    "cycle thresholds": ("logged", {}, lambda s: np.minimum(31 - np.log2(s.linear), 40)),
    "proportions": ("linear", {}, lambda s: s.proportions),
    "rounded proportions": ("linear", WIDE, lambda s: s.proportions.round(5)),
    "filtered proportions": ("linear", {}, lambda s: s.proportions[:, :70]),
    "proportions in percent": ("linear", {}, lambda s: 100 * s.proportions),
    "percent, one dominant taxon": ("linear", {"level_sd": 4}, lambda s: 100 * s.proportions),
    "proportions, missing values": ("linear", {}, lambda s: s.mask_values(s.proportions, 0.05)),
    "TPM": ("linear", WIDE, lambda s: 1e6 * s.proportions),
    "FPKM": ("linear", WIDE, lambda s: 10 * s.linear),
    "log1p of sparse TPM": ("logged", WIDE | {"level_sd": 3}, lambda s: np.log1p(s.linear / 5)),
    "log-normalized single cells": (
        "logged",
        WIDE,
        lambda s: np.log1p(s.draw_counts(1e3) * (10 / s.depth[:, None])),
    ),
    "z-scores of linear values": ("logged", {}, lambda s: stats.zscore(s.linear)),
    "log ratios": ("logged", {}, lambda s: s.effects),
    "betas": ("betas", {}, lambda s: s.compute_betas()),
    "low betas": ("betas", {}, lambda s: s.compute_betas(-3, 1)),
    "M-values": ("logged", {}, lambda s: special.logit(s.compute_betas())),
    "counts under 100": (
        "counts",
        {"depth_range": 1},
        lambda s: s.rng.poisson(20, s.linear.shape) * 1.0,
    ),
}


def fit_simulated_case(case, **options):
    _, parameters, create_matrix = case
    simulation = Simulation(**parameters)
    raw = create_matrix(simulation).astype(np.float32)
    preprocessor, notes = fit_preprocessor(raw, simulation.names[: raw.shape[1]], **options)
    return simulation, raw, preprocessor, notes


@pytest.mark.parametrize("name", DEPTH_CASES)
def test_first_component_is_not_correlated_with_depth(name):
    simulation, raw, preprocessor, _ = fit_simulated_case(DEPTH_CASES[name])
    scores = PCA(1, random_state=0).fit_transform(preprocessor.transform(raw))[:, 0]
    assert preprocessor.value_transform.kind == DEPTH_CASES[name][0]
    assert abs(np.corrcoef(scores, np.log(simulation.depth))[0, 1]) < 0.5
    assert not preprocessor.detect_scale_mismatch(raw).mean() > 0.5


@pytest.mark.parametrize("name", KIND_CASES)
def test_value_kind_is_inferred(name):
    _, raw, preprocessor, _ = fit_simulated_case(KIND_CASES[name])
    assert preprocessor.value_transform.kind == KIND_CASES[name][0]
    if KIND_CASES[name][0] != "counts":
        present = ~np.isnan(raw)
        restored = preprocessor.inverse_transform(preprocessor.transform(raw))
        np.testing.assert_allclose(restored[present], raw[present], 1e-3, 1e-5 * np.nanmax(raw))


@pytest.mark.parametrize(
    ("name", "factor"), [("proportions", 1e6), ("proportions in percent", 1e4)]
)
def test_proportions_and_tpm_produce_equal_features(name, factor):
    _, raw, preprocessor, _ = fit_simulated_case(KIND_CASES[name])
    np.testing.assert_allclose(preprocessor.transform(raw), np.log1p(raw * factor), atol=1e-5)


@pytest.mark.parametrize("values", ["auto", "betas"])
def test_percent_methylation_and_betas_produce_equal_features(values):
    _, raw, preprocessor, _ = fit_simulated_case(KIND_CASES["percent methylation"], values=values)
    np.testing.assert_allclose(preprocessor.transform(raw), raw / 100, atol=1e-6)


def test_cpg_names_identify_low_percent_methylation():
    raw = (100 * Simulation().compute_betas(-3.5, 0.7)).astype(np.float32)
    preprocessor, _ = fit_preprocessor(raw, [f"cg{index:08d}" for index in range(100)])
    np.testing.assert_allclose(preprocessor.transform(raw), raw / 100, atol=1e-6)


def test_explicit_kind_disables_depth_normalization_and_reports_the_depth_effect():
    _, raw, preprocessor, notes = fit_simulated_case(DEPTH_CASES["halved counts"], values="linear")
    np.testing.assert_allclose(preprocessor.transform(raw), np.log1p(raw), atol=1e-5)
    assert any("--values counts" in note for note in notes)


def test_fitted_transform_parameters_are_reused_in_another_fit():
    simulation, raw, first, _ = fit_simulated_case(DEPTH_CASES["shallow counts"])
    second, _ = fit_preprocessor(raw[:5], simulation.names, values=first.value_transform)
    assert second.value_transform.scale == first.value_transform.scale < 1


@pytest.mark.parametrize(
    ("name", "values"), [("proportions", "betas"), ("3% unexpressed probes", "linear")]
)
def test_version_1_applies_the_stored_kind_without_rescaling(name, values):
    _, raw, preprocessor, _ = fit_simulated_case(
        (KIND_CASES | DEPTH_CASES)[name], values=values, version=1
    )
    expected = raw if values == "betas" else np.sign(raw) * np.log1p(np.abs(raw))
    np.testing.assert_allclose(preprocessor.transform(raw), expected, atol=1e-5)


@pytest.mark.parametrize(("name", "values"), [("log ratios", "counts"), ("TPM", "betas")])
def test_out_of_range_value_type_is_rejected(name, values):
    with pytest.raises(UserError, match=f"--values {values}"):
        fit_simulated_case(KIND_CASES[name], values=values)
