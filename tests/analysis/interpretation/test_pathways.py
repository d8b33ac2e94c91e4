from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from analysis.interpretation.contrast import create_contrast
from analysis.interpretation.enrichment import GeneSetIndex
from analysis.interpretation.gene_map import GeneMap
from analysis.interpretation.pathways import estimate_tail_p_values
from analysis.interpretation.permutation import permute_centroids
from analysis.interpretation.result import compute_interpretation
from analysis.interpretation.vectors import approximate_vectors, fit_attribute_vector
from analysis.latent_samples import LatentSamples
from tune_tae.model_selection import HoldoutSplitter, KFoldSplitter

LATENT_DIM, MODULE_SIZE = 6, 30
GENES = [f"g{i}" for i in range(600)]
MODULES = {f"module{i}": GENES[i * MODULE_SIZE : (i + 1) * MODULE_SIZE] for i in range(LATENT_DIM)}
LOADINGS = np.eye(LATENT_DIM, len(GENES) // MODULE_SIZE).repeat(MODULE_SIZE, axis=1)
LOADINGS += np.random.default_rng(0).normal(0, 0.1, LOADINGS.shape)
# A linear decoder in which each latent dimension drives one module of co-expressed genes.
MODEL = SimpleNamespace(
    decode=lambda latent: latent @ LOADINGS,
    dimension_names=[f"z{i + 1}" for i in range(LATENT_DIM)],
    preprocessor=SimpleNamespace(selected_features=GENES, invert_unit_range=lambda values: values),
)


def create_test_contrast(latent, is_a, groups, splitter=None, **options):
    split = (splitter or HoldoutSplitter(0.2)).split_samples(is_a, groups, 0)
    obs = pd.DataFrame({"label": np.where(is_a, "a", "b")})
    samples = LatentSamples(obs, latent, groups, split, split.partitions == 0, [])
    return create_contrast(samples, obs["label"], ("a", "b"), **options)


def interpret_contrast(contrast, gene_sets=MODULES, method="centroid"):
    index = GeneSetIndex(gene_sets, GeneMap.from_pairs(GENES, None))
    return compute_interpretation(MODEL, contrast, method=method, top=20, gene_sets=index)


def get_significant_sets(result):
    return result.pathways.query("q < 0.05")[["side", "gene_set"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("samples_per_subject", "is_paired", "method"),
    [(1, False, "centroid"), (5, False, "centroid"), (6, True, "centroid"), (1, False, "svm")],
)
def test_random_labels_rarely_give_significant_pathways(samples_per_subject, is_paired, method):
    rng, results = np.random.default_rng(0), []
    groups = np.arange(40).repeat(samples_per_subject)
    for _ in range(20):
        is_a = np.arange(len(groups)) % 2 == 0 if is_paired else rng.permutation(40)[groups] < 20
        # Replicates share a random effect of their subject and condition.
        latent = rng.standard_normal((80, LATENT_DIM))[2 * groups + is_a]
        latent += rng.normal(0, 0.2, latent.shape)
        results.append(
            interpret_contrast(create_test_contrast(latent, is_a, groups), method=method)
        )
    assert all(result.pathways["overlap_p"].min() < 1e-6 for result in results)
    assert sum(bool(get_significant_sets(result)) for result in results) <= 2


def test_paired_design_detects_an_effect_below_between_subject_variance():
    rng, groups, is_a = np.random.default_rng(0), np.arange(60) // 2, np.arange(60) % 2 == 0
    latent = rng.normal(0, 5, (30, LATENT_DIM))[groups] + rng.normal(0, 0.2, (60, LATENT_DIM))
    latent[is_a, 2] += 1
    paired = create_test_contrast(latent, is_a, groups)
    assert get_significant_sets(interpret_contrast(paired)) == [["a", "module2"]]
    assert get_significant_sets(interpret_contrast(replace(paired, groups=np.arange(60)))) == []


def test_one_set_among_thousands_can_be_significant():
    rng, is_a = np.random.default_rng(0), np.arange(200) % 2 == 0
    latent = rng.standard_normal((200, LATENT_DIM))
    latent[is_a, 1] -= 2
    gene_sets = MODULES | {f"random{i}": rng.choice(GENES[180:], 5) for i in range(2500)}
    result = interpret_contrast(create_test_contrast(latent, is_a, np.arange(200)), gene_sets)
    assert get_significant_sets(result) == [["b", "module1"]]
    pathways = result.pathways
    assert pathways["q"].min() == pytest.approx(len(pathways) * pathways["p"].min())


def test_p_is_not_below_the_resolution_of_a_small_design():
    is_a = np.arange(10) % 2 == 0
    latent = (
        np.random.default_rng(0).normal(0, 0.01, (10, LATENT_DIM)) + is_a[:, None] * np.eye(6)[0]
    )
    contrast = create_test_contrast(latent, is_a, np.arange(10))
    assert contrast.is_training.sum() == 6
    assert interpret_contrast(contrast).pathways["p"].min() >= 1 / 20


@pytest.mark.parametrize("generalizes", [False, True])
def test_supervised_coordinates_count_only_on_unseen_samples(generalizes):
    is_a = np.arange(200) % 2 == 0
    latent = np.random.default_rng(0).standard_normal((200, LATENT_DIM))
    contrast = create_test_contrast(latent, is_a, np.arange(200), is_target=True, supervised_dims=1)
    contrast.latent[is_a & (contrast.is_training | generalizes), -1] += 4
    assert get_significant_sets(interpret_contrast(contrast)) == [["a", "module5"]] * generalizes


@pytest.mark.parametrize(
    ("splitter", "is_target", "expected"),
    [
        (HoldoutSplitter(0.2), True, "On 20 test samples,"),
        (HoldoutSplitter(0.2), False, "On 40 held-out samples,"),
        (HoldoutSplitter(0), True, "optimistic, as the search selected the model on these"),
        (KFoldSplitter(5, 0.2), True, "On 20 test samples,"),
        (KFoldSplitter(5, 0), True, "On 100 out-of-fold samples,"),
    ],
)
def test_label_of_the_search_is_evaluated_on_test_or_out_of_fold(splitter, is_target, expected):
    latent, is_a = np.random.default_rng(0).standard_normal((100, 6)), np.arange(100) % 2 == 0
    contrast = create_test_contrast(latent, is_a, np.arange(100), splitter, is_target=is_target)
    assert expected in compute_interpretation(MODEL, contrast).sentences[0]


def test_out_of_fold_positions_do_not_separate_noise():
    rng, is_a, areas = np.random.default_rng(0), np.arange(20) % 2 == 0, []
    for _ in range(15):
        latent = rng.standard_normal((20, LATENT_DIM))
        contrast = create_test_contrast(latent, is_a, np.arange(20), KFoldSplitter(5, 0))
        areas.append(compute_interpretation(MODEL, contrast).separation["auc"][0])
    assert np.mean(areas) < 0.6  # In sample, the expected AUC is 0.78.


def test_separation_interval_counts_subjects():
    groups = np.arange(30).repeat(10)
    latent = np.random.default_rng(0).standard_normal((30, LATENT_DIM))[groups]
    contrast = create_test_contrast(latent, groups % 2 == 0, groups)
    by_subject, by_sample = (
        compute_interpretation(MODEL, replace(contrast, groups=units)).separation.iloc[0]
        for units in (groups, np.arange(300))
    )
    widths = [
        row["balanced_accuracy_high"] - row["balanced_accuracy_low"]
        for row in (by_subject, by_sample)
    ]
    assert widths[0] > 2 * widths[1]


def test_permutations_enumerate_subject_labels_and_pair_swaps():
    values = np.array([1.0, 2, 4, 8, 16, 32, 64])
    is_a, groups = np.array([1, 1, 0, 0, 1, 0, 0], dtype=bool), np.array([0, 0, 1, 2, 3, 3, 3])
    permuted = permute_centroids(values[:, None], is_a, groups, 300)
    expected = {
        round(np.mean([*values[groups == subject], paired_mean]), 9)
        for subject in range(3)
        for paired_mean in (16, 48)
    }
    assert set(permuted.centroids_a[:, 0].round(9)) == expected
    assert permuted.min_p == 1 / 6


def test_extrapolated_p_is_conservative_for_a_gaussian_tail():
    null_statistics = np.random.default_rng(0).standard_normal((1000, 200))
    for threshold, max_ratio in [(1, 1.1), (3, 2), (5, 1000)]:
        p = np.median(estimate_tail_p_values(null_statistics, np.full(200, threshold)))
        assert 0.95 < p / stats.norm.sf(threshold) < max_ratio


def test_closed_form_matches_svm_on_random_labels():
    rng = np.random.default_rng(0)
    latent, is_a = rng.standard_normal((300, 6)) @ rng.random((6, 6)), rng.random(300) < 0.5
    centroids = fit_attribute_vector(latent, is_a)
    vector = approximate_vectors(latent, centroids.end_a[None], centroids.end_b[None], "svm")
    assert vector.direction[0] @ fit_attribute_vector(latent, is_a, "svm").direction > 0.999
