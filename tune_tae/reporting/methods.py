"""The methods paragraph of a run, built from what the run recorded."""

from collections import Counter
from typing import Any

from tune_tae.core.search_space import SearchSpace
from tune_tae.core.trial_config import TrialConfig
from tune_tae.evaluation.geometry import get_neighbor_count
from tune_tae.evaluation.intervals import RESAMPLE_COUNT
from tune_tae.evaluation.selection import FOLD_VARIANCE_INFLATION
from tune_tae.reporting.privacy import get_subject_columns
from tune_tae.reporting.wording import (
    format_metric_name,
    get_evaluation_set,
    get_fold_count,
    get_ranking_set,
    is_selection_corrected,
    join_phrases,
)
from tune_tae.runs import ranking, stored_tables
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.records import TrialRecord

_VERSION_1_TRANSFORMS = {
    "counts": "counts, transformed to log1p of counts per million",
    "linear": "linear values, transformed to log1p",
    "logged": "logged or standardized values, not transformed",
    "betas": "betas, not transformed",
    "selective": "linear values, transformed to log1p in skewed features only",
}
_SAMPLER_PHRASES = {
    "grid": "taken from a grid",
    "initial": "as the starting point",
    "random": "drawn at random",
    "tpe": "drawn by Optuna's tree-structured Parzen estimator",
    "": "drawn by Optuna",
}
_PROBE_PHRASES = {
    "class": "class-balanced logistic regression (balanced accuracy)",
    "continuous": "ridge regression (R²)",
    "survival": "ridge Cox regression (Harrell's C-index)",
}


def build_methods_paragraph(run: RunDirectory, trials: list[TrialRecord]) -> str:
    """Describe the split, preprocessing, search, model and evaluation of a finished run."""
    versions = run.manifest.versions
    libraries = {"PyTorch": "torch", "Ray": "ray", "Optuna": "optuna"}
    libraries["scikit-learn"] = "scikit-learn"
    installed = [f"{title} {versions[name]}" for title, name in libraries.items()]
    sentences = [
        *run.manifest.caveats,
        _describe_split(run),
        *_describe_preprocessing(run),
        *_describe_targets(run),
        *_describe_search(run, ranking.exclude_replicates(trials)),
        *_describe_model(run),
        *_describe_evaluation(run),
        f"The analysis used tune-tae {versions['tune-tae']}, installed alongside "
        f"{join_phrases(installed)}.",
    ]
    return " ".join(sentences)


def _describe_split(run: RunDirectory) -> str:
    preprocessing, options = run.manifest.preprocessing, run.options
    counts, fold_count = preprocessing["samples"], get_fold_count(run.manifest)
    parts = [f"{count:,} {part}" for part, count in counts.items() if count]
    layout = f"{join_phrases(parts).replace('train', 'training')} samples"
    if fold_count > 1:
        test_set = f"{counts['test']:,} test samples and " if counts.get("test") else ""
        layout = f"{test_set}{fold_count} cross-validation folds"
    rules = [
        "following a given split" if options.split else f"at random (seed {options.split_seed})"
    ]
    if preprocessing["targets"] and not options.split:
        rules.append(f"stratified by {preprocessing['targets'][0]['name']}")
    if subject_columns := get_subject_columns(run):
        rules.append(f"with the samples of each {join_phrases(subject_columns)} kept together")
    return f"The {sum(counts.values()):,} samples were divided into {layout} {', '.join(rules)}."


