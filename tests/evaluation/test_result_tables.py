from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tune_tae.evaluation import intervals
from tune_tae.evaluation.estimates import compute_paired_differences
from tune_tae.evaluation.intervals import classify_difference, compute_wilson_interval
from tune_tae.evaluation.result_tables import compare_methods
from tune_tae.evaluation.samples import EvaluationSamples, SampleResults, compute_score
from tune_tae.evaluation.selection import Candidate, Selection
from tune_tae.evaluation.targets import ClassificationTarget, RegressionTarget, SurvivalTarget

TISSUE = ClassificationTarget("tissue", ["tissue"], ["normal", "tumor"])
TARGETS = [TISSUE, RegressionTarget("age", ["age"]), SurvivalTarget("OS", ["time", "OS"])]
SAMPLE_COUNT = 120


def create_samples(*, cross_validated=False):
    """Create 60 subjects of two samples, of which the first ten lack the class."""
    rng, index = np.random.default_rng(0), np.arange(SAMPLE_COUNT)
    values = {
        "tissue": np.where(index < 20, np.nan, index % 2)[:, None],
        "age": rng.normal(size=(SAMPLE_COUNT, 1)),
        "OS": np.column_stack([rng.exponential(size=SAMPLE_COUNT), index % 3 > 0]),
    }
    fold_ids = index // 2 % 5 if cross_validated else None
    return EvaluationSamples(TARGETS, values, index // 2, fold_ids, np.ones(SAMPLE_COUNT))


def create_results(samples, noise_scale, seed):
    rng, values = np.random.default_rng(seed), samples.target_values
    noise = noise_scale * rng.normal(size=(3, SAMPLE_COUNT, 1))
    positive = 1 / (1 + np.exp(1 - 2 * np.nan_to_num(values["tissue"]) + noise[0]))
    predictions = {
        "tissue": np.hstack([1 - positive, positive]),
        "age": values["age"] + noise[1],
        "OS": noise[2] - values["OS"][:, :1],
    }
    return SampleResults(predictions, *rng.uniform(0.4, 0.6, (3, SAMPLE_COUNT)))


@pytest.mark.parametrize("success_count", [22, 15, 0])
@pytest.mark.parametrize("samples_per_subject", [1, 5])
def test_wilson_interval_matches_scipy_on_subjects(success_count, samples_per_subject):
    groups = np.arange(22).repeat(samples_per_subject)
    expected = stats.binomtest(success_count, 22).proportion_ci(method="wilson")
    assert compute_wilson_interval(groups < success_count, groups) == pytest.approx(expected)


def test_interval_of_a_mean_difference_is_the_t_interval_over_subjects():
    recalls, groups = np.linspace(0.3, 0.7, 24), np.arange(24) // 3
    samples = EvaluationSamples([], {}, groups)
    results = SampleResults(neighbor_recall=recalls), SampleResults(neighbor_recall=recalls / 2)
    row = compute_paired_differences(samples, *results).loc["neighbor_recall"]
    expected = stats.ttest_1samp(recalls.reshape(8, 3).mean(axis=1) / 2, 0).confidence_interval()
    assert (row.low, row.high) == pytest.approx(expected)
    assert (row.sample_count, row.subject_count) == (24, 8)


def test_blocks_of_subjects_and_chunks_of_weightings_keep_the_standard_error(monkeypatch):
    monkeypatch.setattr(intervals, "_MAX_WEIGHT_CELLS", 100_000)
    recalls = np.random.default_rng(0).random(3000)
    methods = {"chosen": SampleResults(neighbor_recall=recalls)}
    row = compare_methods(EvaluationSamples([], {}, np.arange(3000)), methods)[0].loc["chosen"]
    margin = row.neighbor_recall_high - row.neighbor_recall
    assert margin == pytest.approx(1.96 * stats.sem(recalls), rel=0.1)


@pytest.mark.parametrize(
    ("low", "high", "subject_count", "greater_is_better", "expected"),
    [
        (0.01, 0.2, 8, True, "better"),
        (0.01, 0.2, 8, False, "worse"),
        (-0.2, -0.01, 8, True, "worse"),
        (-0.2, -0.01, 8, False, "better"),
        (-0.2, 0.01, 8, True, "not distinguishable"),
        (0.01, 0.2, 7, True, "not distinguishable"),
        (1e-16, 1e-16, 8, True, "not distinguishable"),
        (np.nan, np.nan, 8, True, "not distinguishable"),
    ],
)
def test_difference_classification(low, high, subject_count, greater_is_better, expected):
    outcome = classify_difference(low, high, subject_count, greater_is_better=greater_is_better)
    assert outcome == expected


def test_score_is_the_mean_of_defined_targets_plus_the_differences_from_pca():
    pca = {"neighbor_recall": 0.5, "reconstruction_r2": 0.4}
    metrics = {"neighbor_recall": 0.6, "reconstruction_r2": 0.35}
    assert compute_score(metrics, [], pca) == pytest.approx(0.05)
    metrics |= {"balanced_accuracy": 0.9, "age/r2": 0.3, "OS/c_index": np.nan}
    assert compute_score(metrics, TARGETS[:1], pca) == pytest.approx(0.95)
    assert compute_score(metrics, TARGETS, pca) == pytest.approx(0.65)


def test_concatenation_pools_folds_in_order():
    folds = [SampleResults({"age": np.full((i, 1), i)}, np.full(i, -i)) for i in (1, 2)]
    pooled = SampleResults.concatenate_folds(folds)
    assert pooled.predictions["age"].tolist() == [[1], [2], [2]]
    assert pooled.neighbor_recall.tolist() == [-1, -2, -2]
    assert pooled.squared_errors is None


@pytest.mark.parametrize("cross_validated", [False, True])
def test_each_target_has_its_own_degenerate_flag(cross_validated):
    samples = create_samples(cross_validated=cross_validated)
    results, guesses = create_results(samples, 0.3, 1), create_results(samples, 100, 2).predictions
    assert samples.detect_degenerate_probes(results) == {"tissue": "", "age": "", "OS": ""}
    for name, predictions in guesses.items():
        mixed = replace(results, predictions=results.predictions | {name: predictions})
        flags = samples.detect_degenerate_probes(mixed)
        assert {key: flag for key, flag in flags.items() if flag} == {
            name: "probe no better than chance"
        }
    constant = SampleResults({"tissue": np.tile([0.2, 0.8], (SAMPLE_COUNT, 1))})
    assert samples.detect_degenerate_probes(constant) == {"tissue": "probe predicts one class"}


def test_tables_have_intervals_differences_and_labeled_counts():
    samples = create_samples()
    seeds = [create_results(samples, 0.1, seed) for seed in (1, 2)]
    methods = {
        "chosen": seeds[0],
        "pca": create_results(samples, 2, 3),
        "all_features": SampleResults(seeds[0].predictions),
        "majority": SampleResults({"tissue": np.tile([0.2, 0.8], (SAMPLE_COUNT, 1))}),
    }
    test_results, target_results = compare_methods(samples, methods, seeds)
    chosen = test_results.loc["chosen"]
    assert list(test_results.index) == list(methods)
    assert chosen.balanced_accuracy == 1
    wilson_low = stats.binomtest(50, 50).proportion_ci(method="wilson").low
    assert chosen["recall[tumor]_low"] == pytest.approx(wilson_low)
    assert chosen.balanced_accuracy_low == pytest.approx(1 - (1 - wilson_low) / np.sqrt(2))
    by_seed = [results.distance_correlation.mean() for results in seeds]
    assert chosen.distance_correlation_seed_mean == pytest.approx(np.mean(by_seed))
    assert chosen.distance_correlation_seed_sd == pytest.approx(np.std(by_seed, ddof=1))
    assert chosen["age/r2_vs_pca_low"] > 0
    assert test_results.loc["majority", "balanced_accuracy_high"] == pytest.approx(0.5)

    rows = target_results.dropna(subset="chance").set_index(["method", "target"])
    assert set(target_results.method) == {"chosen", "pca", "all_features"}
    assert rows.loc["chosen", ["metric", "sample_count", "subject_count", "chance"]].to_dict(
        "split"
    )["data"] == [
        ["balanced_accuracy", 100, 50, 0.5],
        ["r2", 120, 60, 0],
        ["c_index", 120, 60, 0.5],
    ]
    assert (rows.loc["pca"].difference_low > 0).all()
    assert not rows.loc["all_features", ["difference_low", "difference_high"]].any(axis=None)
    assert (rows.low.le(rows.value) & rows.high.ge(rows.value)).all()


def test_metric_from_one_subject_has_the_full_range_as_its_interval():
    y = np.column_stack([np.arange(20.0), np.arange(20) == 0])
    samples = EvaluationSamples(TARGETS[2:], {"OS": y}, np.arange(20))
    row = compare_methods(samples, {"chosen": SampleResults({"OS": -y[:, :1]})})[1].iloc[0]
    assert (row.value, row.low, row.high) == (1, 0, 1)


@pytest.mark.parametrize("ranking_metric", ["score", "auc", "age/rmse", "total_loss"])
def test_correction_leaves_a_dominant_candidate_unchanged(ranking_metric):
    samples = create_samples(cross_validated=True)
    best, pca, *others = (create_results(samples, 5 if seed else 0.2, seed) for seed in range(5))
    selection = Selection([Candidate(each, pca) for each in (*others, best)], ranking_metric)
    methods = {"chosen": best, "pca": pca}
    corrected = compare_methods(samples, methods, selection=selection)[0]
    np.testing.assert_allclose(corrected, compare_methods(samples, methods)[0], atol=1e-12)


def test_correction_removes_the_optimism_of_the_best_of_independent_candidates(monkeypatch):
    # These predictions come from no probe, so the folds are independent.
    monkeypatch.setattr("tune_tae.evaluation.selection.FOLD_VARIANCE_INFLATION", 1)
    samples = create_samples(cross_validated=True)
    samples.targets, optimism = [TISSUE], []
    for seed in range(0, 600, 30):
        pca, *candidates = (create_results(samples, 100, seed + i) for i in range(30))
        best = max(candidates, key=lambda each: samples.compute_metrics(each)["balanced_accuracy"])
        selection = Selection([Candidate(each, pca) for each in candidates], "balanced_accuracy")
        table = compare_methods(samples, {"chosen": best, "pca": pca}, selection=selection)[0]
        uncorrected = samples.compute_metrics(best)["balanced_accuracy"]
        optimism.append(np.array([uncorrected, table.balanced_accuracy["chosen"]]) - 0.5)
    before, after = np.mean(optimism, axis=0)
    assert before > 0.08
    assert abs(after) < 0.02


def test_correction_accounts_for_the_dependence_between_folds():
    samples = EvaluationSamples([], {}, np.arange(400), np.arange(400) % 5, np.ones(400))
    noise = np.random.default_rng(0).normal(0, 0.1, 400)
    noise -= noise.mean()
    pca, *tied = (SampleResults({}, 0.5 + sign * noise, None, np.ones(400)) for sign in (0, 1, -1))
    selection = Selection([Candidate(results, pca) for results in tied])
    table = compare_methods(samples, {"chosen": tied[0], "pca": pca}, selection=selection)[0]
    # Of two tied candidates, the in-bag best loses the mean of a half-normal distribution.
    expected_shift = -1.5 * np.sqrt(2 / np.pi) * stats.sem(noise)
    assert table.neighbor_recall_vs_pca["chosen"] == pytest.approx(expected_shift, rel=0.15)


def test_corrected_geometry_refers_to_the_chosen_dimension():
    samples = create_samples(cross_validated=True)
    samples.targets = []
    narrow, wide = (create_results(samples, 1, seed) for seed in (1, 2))
    wide.neighbor_recall += 0.3
    candidates = [
        Candidate(replace(pca, neighbor_recall=pca.neighbor_recall + 0.05), pca)
        for pca in (narrow, wide)
    ]
    methods = {"chosen": candidates[0].results, "pca": narrow}
    table = compare_methods(samples, methods, selection=Selection(candidates))[0]
    assert table.neighbor_recall_vs_pca["chosen"] == pytest.approx(0.05)
