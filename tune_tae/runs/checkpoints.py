"""A trial's array files: its checkpoint, its best weights, and its out-of-fold results."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from tune_tae.core.metrics import EpochMetrics
from tune_tae.core.storage import write_file_atomically
from tune_tae.evaluation.probe import Probe
from tune_tae.evaluation.samples import SampleResults

Arrays = dict[str, np.ndarray]

_PREDICTION_PREFIX = "predictions."
_RESULT_FIELDS = {  # By stored key.
    "neighbor_recall": "neighbor_recall",
    "distance_correlation": "distance_correlation",
    "squared_errors": "squared_errors",
}


class CheckpointStore:
    """The safetensors files of one trial directory. A corrupt file counts as missing."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._checkpoint_path = directory / "checkpoint.safetensors"

    def save_checkpoint(self, state: Arrays, history: list[EpochMetrics]) -> None:
        """Store the trainer's `state` with the metrics of the epochs up to it."""
        encoded_history = np.frombuffer(json.dumps(history).encode(), dtype=np.uint8)
        save_arrays(self._checkpoint_path, state | {"history": encoded_history}, durable=False)

    def load_checkpoint(self) -> tuple[Arrays, list[EpochMetrics]] | None:
        """Return the arguments of the last `save_checkpoint`, or None."""
        state = load_arrays(self._checkpoint_path)
        return None if state is None else (state, json.loads(state.pop("history").tobytes()))

    def save_weights(self, epoch: int, weights: Arrays, probes: Mapping[str, Probe]) -> None:
        """Store the network's weights at `epoch`, with the probes in the order of the targets."""
        arrays = dict(weights)
        for index, probe in enumerate(probes.values()):
            arrays.update(
                zip(_get_probe_keys(index), (probe.weights, probe.intercepts), strict=True)
            )
        save_arrays(self._get_weights_path(epoch), arrays, durable=False)

    def load_weights(
        self, epoch: int | None, target_names: Sequence[str]
    ) -> tuple[Arrays, dict[str, Probe]] | None:
        """Return the weights at `epoch` and the probes by target name, or None."""
        if (arrays := load_arrays(self._get_weights_path(epoch))) is None:
            return None
        probes = {
            name: Probe(*map(arrays.pop, _get_probe_keys(index)))
            for index, name in enumerate(target_names)
        }
        return arrays, probes

    def save_results(self, epoch: int, results: SampleResults) -> None:
        """Store the out-of-fold results at `epoch`, which the bias correction resamples."""
        save_arrays(self.get_results_path(epoch), serialize_results(results))

    def load_results(self, epoch: int) -> SampleResults | None:
        """Return the out-of-fold results at `epoch`, or None."""
        arrays = load_arrays(self.get_results_path(epoch))
        return None if arrays is None else deserialize_results(arrays)

    def get_results_path(self, epoch: int) -> Path:
        """Return the file of the out-of-fold results at `epoch`."""
        return self.directory / f"results-{epoch}.safetensors"

    def delete_unused_checkpoints(
        self, *, epoch: int | None = None, checkpoint: bool = False
    ) -> None:
        """Delete all weights except those of `epoch`, and the checkpoint unless `checkpoint`."""
        unused_paths = set(self.directory.glob("weights-*")) - {self._get_weights_path(epoch)}
        for path in unused_paths if checkpoint else {*unused_paths, self._checkpoint_path}:
            path.unlink(missing_ok=True)

    def _get_weights_path(self, epoch: int | None) -> Path:
        return self.directory / f"weights-{epoch}.safetensors"


def serialize_results(results: SampleResults) -> Arrays:
    """Return the arrays of `results` under their stored keys."""
    arrays = {key: getattr(results, name) for key, name in _RESULT_FIELDS.items()}
    arrays |= {_PREDICTION_PREFIX + name: array for name, array in results.predictions.items()}
    return {key: array for key, array in arrays.items() if array is not None}


def deserialize_results(arrays: Arrays) -> SampleResults:
    """Invert `serialize_results`, ignoring other keys."""
    predictions = {
        key.removeprefix(_PREDICTION_PREFIX): array
        for key, array in arrays.items()
        if key.startswith(_PREDICTION_PREFIX)
    }
    return SampleResults(predictions, **{n: arrays.get(k) for k, n in _RESULT_FIELDS.items()})


def save_arrays(path: Path, arrays: Arrays, *, durable: bool = True) -> None:
    """Write a safetensors file atomically; see `write_file_atomically` for `durable`."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_file_atomically(path, safetensors.numpy.save(contiguous), durable=durable)


def load_arrays(path: Path) -> Arrays | None:
    """Read a safetensors file; None if it is missing or corrupt."""
    try:
        return safetensors.numpy.load_file(path)
    except (FileNotFoundError, safetensors.SafetensorError):
        return None


def _get_probe_keys(target_index: int) -> tuple[str, str]:
    prefix = f"probe{target_index or ''}"
    return f"{prefix}.weights", f"{prefix}.intercepts"