def _describe_preprocessing(run: RunDirectory) -> list[str]:
    preprocessing, uses_all = run.manifest.preprocessing, run.protocol.preprocesses_all_samples
    values = (
        preprocessing.get("value_description") or _VERSION_1_TRANSFORMS[preprocessing["values"]]
    )
    fitted_on = "all samples" if uses_all else "the training samples only"
    if get_fold_count(run.manifest) > 1:
        fitted_on = "the training samples of each fold, and again for the saved model"
    exclusion = " after excluding a given list" if run.options.exclude_genes else ""
    sentences = [
        f"The matrix held {values}.",
        f"Preprocessing was fitted on {fitted_on}: {preprocessing['features']:,} of "
        f"{preprocessing['input_features']:,} features were kept{exclusion}, and any missing "
        "training value was set to its feature's mean.",
    ]
    if preprocessing["batches"]:
        covariate = f"with {run.options.label} as a" if uses_all else "without a"
        sentences.append(
            f"Effects of {preprocessing['batch']} ({len(preprocessing['batches'])} batches) were "
            f"removed with parametric ComBat (Johnson et al. 2007), {covariate} covariate."
        )
    if preprocessing["unit_range"]:
        sentences.append("Each feature was scaled to [0, 1].")
    if component_count := preprocessing["components"]:
        fold_size = preprocessing["samples"]["train"] * (1 - 1 / preprocessing["folds"])
        limit = " (or as many as a fold's samples have)" * (0 < fold_size <= component_count + 1)
        sentences.append(
            f"Networks were trained on the top {component_count} principal components of the "
            f"training samples{limit}; distances and reconstruction R² refer to all kept features."
        )
    return sentences


def _describe_targets(run: RunDirectory) -> list[str]:
    names_by_probe: dict[str, list[str]] = {}
    for target in run.manifest.preprocessing["targets"]:
        probe = _PROBE_PHRASES.get(target["kind"], f"a {target['kind']} probe")
        if run.protocol.uses_plain_probe and target["name"] == run.options.label:
            probe = "unweighted logistic regression"
        names_by_probe.setdefault(probe, []).append(target["name"])
    if not names_by_probe:
        return []
    phrases = [f"{join_phrases(names)} by {probe}" for probe, names in names_by_probe.items()]
    sentences = [f"From the latent space, we predicted {'; '.join(phrases)}."]
    if run.options.supervised:
        sentences.append(
            "Supervised latent dimensions, whose number is a hyperparameter, were linear "
            "combinations of ridge regressions of the targets on all features of the training "
            "samples, or further principal components where those had no cross-validated signal. "
            "The probes were fitted on their leave-subject-out scores."
        )
    elif not run.protocol.preprocesses_all_samples:
        sentences.append("No target entered the training of the networks.")
    return sentences


def _describe_search(run: RunDirectory, trials: list[TrialRecord]) -> list[str]:
    options, space = run.options, run.manifest.search_space
    samplers = Counter(trial.sampler or ("" if space.is_sampled else "grid") for trial in trials)
    sources = [
        f"{count} {_SAMPLER_PHRASES.get(name, f'drawn by {name}')}"
        for name, count in samplers.items()
    ]
    drawn = f", {sources[0].partition(' ')[2]}"
    if len(sources) > 1:
        drawn = f": {join_phrases(sources)}"
    sentences = [
        f"We trained {len(trials)} configuration{'s' * (len(trials) > 1)} for up to "
        f"{options.epochs} epochs{' with Ray Tune' * run.ray_log_path.exists()}{drawn}."
    ]
    pruned_count = sum(trial.status == "pruned" for trial in trials)
    converged_count = sum(
        trial.status == "finished" and trial.history[-1]["epoch"] < trial.epochs for trial in trials
    )
    scheduler = run.manifest.extensions.get("scheduler", "asynchronous successive halving")
    endings = {
        f"stopped by {scheduler}": pruned_count,
        "stopped by the schedule's end or a lack of improvement": converged_count,
        "unsuccessful": sum(trial.status == "failed" for trial in trials),
    }
    if phrases := [f"{n} {'was' if n == 1 else 'were'} {how}" for how, n in endings.items() if n]:
        sentences.append(f"Of these, {join_phrases(phrases)}.")
    if run.manifest.extensions.get("space") == "function":
        sentences.append("A user-defined function specified the search space.")
    elif space.is_sampled:
        sentences.append(f"The search space was {_describe_ranges(space)}.")
    objective = format_metric_name(options.ranking_metric)
    if objective == "score":
        has_targets = bool(run.manifest.preprocessing["targets"])
        objective = "the mean of the targets' metrics plus " * has_targets + (
            "the differences from PCA of equal dimension in neighbor recall and reconstruction R²"
        )
        objective += ", of which a positive one counted a fifth" * options.supervised
    sentences.append(
        f"Trials were ranked on the {get_ranking_set(run.manifest)} samples by {objective}."
    )
    if len(options.objectives) > 1:
        objectives = join_phrases([format_metric_name(name) for name in options.objectives])
        sentences.append(f"The search optimized the Pareto front of {objectives}.")
    if (seed_count := run.manifest.selected_trial["seeds"]) > 1:
        sentences.append(
            f"The best configuration was trained with {seed_count} seeds, and the best was kept."
            if options.confirm == 1
            else f"Up to {options.confirm} of the best were compared by their mean over "
            f"{seed_count} seeds, and the best seed of the best configuration was kept."
        )
    return sentences


