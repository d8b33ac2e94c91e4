"""Error rates of the verdict, the chance flag and the selection correction, on simulated data.

Every simulation has no true effect, and goes through the functions that a search uses. The exit
status is 1 if a rate exceeds its limit.
"""

import argparse
import sys

import numpy as np
import pandas as pd

from tune_tae.evaluation.estimates import compute_paired_differences
from tune_tae.evaluation.intervals import classify_difference
from tune_tae.evaluation.result_tables import compare_methods
from tune_tae.evaluation.samples import (
    EvaluationSamples,
    SampleResults,
    compute_score,
    fit_probes,
    predict_targets,
)
from tune_tae.evaluation.selection import Candidate, Selection
from tune_tae.evaluation.targets import ClassificationTarget, RegressionTarget, SurvivalTarget
from tune_tae.model_selection.splitters import KFoldSplitter

MAX_FALSE_CLAIM_RATE, MAX_FALSE_PASS_RATE, MAX_BIAS = 0.075, 0.05, 0.02
VERDICT_METRICS = [
    "neighbor_recall",
    "reconstruction_r2",
    "balanced_accuracy",
    "number/r2",
    "event/c_index",
]
# Subjects per class, samples per subject (cycled), and whether there are five folds.
VERDICT_DESIGNS = [
    ((4, 4), (1,), False),
    ((2, 2, 2, 2), (5,), False),
    ((4, 1, 1, 1, 1), (1,), False),
    ((4, 4), (1, 2, 10), False),
    ((10, 10), (1,), False),
    ((17, 3), (5,), False),
    ((50, 50), (1,), False),
    ((10, 10), (1,), True),
]
FLAG_DESIGNS = [(sizes, (count,)) for sizes in [(5, 5), (45, 5)] for count in (1, 5, 10)]

# The number of targets, and each candidate's dimension.
SELECTION_DESIGNS = [(3, (4, 8, 16) * 2), (1, (4, 8, 16) * 8)]


def simulate_samples(rng, class_sizes, samples_per_subject=(1,), cross_validated=False):
    """Draw a class, a number and a survival time for each subject, independent of each other."""
    subject_count = sum(class_sizes)
    groups = np.arange(subject_count).repeat(np.resize(samples_per_subject, subject_count))
    event_times, censoring_times = rng.exponential([[1], [2]], (2, subject_count))
    values = {
        "class": np.arange(len(class_sizes), dtype=float).repeat(class_sizes)[:, None],
        "number": rng.normal(size=(subject_count, 1)),
        "event": np.column_stack(
            [np.minimum(event_times, censoring_times), event_times < censoring_times]
        ),
    }
    targets = [
        ClassificationTarget("class", ["class"], [str(i) for i in range(len(class_sizes))]),
        RegressionTarget("number", ["number"]),
        SurvivalTarget("event", ["time", "event"]),
    ]
    return EvaluationSamples(
        targets,
        {name: y[groups] for name, y in values.items()},
        groups,
        groups % 5 if cross_validated else None,
        rng.lognormal(0, 0.5, subject_count)[groups],
    )


def simulate_results(rng, samples, signal, sample_noise):
    """Draw a method's results. Its errors are shared within a subject, up to `sample_noise`."""
    groups, values = samples.groups, samples.target_values

    def draw_errors(column_count=1):
        by_subject = rng.normal(size=(groups.max() + 1, column_count))
        return by_subject[groups] + sample_noise * rng.normal(size=(len(groups), column_count))

    one_hot = samples.targets[0].get_regression_response(values["class"])
    odds = np.exp(signal * one_hot + draw_errors(one_hot.shape[1]))
    predictions = {
        "class": odds / odds.sum(axis=1, keepdims=True),
        "number": (signal * values["number"] + draw_errors()) / 2,
        "event": draw_errors() - signal * np.log(values["event"][:, :1]),
    }
    fractions = 1 / (1 + np.exp(draw_errors(2).T))
    return SampleResults(
        predictions,
        neighbor_recall=fractions[0].round(1),
        squared_errors=fractions[1] * samples.squared_norms,
    )


def measure_false_claims(design, simulation_count):
    """Return, by metric, how often one of two equally good methods is called better or worse."""
    rng, claims = np.random.default_rng(0), []
    for _ in range(simulation_count):
        samples = simulate_samples(rng, *design)
        methods = [simulate_results(rng, samples, signal=1, sample_noise=0.5) for _ in range(2)]
        claims.append(
            {
                row.Index: classify_difference(row.low, row.high, row.subject_count)
                for row in compute_paired_differences(samples, *methods).itertuples()
            }
        )
    return (pd.DataFrame(claims)[VERDICT_METRICS] != "not distinguishable").mean()


