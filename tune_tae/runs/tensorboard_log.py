"""TensorBoard files of a run: metrics by epoch, the HParams table and the projector."""

import io
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from tune_tae.core.metrics import EpochMetrics, get_signed_metric, select_metrics
from tune_tae.core.storage import write_file_atomically
from tune_tae.io.table_writer import escape_formula
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.records import TrialRecord

_PROJECTOR_CONFIG = """embeddings {{
  tensor_name: "{name}"
  tensor_path: "latent.tsv"
  metadata_path: "samples.tsv"
}}
"""


class TrialLog:
    """The event file of a trial, rewritten on creation so that it has each epoch once."""

    def __init__(self, run: RunDirectory, trial: TrialRecord) -> None:
        self._metric_name = run.options.ranking_metric
        self._logged_count = 0
        metadata: dict[str, object] = {"trial": trial.number, "seed": trial.seed}
        if run.manifest.caveats:
            metadata["caveat"] = " ".join(run.manifest.caveats)
        summary = hparams_pb(trial.hyperparameters | metadata, trial_id=f"{run.name}/{trial.name}")
        self._path = _create_event_file(run.tensorboard_directory / trial.name)
        _append_events(self._path, [Event(wall_time=time.time(), summary=summary)])
        self.log_trial(trial)

    def log_trial(self, trial: TrialRecord) -> None:
        """Append the epochs of `trial` that are not logged yet."""
        counts = range(self._logged_count + 1, len(trial.history) + 1)
        _append_events(self._path, [self._create_event(trial.history[:count]) for count in counts])
        self._logged_count = max(self._logged_count, len(trial.history))

    def _create_event(self, history: list[EpochMetrics]) -> Event:
        latest = history[-1]
        scalars = select_metrics(latest)
        scalars |= {key: bool(flag) for key, flag in latest.items() if key.endswith("degenerate")}
        # HParams shows each curve's last value, which need not be the trial's best.
        best = max(history, key=lambda each: get_signed_metric(each, self._metric_name))
        if self._metric_name in best:
            scalars[f"best_{self._metric_name}"] = best[self._metric_name]
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        return Event(wall_time=time.time(), step=latest["epoch"], summary=Summary(value=values))


def export_to_projector(run: RunDirectory, latent: np.ndarray, metadata: pd.DataFrame) -> None:
    """Write the latent space for TensorBoard's projector.

    Parameters
    ----------
    run : RunDirectory
    latent : ndarray of shape (n_samples, latent_dim)
    metadata : DataFrame of shape (n_samples, n_columns)
        Sample labels. With fewer than two columns, the projector reads the header as a sample.
    """
    directory = run.tensorboard_directory / "projector"
    _create_event_file(directory)  # TensorBoard looks for projector files only beside events.
    # The projector splits on tabs and line ends, and knows no quoting.
    cells = pd.DataFrame([metadata.columns, *metadata.fillna("unknown").to_numpy()], dtype=str)
    rows = cells.replace(r"[\t\r\n]", " ", regex=True).map(escape_formula).to_numpy()
    write_file_atomically(directory / "samples.tsv", "".join("\t".join(row) + "\n" for row in rows))
    coordinates = pd.DataFrame(latent).to_csv(sep="\t", header=False, index=False)
    write_file_atomically(directory / "latent.tsv", coordinates)
    name = "latent" if run.options.data else "latent of simulated data"
    write_file_atomically(directory / "projector_config.pbtxt", _PROJECTOR_CONFIG.format(name=name))


def _create_event_file(directory: Path) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    file = directory / f"events.out.tfevents.{time.time_ns()}"
    _append_events(file, [Event(wall_time=time.time(), file_version="brain.Event:2")])
    return file


def _append_events(file: Path, events: list[Event]) -> None:
    records = io.BytesIO()
    for event in events:
        RecordWriter(records).write(event.SerializeToString())
    with file.open("ab") as stream:
        stream.write(records.getvalue())
