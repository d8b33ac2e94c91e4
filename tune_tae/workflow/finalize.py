"""The end of a search: select on the validation samples, evaluate, and write the outputs."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tune_tae.core.errors import UserError
from tune_tae.core.threads import map_in_threads
from tune_tae.evaluation.intervals import count_subjects
from tune_tae.evaluation.samples import EvaluationSamples
from tune_tae.evaluation.targets import ClassificationTarget
from tune_tae.inference.latent_model import LatentModel
from tune_tae.io.table_writer import write_table
from tune_tae.reporting.verdict import build_verdict
from tune_tae.runs import ranking
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.held_out import save_held_out_results
from tune_tae.runs.records import TrialRecord
from tune_tae.runs.stored_tables import load_latent, load_sample_sheet, save_result_table
from tune_tae.training.fitting import calibrate_model, encode_training_samples
from tune_tae.workflow.evaluation import (
    Evaluation,
    evaluate_cross_validation,
    evaluate_test_set,
    evaluate_validation_set,
)
from tune_tae.workflow.export import build_trial_model
from tune_tae.workflow.prepare import PreparedData, PreparedFolds


def finalize_run(run: RunDirectory, prepared: PreparedData, folds: PreparedFolds) -> None:
    """Select and save the model, with its results and verdict.

    The run is marked finished last, so an interrupted call can be repeated.

    Raises
    ------
    UserError
        If every trial failed or collapsed.
    """
    trials, manifest, split = run.load_trials(), run.manifest, prepared.assignment.split
    replicates = ranking.select_best_replicates(trials, run.options)
    if not replicates:
        raise UserError(_format_no_model_error(trials))
    models = [build_trial_model(run, trial, prepared.final) for trial in replicates]
    _write_latent(run, prepared, models[0])
    if len(split.test_index):
        _count_test_evaluation(run, trials)
    tasks: list[Callable[[], Any]] = [
        partial(_prepare_report, run, models[0]),
        partial(calibrate_model, models[0], prepared.final, prepared.validation_index),
        partial(_evaluate_selected_trial, run, prepared, folds, replicates[0], models),
    ]
    _, model, evaluation = map_in_threads(operator.call, tasks)

    test_results, target_results = evaluation.test_results, evaluation.target_results
    if test_results is not None:
        save_result_table(run, run.test_results_path, test_results.reset_index())
    if target_results is not None and len(target_results):
        save_result_table(run, run.target_results_path, target_results)
    save_held_out_results(run, evaluation.index, evaluation.samples, evaluation.results)
    model.save(run.model_directory)

    manifest.batch_effects = evaluation.batch_effects
    manifest.selected_trial = model.origin | {
        "settings": model.hyperparameters,
        "seeds": len(models),
    }
    samples = folds.trial_data.samples
    manifest.verdict = build_verdict(
        manifest,
        replicates[0],
        test_results,
        target_results if samples.targets else None,
        count_subjects(samples.groups),
        _count_class_subjects(samples),
    )
    manifest.status = "finished"
    run.save_manifest()


def _evaluate_selected_trial(
    run: RunDirectory,
    prepared: PreparedData,
    folds: PreparedFolds,
    selected: TrialRecord,
    models: list[LatentModel],
) -> Evaluation:
    split = prepared.assignment.split
    if len(split.test_index):
        return evaluate_test_set(prepared, models)
    if split.is_cross_validation:
        prepared.final.release_features()
        return evaluate_cross_validation(run, prepared, folds, selected)
    return evaluate_validation_set(prepared, folds, models[0])


def _prepare_report(run: RunDirectory, model: LatentModel) -> None:
    """Do the report's slowest steps, its imports and ``map.tsv``, beside the evaluation."""
    from tune_tae.reporting.latent_map import load_latent_map

    samples = load_sample_sheet(run).index
    load_latent_map(run, samples, load_latent(run, samples, model.dimension_names))


def _count_test_evaluation(run: RunDirectory, trials: list[TrialRecord]) -> None:
    trial_count = sum(trial.has_result for trial in trials)
    if run.manifest.evaluated_trial_count != trial_count:
        run.manifest.test_evaluation_count += 1
        run.manifest.evaluated_trial_count = trial_count
        run.save_manifest()


def _write_latent(run: RunDirectory, prepared: PreparedData, model: LatentModel) -> None:
    data, sample_ids = prepared.final, prepared.dataset.sample_ids
    latent = encode_training_samples(model, data)
    if len(held_out_index := np.arange(len(latent), len(sample_ids))):
        latent = np.vstack([latent, model.encode(data.transform(held_out_index))])
    parts = prepared.assignment.tabulate_samples(sample_ids)["part"].to_numpy()
    table = model.tabulate_latent(latent, sample_ids).assign(part=parts)
    if run.options.supervised:
        is_training = np.arange(len(table)) < len(data.train_index)
        table["supervised"] = np.where(is_training, "leave_subject_out", "held_out")
    write_table(run.latent_path, table.reset_index())


def _count_class_subjects(samples: EvaluationSamples) -> list[int]:
    if not samples.targets or not isinstance(label := samples.targets[0], ClassificationTarget):
        return []
    codes = label.get_strata(samples.target_values[label.name])
    return [count_subjects(samples.groups[codes == code]) for code in range(len(label.classes))]


def _format_no_model_error(trials: list[TrialRecord]) -> str:
    if any(trial.has_result for trial in trials):
        return (
            "the latent space of every trial collapsed, so no model was saved; check --data for a "
            "feature or a sample with extreme values, or try another --space"
        )
    return f"all {len(trials)} trials failed; first error: {trials[0].error}"
