"""The metrics of a saved model on another cohort, with intervals by subject."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.validation.target_matching import (
    encode_target_values,
    parse_class_map,
    parse_column_options,
)
from tune_tae.core.dataset import Dataset
from tune_tae.core.embedding_options import EmbeddingOptions
from tune_tae.core.errors import UserError, format_names
from tune_tae.evaluation.result_tables import compare_methods
from tune_tae.evaluation.samples import EvaluationSamples, SampleResults
from tune_tae.evaluation.targets.base import get_observed_mask
from tune_tae.inference.embedding import EmbeddedCohort, Embedding, embed_dataset
from tune_tae.inference.latent_model import LatentModel, Table
from tune_tae.inference.membership import SampleIndex
from tune_tae.io import find_column
from tune_tae.model_selection import compute_row_digests, detect_subjects, merge_groups
from tune_tae.runs import stored_tables
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.model_lookup import find_model


@dataclass(repr=False)
class Validation:
    """The result of `validate_model`.

    Attributes
    ----------
    name : str
        File name of the cohort's matrix.
    target_results : DataFrame
        One row per target and metric, with the columns of a run's ``target_results.csv``.
    embedding : Embedding
        Every sample of the cohort. Its table gains ``in_training``.
    summary : list of str
        How the cohort was aligned and which samples and targets were scored; names no sample.
    samples : EvaluationSamples
        The targets, values and subjects of the scored samples.
    predictions : dict of ndarray
        The scored samples' predictions, by target name.
    training_latent : ndarray of shape (n_training, latent_dim) or None
        None for a model directory of format version 1.
    model : LatentModel
    run : RunDirectory or None
    options : EmbeddingOptions
    """

    name: str
    target_results: pd.DataFrame
    embedding: Embedding
    summary: list[str]
    samples: EvaluationSamples
    predictions: dict[str, np.ndarray]
    training_latent: np.ndarray | None
    model: LatentModel
    run: RunDirectory | None
    options: EmbeddingOptions


def validate_model(
    source: str | Path | tuple[LatentModel, RunDirectory | None] | None,
    data: Table,
    samples: Table | None = None,
    *,
    column: Sequence[str] = (),
    class_map: Sequence[str] = (),
    group: str | None = None,
    keep_training_samples: bool = False,
    **options: Any,
) -> Validation:
    """Score a saved model against the sample sheet of another cohort.

    Parameters
    ----------
    source : str, Path or None
        A run directory or a model directory; None is the newest run.
    data : path, DataFrame or AnnData
    samples : path or DataFrame, optional
        The sample sheet, unless `data` holds its own annotations.
    column : sequence of str
        ``TARGET=COLUMN``, or ``TARGET=TIME,EVENT``, where the sheet has another heading.
    class_map : sequence of str
        ``TARGET:VALUE=CLASS``, where the sheet has another class name; an empty CLASS is missing.
    group : str, optional
        A column of subjects, in addition to the detected ones; "none" disables grouping.
    keep_training_samples : bool
        Whether to score the samples that the model was trained or selected on.
    **options
        The fields of `EmbeddingOptions`, such as `align` and `gene_map`.

    Returns
    -------
    Validation

    Raises
    ------
    UserError
        If the cohort cannot be embedded, a class name is unknown, or nothing can be scored.
    """
    parsed = EmbeddingOptions.parse_values(options)
    model, run = source if isinstance(source, tuple) else find_model(source)
    if not model.targets:
        raise UserError(
            "the model has no target to evaluate; run the search with --label, --target or "
            "--survival, or use python -m tune_tae.embed"
        )
    columns = parse_column_options(model.targets, [column] if isinstance(column, str) else column)
    class_maps = parse_class_map(
        model.targets, [class_map] if isinstance(class_map, str) else class_map
    )
    headings = [name for t in model.targets for name in columns.get(t.name, t.columns)]
    group_columns = [group] if group and group.lower() != "none" else []
    dataset = model.read_dataset(data, samples, parsed, [*headings, *group_columns])
    summary: list[str] = []
    target_values = encode_target_values(model.targets, dataset.obs, columns, class_maps, summary)
    if not target_values:
        raise UserError(
            f"--samples contains none of the model's target columns ({format_names(headings)}), "
            f"got {format_names(dataset.obs.columns, 20)}; pass a sample sheet, and map its "
            "columns with --column TARGET=COLUMN"
        )
    cohort = embed_dataset(model, dataset, parsed)
    table = cohort.embedding.table
    latent = table[model.dimension_names].to_numpy()
    groups = _group_samples(dataset, group, [*headings, model.batch_column], cohort.embedding.notes)
    training = _load_training_samples(model, run)
    is_known = _find_in_sample_rows(model, cohort, training, groups, summary)
    table["in_training"] = is_known
    is_scored = _select_evaluation_samples(is_known, keep_training_samples, summary)

    targets = [
        target
        for target in model.targets
        if target.name in target_values
        and get_observed_mask(target_values[target.name][is_scored]).any()
    ]
    if not targets:
        raise UserError(
            f"--samples has only missing values of {format_names(target_values)} for the evaluated "
            "samples; check that its sample identifiers match those of --data"
        )
    if skipped := [target.name for target in model.targets if target not in targets]:
        summary.append(
            f"Skipped the target(s) {format_names(skipped, 20)}, for which the sample sheet has no "
            "values; --column TARGET=COLUMN names another column."
        )
    evaluation_samples = EvaluationSamples(
        targets,
        {target.name: target_values[target.name][is_scored] for target in targets},
        pd.factorize(groups[is_scored])[0],
    )
    predictions = model.predict_targets(latent[is_scored])
    predictions = {target.name: predictions[target.name] for target in targets}
    _, target_results = compare_methods(evaluation_samples, {"chosen": SampleResults(predictions)})
    return Validation(
        name=Path(data).name if isinstance(data, str | Path) else "an in-memory matrix",
        target_results=target_results,
        embedding=cohort.embedding._replace(notes=[*cohort.embedding.notes, *summary]),
        summary=[*cohort.summary, *summary],
        samples=evaluation_samples,
        predictions=predictions,
        training_latent=_approximate_latent(model) if training is None else training.to_numpy(),
        model=model,
        run=run,
        options=parsed,
    )


def _group_samples(
    dataset: Dataset, group: str | None, role_columns: list[str | None], notes: list[str]
) -> np.ndarray:
    keys = [pd.Series(compute_row_digests(np.ascontiguousarray(dataset.X)))]
    if group is None or group.lower() != "none":
        roles = {name.casefold() for name in role_columns if name}
        excluded = [name for name in dataset.obs if name.casefold() in roles]
        subjects = detect_subjects(dataset.obs, dataset.X, excluded)
        keys += [*subjects.keys, *([dataset.obs[find_column(dataset.obs, group)]] if group else [])]
        notes += subjects.evidence
    return merge_groups(*keys)


def _load_training_samples(model: LatentModel, run: RunDirectory | None) -> pd.DataFrame | None:
    """Return the latent coordinates of the run's training and validation samples, by id."""
    if run is None:
        return None
    sample_ids = stored_tables.load_sample_sheet(run).index
    sample_ids = sample_ids[stored_tables.load_sample_assignment(run, sample_ids)["part"] != "test"]
    latent = stored_tables.load_latent(run, sample_ids, model.dimension_names)
    return pd.DataFrame(latent, index=sample_ids)