def measure_false_passes(design, simulation_count):
    """Return, by target, how often a probe that guesses once per subject is not flagged."""
    rng, flags = np.random.default_rng(0), []
    for _ in range(simulation_count):
        samples = simulate_samples(rng, *design)
        guesses = simulate_results(rng, samples, signal=0, sample_noise=0)
        flags.append(samples.detect_degenerate_probes(guesses))
    return (pd.DataFrame(flags) == "").mean()


def cross_validate_probes(samples, folds, latent):
    """Return the out-of-fold results of the probes on `latent`, with constant geometry."""
    results = []
    for fold in folds:
        values = {name: y[fold.train_index] for name, y in samples.target_values.items()}
        probes = fit_probes(samples.targets, latent[fold.train_index], values)
        predictions = predict_targets(samples.targets, probes, latent[fold.validation_index])
        results.append(SampleResults(predictions, *np.zeros((3, len(fold.validation_index)))))
    pooled = SampleResults.concatenate_folds(results)
    order = np.argsort(np.concatenate([fold.validation_index for fold in folds]))
    pooled.predictions = {name: values[order] for name, values in pooled.predictions.items()}
    return pooled


def measure_selection_bias(target_count, dimensions, simulation_count):
    """Select among latent spaces of a cohort of 60 by random targets, in five folds.

    Each candidate is the cohort's top factors plus its own noise, as the trials of a search are.
    """
    rng, rows = np.random.default_rng(0), []
    for seed in range(simulation_count):
        samples = simulate_samples(rng, (30, 30))
        samples.targets = samples.targets[:target_count]
        strata = samples.targets[0].get_strata(samples.target_values["class"])
        split = KFoldSplitter(5, 0).split_samples(strata, samples.groups, seed)
        samples.fold_ids, factors = split.fold_ids, rng.normal(size=(60, max(dimensions)))
        candidates = [
            cross_validate_probes(samples, split.folds, rng.normal(factors[:, :dimension], 0.5))
            for dimension in dimensions
        ]
        metrics = [samples.compute_metrics(results) for results in candidates]
        best = np.argmax([compute_score(each, samples.targets, each) for each in metrics])
        selection = Selection([Candidate(results, candidates[0]) for results in candidates])
        methods = {"chosen": candidates[best], "pca": candidates[0]}
        table = compare_methods(samples, methods, selection=selection)[1]
        chosen = table[(table.method == "chosen") & table.chance.notna()]
        for key, row in zip(
            VERDICT_METRICS[2 : 2 + target_count], chosen.itertuples(), strict=True
        ):
            biases = metrics[best][key] - row.chance, row.value - row.chance
            rows.append((row.metric, *biases, row.low > row.chance))
    columns = ["metric", "uncorrected_bias", "corrected_bias", "above_chance"]
    return pd.DataFrame(rows, columns=columns).groupby("metric").mean()


def format_design(class_sizes, samples_per_subject, cross_validated=False):
    subjects, sample_counts = "+".join(map(str, class_sizes)), map(str, samples_per_subject)
    return f"{subjects} subjects × {'/'.join(sample_counts)}{', 5 folds' * cross_validated}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=1000)
    parser.add_argument("--selection-simulations", type=int, default=200)
    arguments = parser.parse_args()
    claims, passes = (
        pd.DataFrame({format_design(*d): measure(d, arguments.simulations) for d in designs}).T
        for measure, designs in [
            (measure_false_claims, VERDICT_DESIGNS),
            (measure_false_passes, FLAG_DESIGNS),
        ]
    )
    selection = pd.concat(
        {
            f"{len(dimensions)} candidates": measure_selection_bias(
                target_count, dimensions, arguments.selection_simulations
            )
            for target_count, dimensions in SELECTION_DESIGNS
        }
    )
    for title, table in {
        f"Claims of a difference (limit {MAX_FALSE_CLAIM_RATE})": claims,
        f"Guessing probes without a flag (limit {MAX_FALSE_PASS_RATE})": passes,
        f"Selection on random targets (limits {MAX_BIAS} and {MAX_FALSE_CLAIM_RATE})": selection,
    }.items():
        print(f"{title}, simulated:\n{table.round(3).to_string()}\n")
    sys.exit(
        bool(
            claims.max(axis=None) > MAX_FALSE_CLAIM_RATE
            or passes.max(axis=None) > MAX_FALSE_PASS_RATE
            or selection.corrected_bias.abs().max() > MAX_BIAS
            or selection.above_chance.max() > MAX_FALSE_CLAIM_RATE
        )
    )


if __name__ == "__main__":
    main()
