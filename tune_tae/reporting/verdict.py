"""The result of a run in sentences: the targets first, then the geometry, then the limitations."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from tune_tae.evaluation.intervals import MIN_SUBJECT_COUNT, classify_difference
from tune_tae.reporting.result_tables import PRIMARY_METRICS, select_primary_rows
from tune_tae.reporting.wording import (
    METHOD_TITLES,
    format_metric_name,
    get_evaluation_set,
    get_fold_count,
    get_ranking_set,
    is_selection_corrected,
    join_phrases,
)
from tune_tae.runs.records import RunManifest, TrialRecord

_MIN_RANKING_SUBJECTS, _MIN_CLASS_SUBJECTS = 30, 10
_RELATIONS = {
    "better": "better than",
    "worse": "worse than",
    "not distinguishable": "not distinguishable from",
}


def build_verdict(
    manifest: RunManifest,
    selected_trial: TrialRecord,
    test_results: pd.DataFrame | None,
    target_results: pd.DataFrame | None,
    validation_subject_count: int,
    validation_class_counts: Sequence[int] = (),
) -> list[str]:
    """Return the paragraphs of the verdict.

    Parameters
    ----------
    manifest : RunManifest
    selected_trial : TrialRecord
    test_results : DataFrame or None
        Contents of ``test_results.csv``, indexed by method. None without a test set and folds.
    target_results : DataFrame or None
        Contents of ``target_results.csv``.
    validation_subject_count : int
        Number of subjects on which the trials were ranked.
    validation_class_counts : sequence of int
        Number of those subjects in each class, if the first target has classes.
    """
    sentences = _describe_degenerate_trial(manifest, selected_trial)
    if test_results is None:
        sentences.append(
            f"There is no test set. The saved model is the best trial ({selected_trial.number}), "
            "whose validation metrics are optimistic, since they selected it."
        )
    else:
        if target_results is not None:
            by_target = select_primary_rows(target_results).groupby("target", sort=False)
            evaluation_set = get_evaluation_set(manifest)
            sentences += [describe_target(rows, evaluation_set) for _, rows in by_target]
        sentences.append(_describe_geometry(manifest, selected_trial, test_results))
        sentences += _describe_batch_effects(manifest, test_results)
    sentences += _describe_study_design(manifest, selected_trial, test_results)
    sentences += _describe_ranking_uncertainty(
        manifest, validation_subject_count, validation_class_counts
    )
    if manifest.test_evaluation_count > 1:
        sentences.append(
            f"The test set has been evaluated {manifest.test_evaluation_count} times in this run, "
            "so it is not entirely unseen."
        )
    return sentences


def describe_target(rows: pd.DataFrame, evaluation_set: str) -> str:
    """Describe one target's primary metric, and compare it with chance and the baselines.

    Parameters
    ----------
    rows : DataFrame
        Rows of ``target_results.csv`` for one target and metric, one for each method.
    evaluation_set : str
        Adjective of the samples, such as ``"test"``.
    """
    baselines = {row["method"]: row for row in rows.to_dict("records")}
    chosen = baselines.pop("chosen")
    target, metric = chosen["target"], format_metric_name(chosen["metric"])
    if pd.isna(chosen["value"]):
        return f"The {metric} of {target} is undefined on the {evaluation_set} samples."
    samples = _format_sample_count(chosen, evaluation_set)
    estimate = f"{metric} {chosen['value']:z.3f}, {_format_interval(chosen['low'], chosen['high'])}"
    if chosen["low"] > chosen["chance"]:
        sentence = f"On {samples}, the chosen model predicts {target} ({estimate})."
    elif chosen["chance"] == 1:
        return f"The {samples} hold only one class of {target} ({estimate})."
    else:
        sentence = (
            f"On {samples}, the chosen model is not significantly better than chance at {target} "
            f"({estimate}, chance {chosen['chance']:z.3f})."
        )
    return " ".join([sentence, *_describe_baselines(baselines, chosen["subject_count"])])


def _describe_baselines(baselines: dict[str, Any], subject_count: int) -> list[str]:
    phrases: dict[str, list[str]] = {outcome: [] for outcome in _RELATIONS}
    for method, row in baselines.items():
        outcome = classify_difference(row["difference_low"], row["difference_high"], subject_count)
        phrases[outcome].append(f"{METHOD_TITLES.get(method, method)} ({row['value']:z.3f})")
    sentences = [
        f"It is {_RELATIONS[outcome]} {join_phrases(phrases[outcome])}."
        for outcome in ("better", "worse")
        if phrases[outcome]
    ]
    if tied := phrases["not distinguishable"]:
        verb = "is" if len(tied) == 1 and not tied[0].startswith("all features") else "are"
        sentences.append(
            f"The subjects are too few to compare it with {join_phrases(tied)}."
            if subject_count < MIN_SUBJECT_COUNT
            else f"Within the uncertainty, {join_phrases(tied)} {verb} as good."
        )
    return sentences


def _describe_geometry(manifest: RunManifest, trial: TrialRecord, results: pd.DataFrame) -> str:
    chosen, pca = results.loc["chosen"], results.loc["pca"]
    subject_count = chosen["subject_count"]

    def get_difference_interval(metric: str) -> tuple[float, float]:
        return chosen[f"{metric}_vs_pca_low"], chosen[f"{metric}_vs_pca_high"]

    def get_comparison_phrase(metric: str) -> str:
        return _RELATIONS[classify_difference(*get_difference_interval(metric), subject_count)]

    interval = _format_interval(*get_difference_interval("neighbor_recall"), "+.3f")
    if subject_count < MIN_SUBJECT_COUNT:
        interval = "too few subjects to compare"
    further_metrics = [
        f"{get_comparison_phrase(metric)} PCA on {format_metric_name(metric)} "
        f"({chosen[metric]:z.3f} against {pca[metric]:z.3f}; "
        f"difference {_format_difference(chosen[f'{metric}_vs_pca'])})"
        for metric in ("distance_correlation", "reconstruction_r2")
        if pd.notna(chosen[metric])
    ]
    return (
        f"On {_format_sample_count(chosen, get_evaluation_set(manifest))}, the chosen model is "
        f"{get_comparison_phrase('neighbor_recall')} PCA of {trial.hyperparameters['latent_dim']} "
        f"dimensions on neighbor recall ({chosen['neighbor_recall']:z.3f} against "
        f"{pca['neighbor_recall']:z.3f}; difference "
        f"{_format_difference(chosen['neighbor_recall_vs_pca'])}, "
        f"{interval}). It is {', and '.join(further_metrics)}."
    )


def _describe_degenerate_trial(manifest: RunManifest, trial: TrialRecord) -> list[str]:
    if not trial.best_metrics["degenerate"]:
        return []
    names = join_phrases([target["name"] for target in manifest.preprocessing["targets"]])
    return [
        f"The search found {names} not predictable: no trial's probe did better than chance on "
        f"the {get_ranking_set(manifest)} samples."
    ]


def _describe_batch_effects(manifest: RunManifest, results: pd.DataFrame) -> list[str]:
    effects, batch, sentences = manifest.batch_effects, manifest.preprocessing["batch"], []
    if "batch_only" in results.index:
        target = manifest.preprocessing["targets"][0]["name"]
        metrics = results.loc["batch_only"].reindex(PRIMARY_METRICS).dropna()
        sentences += [
            f"The batch ({batch}) alone predicts {target} with {format_metric_name(name)} "
            f"{value:z.3f}."
            for name, value in metrics.items()
        ]
    if "latent_variance" in effects:
        before = effects.get("uncorrected_pca_variance")
        sentences.append(
            f"The batch explains {effects['latent_variance']:.1%} of the latent variance of the "
            f"{get_evaluation_set(manifest)} samples"
            + ("." if before is None else f", against {before:.1%} of uncorrected PCA's.")
        )
    if (before := effects.get("uncorrected_pca_balanced_accuracy")) is not None:
        sentences.append(
            f"The correction changed the balanced accuracy of PCA's probe from {before:z.3f} to "
            f"{results.loc['pca', 'balanced_accuracy']:z.3f}."
        )
    return [" ".join(sentences)] if sentences else []


def _describe_study_design(
    manifest: RunManifest, trial: TrialRecord, results: pd.DataFrame | None
) -> list[str]:
    sentences = []
    if (fold_count := get_fold_count(manifest)) > 1 and results is not None:
        correction = (
            "corrected for the selection of the best trial and epoch"
            if is_selection_corrected(manifest, results)
            else "optimistic, as a selection by this --objective cannot be corrected for"
        )
        sentences.append(
            f"The trials were ranked by {fold_count}-fold cross-validation, and the test set was "
            "used only afterwards."
            if get_evaluation_set(manifest) == "test"
            else f"These estimates come from {fold_count}-fold cross-validation, and are "
            f"{correction}."
        )
    if manifest.options.get("supervised"):
        sentences.append(
            f"The search was supervised: {trial.hyperparameters.get('supervised_dims', 0)} of the "
            f"chosen model's {trial.hyperparameters['latent_dim']} dimensions were fitted to the "
            "targets of the training samples."
        )
    return [" ".join(sentences)] if sentences else []


def _describe_ranking_uncertainty(
    manifest: RunManifest, subject_count: int, class_counts: Sequence[int]
) -> list[str]:
    smallest_class = min(class_counts, default=_MIN_CLASS_SUBJECTS)
    if subject_count >= _MIN_RANKING_SUBJECTS and smallest_class >= _MIN_CLASS_SUBJECTS:
        return []
    classes = f", {smallest_class} of them in the smallest class" if len(class_counts) else ""
    return [
        f"The ranking is uncertain: it rests on {subject_count:,} {get_ranking_set(manifest)} "
        f"subjects{classes}, so trials with close scores may be in any order."
    ]


def _format_sample_count(row: Any, evaluation_set: str) -> str:
    sample_count, subject_count = int(row["sample_count"]), int(row["subject_count"])
    subjects = f" of {subject_count:,} subjects" if subject_count < sample_count else ""
    return f"{sample_count:,} {evaluation_set} samples{subjects}"


def _format_difference(difference: float) -> str:
    return format(difference, "+.4f" if abs(difference) < 0.001 else "+.3f")


def _format_interval(low: float, high: float, spec: str = "z.3f") -> str:
    return "no interval" if pd.isna(low) else f"95% interval {low:{spec}} to {high:{spec}}"