def _approximate_latent(model: LatentModel) -> np.ndarray | None:
    """Encode the training samples as their stored factor scores reconstruct them."""
    if model.factor_model is None or model.sample_index is None:
        return None
    scores = model.sample_index.scores
    scores = scores[:: len(scores) // 1000 + 1]
    loadings = model.factor_model.loadings[:, : scores.shape[1]]
    return model.encode(model.factor_model.mean + scores @ loadings.T)


def _find_in_sample_rows(
    model: LatentModel,
    cohort: EmbeddedCohort,
    training: pd.DataFrame | None,
    groups: np.ndarray,
    notes: list[str],
) -> np.ndarray:
    """Return a mask of the training and validation samples and their subjects' other samples."""
    table = cohort.embedding.table
    if model.sample_index is not None and cohort.factor_scores is not None:
        membership = model.sample_index.match_samples(table.index, cohort.factor_scores)
    elif training is not None:
        index = SampleIndex.from_samples(training.index, training.to_numpy())
        membership = index.match_samples(table.index, table[model.dimension_names].to_numpy())
    else:
        notes.append(
            "A model directory of format version 1 cannot recognize its training samples; pass "
            "the run directory to check for them."
        )
        return np.zeros(len(table), dtype=bool)
    is_known = np.isin(groups, groups[membership.is_known])
    if id_count := np.sum(membership.has_known_id & ~is_known):
        notes.append(
            f"{id_count:,} samples have the id of a training sample but other values, and are "
            "scored. If they are the same subjects, the results are optimistic."
        )
    return is_known


def _select_evaluation_samples(
    is_known: np.ndarray, keep_known: bool, notes: list[str]
) -> np.ndarray:
    if not is_known.any():
        return ~is_known
    finding = (
        f"{is_known.sum():,} of {len(is_known):,} samples were in the model's training or "
        "validation set, or share a subject with one that was"
    )
    if keep_known:
        notes.append(f"{finding}. They are scored, so the results are optimistic.")
        return np.ones_like(is_known)
    if is_known.all():
        raise UserError(
            f"{finding}, expected an independent cohort; pass other samples as --data, or "
            "--keep-training-samples to include them in the evaluation"
        )
    notes.append(f"{finding}. They are left out of the results (--keep-training-samples).")
    return ~is_known
