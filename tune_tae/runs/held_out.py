"""The selected model's results on each held-out sample, for figures and paired comparisons."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError
from tune_tae.evaluation.samples import EvaluationSamples, SampleResults, predict_targets
from tune_tae.inference.latent_model import LatentModel
from tune_tae.runs import stored_tables
from tune_tae.runs.checkpoints import (
    deserialize_results,
    load_arrays,
    save_arrays,
    serialize_results,
)
from tune_tae.runs.directory import RunDirectory


class HeldOutResults(NamedTuple):
    """Results on the test set or, without one, on the validation samples of all folds."""

    sample_ids: pd.Index
    samples: EvaluationSamples
    results: SampleResults


def save_held_out_results(
    run: RunDirectory, index: np.ndarray, samples: EvaluationSamples, results: SampleResults
) -> None:
    """Store `results`, whose samples are the rows `index` of the run's sample sheet."""
    arrays = {"index": index, "fold_ids": samples.fold_ids, "squared_norms": samples.squared_norms}
    stored = {key: array for key, array in arrays.items() if array is not None}
    save_arrays(run.held_out_path, stored | serialize_results(results))


def load_held_out_results(run: RunDirectory, model: LatentModel | None = None) -> HeldOutResults:
    """Read the held-out results of a finished run.

    Parameters
    ----------
    run : RunDirectory
        A run finalized under format version 1 has predictions only, and no geometry.
    model : LatentModel, optional
        The run's model, if it is already loaded.
    """
    model = model or LatentModel.load(run.model_directory)
    obs = stored_tables.load_sample_sheet(run)
    assignment = stored_tables.load_sample_assignment(run, obs.index)
    if (arrays := load_arrays(run.held_out_path)) is not None:
        index, results = arrays["index"], deserialize_results(arrays)
    elif run.manifest.created_format_version == 1:
        part = "test" if (assignment["part"] == "test").any() else "validation"
        arrays, index = {}, np.flatnonzero(assignment["part"] == part)
        latent = stored_tables.load_latent(run, obs.index[index], model.dimension_names)
        results = SampleResults(predict_targets(model.targets, model.probes, latent))
    else:
        raise UserError(f"{run.held_out_path} is missing or corrupt; restore it from a backup")
    samples = EvaluationSamples(
        targets=model.targets,
        target_values={target.name: target.encode_values(obs)[index] for target in model.targets},
        groups=assignment["group"].to_numpy()[index],
        fold_ids=arrays.get("fold_ids"),
        squared_norms=arrays.get("squared_norms"),
    )
    return HeldOutResults(obs.index[index], samples, results)
