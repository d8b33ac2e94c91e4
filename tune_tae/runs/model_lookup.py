"""Lookup of the model that a command's RUN argument names."""

from pathlib import Path

from tune_tae.inference.latent_model import LatentModel
from tune_tae.inference.serialization import MODEL_FILE_NAME
from tune_tae.runs.directory import RunDirectory, find_run


def find_model(source: str | Path | None) -> tuple[LatentModel, RunDirectory | None]:
    """Load the model of a model directory, or the selected model of a run.

    Parameters
    ----------
    source : str, Path or None
        A model directory, or anything that `find_run` accepts.

    Returns
    -------
    model : LatentModel
    run : RunDirectory or None
        None for a model directory.
    """
    if source is not None and Path(source, MODEL_FILE_NAME).expanduser().is_file():
        return LatentModel.load(source), None
    run = find_run(source)
    if not (run.model_directory / MODEL_FILE_NAME).is_file():
        run.require_finished_run()
    return LatentModel.load(run.model_directory), run


def describe_model_source(source: str | Path | None, run: RunDirectory | None) -> str:
    """Return the line that names the run or model directory that `find_model` opened."""
    return f"Model {source}" if run is None else f"Run {run.path}"