def _describe_ranges(space: SearchSpace) -> str:
    def describe_axis(axis: Any) -> str:
        if isinstance(axis, list):
            return "/".join(map(str, axis))
        return f"{axis['low']:g} to {axis['high']:g}" + " (log-uniform)" * axis["log"]

    axes = space.blocks[0].items()
    return ", ".join(
        f"{format_metric_name(name)} {describe_axis(axis)}" for name, axis in axes if len(axis) > 1
    )


def _describe_model(run: RunDirectory) -> list[str]:
    selected = run.manifest.selected_trial
    config = TrialConfig.parse_values(selected["settings"])
    method = config.describe_method()
    sentences = [
        f"The chosen model is {method} for {selected['epoch']} epochs from seed {selected['seed']}."
    ]
    if run.options.supervised:
        sentences.append(f"Its number of supervised dimensions is {config.supervised_dims}.")
    if get_fold_count(run.manifest) > 1:
        sentences.append("It was refitted on the samples of all folds.")
    return sentences


def _describe_evaluation(run: RunDirectory) -> list[str]:
    manifest, results = run.manifest, stored_tables.load_test_results(run)
    fold_count, train_count = get_fold_count(manifest), manifest.preprocessing["samples"]["train"]
    if get_evaluation_set(manifest) == "out-of-fold":
        train_count = train_count * (fold_count - 1) // fold_count
    sentences = [
        "Neighbor recall is the share of a held-out sample's nearest training samples "
        f"(k = {get_neighbor_count(train_count)}) that remain its nearest in the latent space."
    ]
    if results is None:
        return [*sentences, "No samples were held out for testing."]
    count = manifest.test_evaluation_count
    times = (
        "once, after this choice" if count == 1 else f"{count} times, as the search was extended"
    )
    if "distance_correlation" not in results:  # Evaluated by version 0.1.0.
        return [
            *sentences,
            f"The test samples were evaluated {times}; 95% intervals come from 1,000 bootstrap "
            "resamples of subjects within classes, widened to Wilson intervals for accuracies.",
        ]
    baselines = "PCA of the same dimension"
    if manifest.preprocessing["targets"]:
        baselines = "PCA and PLS of the same dimension and a tuned linear model of all features"
    correction = "without a correction for the selection of the trial and epoch"
    if is_selection_corrected(manifest, results):
        correction = (
            "with a bootstrap correction for the selection of the trial and epoch (Tsamardinos et "
            f"al. 2018, with its noise variance multiplied by {FOLD_VARIANCE_INFLATION} for the "
            "dependence between folds)"
        )
    estimation = (
        f"The test samples were evaluated {times}; 95% intervals are t intervals from a jackknife "
        "over subjects"
        if get_evaluation_set(manifest) == "test"
        else f"The metrics pool the out-of-fold predictions, {correction}; 95% intervals come from "
        f"{RESAMPLE_COUNT} resamples of subjects"
    )
    return [
        *sentences,
        "Distance correlation is the Spearman correlation between a held-out sample's distances to "
        "the training samples in the two spaces.",
        f"The model was compared, by paired differences, with {baselines}.",
        f"{estimation}, widened to Wilson intervals for accuracies.",
    ]
