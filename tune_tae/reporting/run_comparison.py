"""Several runs side by side, with paired differences on the held-out samples that they share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError
from tune_tae.evaluation.estimates import compute_paired_differences
from tune_tae.evaluation.intervals import classify_difference, count_subjects
from tune_tae.evaluation.samples import EvaluationSamples, SampleResults, get_metric_key
from tune_tae.reporting.result_tables import GEOMETRY_METRICS, select_primary_rows
from tune_tae.reporting.summary import format_document, format_records
from tune_tae.reporting.table import Table, create_table
from tune_tae.reporting.wording import (
    format_estimate,
    format_metric_name,
    get_evaluation_set,
    join_phrases,
)
from tune_tae.runs import stored_tables
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.held_out import load_held_out_results

_ESTIMATE_COLUMNS = ["target", "metric", "value", "low", "high", "sample_count"]
_DIFFERENCE_COLUMNS = [
    *("target", "metric", "reference", "difference", "difference_low", "difference_high"),
    *("shared_sample_count", "outcome"),
]
_FEATURE_SPACE_KEYS = ("values", "features", "batch", "unit_range")


@dataclass(frozen=True)
class RunComparison:
    """The result of `compare_runs`.

    Attributes
    ----------
    table : DataFrame
        A row for each run and metric, with its held-out estimate. Where the run can be paired with
        an earlier one, ``reference`` names that run and ``difference`` is this run minus it.
    models : DataFrame
        A row for each run, which describes its selected model.
    notes : list of str
        Which runs were paired, on how many samples, and what limits each comparison.
    """

    table: pd.DataFrame
    models: pd.DataFrame
    notes: list[str]


@dataclass(frozen=True)
class _HeldOutRun:
    name: str
    run: RunDirectory
    sample_ids: pd.Index
    samples: EvaluationSamples
    results: SampleResults


def compare_runs(runs: Sequence[RunDirectory]) -> RunComparison:
    """Compare the selected models, each with the first earlier run that it can be paired with.

    Raises
    ------
    UserError
        If there are fewer than two runs, or one is repeated or unfinished.
    """
    paths = [run.path.resolve() for run in runs]
    if len(runs) < 2 or len(set(paths)) < len(paths):
        received = ", ".join(str(run.path) for run in runs) or "none"
        raise UserError(f"compare requires two or more different runs, got {received}")
    has_unique_names = len({run.name for run in runs}) == len(runs)
    entries: list[_HeldOutRun] = []
    tables, notes = [], []
    for run in runs:
        run.require_finished_run()
        name = run.name if has_unique_names else str(run.path)
        entry = _HeldOutRun(name, run, *load_held_out_results(run))
        differences = pd.DataFrame(columns=_DIFFERENCE_COLUMNS)
        for reference in entries:
            differences, note = _compute_paired_run_differences(entry, reference)
            notes.append(note)
            if len(differences):
                break
        table = _tabulate_estimates(entry).merge(differences, "left", ["target", "metric"])
        table.insert(0, "run", name)
        evaluation_set = get_evaluation_set(run.manifest)
        tables.append(
            table.assign(evaluated_on=evaluation_set, note=" ".join(run.manifest.caveats))
        )
        entries.append(entry)
    notes += [
        f"{entry.name}: {caveat}" for entry in entries for caveat in entry.run.manifest.caveats
    ]
    rows = [row for table in tables for row in table.to_dict("records")]
    table = pd.DataFrame(rows).astype({"shared_sample_count": "Int64"})
    return RunComparison(table, pd.DataFrame(map(_describe_model, entries)), notes)


def format_comparison(comparison: RunComparison, output_format: str) -> str:
    """Return the output of the ``compare`` command, as "table", "markdown", "csv" or "json"."""
    if output_format in ("csv", "json"):
        return format_records(comparison.table, output_format)
    tables = [create_table("Chosen models", comparison.models), *_create_tables(comparison.table)]
    title = f"Runs {join_phrases(comparison.models['run'].tolist())}"
    return format_document(title, comparison.notes, tables, output_format)


def _describe_model(entry: _HeldOutRun) -> dict[str, object]:
    manifest = entry.run.manifest
    hyperparameters = manifest.selected_trial["settings"]
    return {
        "run": entry.name,
        **{name: hyperparameters.get(name) for name in ("model", "loss", "metric", "latent_dim")},
        "supervised_dims": hyperparameters.get("supervised_dims", 0),
        "trial": manifest.selected_trial["trial"],
        "evaluated on": f"{len(entry.sample_ids):,} {get_evaluation_set(manifest)} samples",
    }


def _tabulate_estimates(entry: _HeldOutRun) -> pd.DataFrame:
    test_results = stored_tables.load_test_results(entry.run)
    target_results = stored_tables.load_target_results(entry.run)
    samples, rows = entry.samples, []
    chosen = pd.Series(samples.compute_metrics(entry.results))
    chosen = chosen if test_results is None else test_results.loc["chosen"]

    def get_estimate(key: str) -> pd.Series:
        return chosen.reindex([key, f"{key}_low", f"{key}_high"]).astype(float)

    if target_results is not None:
        primary = select_primary_rows(target_results)
        rows += primary.loc[primary["method"] == "chosen", _ESTIMATE_COLUMNS].to_numpy().tolist()
    else:
        for target in samples.targets:
            estimate = get_estimate(get_metric_key(samples.targets, target, target.primary_metric))
            count = np.isfinite(samples.target_values[target.name][:, 0]).sum()
            rows.append([target.name, target.primary_metric, *estimate, count])
    rows += [["", name, *get_estimate(name), len(entry.sample_ids)] for name in GEOMETRY_METRICS]
    return pd.DataFrame(rows, columns=_ESTIMATE_COLUMNS).dropna(subset="value")


def _compute_paired_run_differences(
    entry: _HeldOutRun, reference: _HeldOutRun
) -> tuple[pd.DataFrame, str]:
    """Return the paired differences, and a note on what they cover."""
    names = f"{entry.name} and {reference.name}"
    shared_ids = entry.sample_ids.intersection(reference.sample_ids)
    if shared_ids.empty:
        return pd.DataFrame(columns=_DIFFERENCE_COLUMNS), (
            f"{names} share no held-out samples, so there are no paired differences, and their "
            "metrics also differ because their samples do."
        )
    indices = [run.sample_ids.get_indexer(shared_ids) for run in (entry, reference)]
    samples = _select_shared_samples(entry.samples, reference.samples, *indices)
    is_same_space = _get_feature_space(entry.run) == _get_feature_space(reference.run)
    results = [
        _select_shared_sample_results(run.results, index, is_same_space)
        for run, index in zip((entry, reference), indices, strict=True)
    ]
    paired = compute_paired_differences(samples, *results)
    keys = {
        get_metric_key(samples.targets, target, target.primary_metric): (
            target.name,
            target.primary_metric,
        )
        for target in samples.targets
    } | {metric: ("", metric) for metric in GEOMETRY_METRICS}
    rows = [
        (
            *keys[key],
            reference.name,
            *row[["difference", "low", "high", "sample_count"]],
            classify_difference(row["low"], row["high"], row["subject_count"]),
        )
        for key, row in paired.dropna(subset="difference").iterrows()
        if key in keys
    ]
    sentences = [f"{names} share {len(shared_ids):,} held-out samples."]
    target_names = {target.name for run in (entry, reference) for target in run.samples.targets}
    if unpaired := sorted(target_names - set(samples.target_values)):
        sentences.append(
            f"There is no paired difference for {join_phrases(unpaired)}: the runs do not both "
            "have the target with the same classes and values."
        )
    if not is_same_space:
        sentences.append(
            "Their matrices or their preprocessing differ, so their geometry is not comparable."
        )
    elif results[0].neighbor_recall is None or results[1].neighbor_recall is None:
        sentences.append("Runs of format version 1 store no geometry by sample to pair.")
    if rows and any(get_evaluation_set(run.run.manifest) != "test" for run in (entry, reference)):
        sentences.append(
            "These samples also selected a model, and the differences are not corrected for that."
        )
    return pd.DataFrame(rows, columns=_DIFFERENCE_COLUMNS), " ".join(sentences)


def _select_shared_samples(
    first: EvaluationSamples,
    second: EvaluationSamples,
    first_index: np.ndarray,
    second_index: np.ndarray,
) -> EvaluationSamples:
    """Return the indexed samples, with the targets on which both runs agree."""
    values = {name: y[first_index] for name, y in first.target_values.items()}
    targets = [
        target
        for target in first.targets
        if target in second.targets
        and np.isfinite(values[target.name]).any()
        and np.array_equal(
            values[target.name], second.target_values[target.name][second_index], equal_nan=True
        )
    ]
    pairs = (first, first_index), (second, second_index)
    # Risk scores are comparable only among samples that share their fold in both runs.
    folds = [each.fold_ids[index] for each, index in pairs if each.fold_ids is not None]
    return EvaluationSamples(
        targets,
        {target.name: values[target.name] for target in targets},
        groups=min((each.groups[index] for each, index in pairs), key=count_subjects),
        fold_ids=np.unique(folds, axis=1, return_inverse=True)[1].ravel() if folds else None,
        squared_norms=None if first.squared_norms is None else first.squared_norms[first_index],
    )


def _select_shared_sample_results(
    results: SampleResults, index: np.ndarray, with_geometry: bool
) -> SampleResults:
    predictions = {name: values[index] for name, values in results.predictions.items()}
    geometry = results.neighbor_recall, results.distance_correlation, results.squared_errors
    return SampleResults(
        predictions,
        *(values[index] if with_geometry and values is not None else None for values in geometry),
    )


def _get_feature_space(run: RunDirectory) -> list[object]:
    preprocessing = run.manifest.preprocessing
    return [run.manifest.checksums["matrix"], *map(preprocessing.get, _FEATURE_SPACE_KEYS)]


def _create_tables(table: pd.DataFrame) -> list[Table]:
    estimates, differences = [], []
    for row in table.to_dict("records"):
        key = f"{row['target']}/{row['metric']}" if row["target"] else row["metric"]
        cells = {"metric": format_metric_name(key), "run": row["run"]}
        estimates.append(cells | {"value": format_estimate(row["value"], row["low"], row["high"])})
        if pd.notna(row["difference"]):
            ends = row["difference_low"], row["difference_high"]
            differences.append(
                cells
                | {
                    "reference": row["reference"],
                    "difference": format_estimate(row["difference"], *ends, spec="+.3f"),
                    "samples": row["shared_sample_count"],
                    "outcome": row["outcome"],
                }
            )
    long = pd.DataFrame(estimates)
    wide = long.pivot(index="metric", columns="run", values="value").fillna("")
    wide = wide.loc[long["metric"].unique(), long["run"].unique()]
    side_by_side = Table(
        "Held-out metrics",
        header=["metric", *wide.columns],
        rows=[[metric, *cells] for metric, cells in zip(wide.index, wide.to_numpy(), strict=True)],
        numeric=[False] * (1 + wide.shape[1]),
        footnote="Each run on its own samples. Parentheses hold 95% intervals over subjects.",
    )
    title = "Paired differences on the shared samples: run − reference"
    return [side_by_side] + [create_table(title, pd.DataFrame(differences))] * bool(differences)
