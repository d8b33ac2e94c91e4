"""The model directory: ``model.json`` and a safetensors file, with no pickled code."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from tune_tae.core.errors import UserError
from tune_tae.core.storage import read_versioned_json, write_file_atomically, write_json

FORMAT_VERSION = 2
MODEL_FILE_NAME = "model.json"
_ARRAY_KEY = "$array"


def write_model(directory: Path, content: dict[str, Any]) -> None:
    """Write a serialized model. The JSON file names the arrays and is replaced last, atomically."""
    directory.mkdir(parents=True, exist_ok=True)
    arrays: dict[str, np.ndarray] = {}
    references = _extract_arrays(content, arrays)
    array_bytes = safetensors.numpy.save(arrays)
    array_path = directory / _compute_array_file_name(array_bytes)
    write_file_atomically(array_path, array_bytes)
    document = {"format_version": FORMAT_VERSION, "arrays": array_path.name, "model": references}
    write_json(directory / MODEL_FILE_NAME, document)
    for stale_path in set(directory.glob("arrays-*.safetensors")) - {array_path}:
        stale_path.unlink()


def read_model(directory: Path) -> dict[str, Any]:
    """Read a serialized model, and migrate it to the current format version.

    Raises
    ------
    UserError
        If a file is missing, fails its checksum, or has a later format version.
    """
    document = read_versioned_json(directory / MODEL_FILE_NAME, FORMAT_VERSION)
    try:
        array_path = directory / Path(document["arrays"]).name
        array_bytes = array_path.read_bytes()
        if (name := _compute_array_file_name(array_bytes)) != array_path.name:
            raise UserError(
                f"{array_path} is corrupt (checksum mismatch: expected {array_path.name}, got "
                f"{name}); copy the model directory again"
            )
        content = _insert_arrays(document["model"], safetensors.numpy.load(array_bytes))
        return _migrate_version_1(content) if document["format_version"] == 1 else content
    except (safetensors.SafetensorError, FileNotFoundError, KeyError, TypeError) as error:
        raise UserError(
            f"the model in {directory} is incomplete ({error}); copy the whole directory again"
        ) from None


def _compute_array_file_name(array_bytes: bytes) -> str:
    return f"arrays-{hashlib.sha256(array_bytes).hexdigest()[:12]}.safetensors"


def _migrate_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has at most one class target, stored as `labels` and `probe`."""
    labels, probe = content.pop("labels"), content.pop("probe")
    if labels is None or probe is None:
        return content
    name = labels["column"]
    target = {"kind": "class", "name": name, "columns": [name], "classes": labels["classes"]}
    return content | {"targets": [target], "probes": {name: probe}}


def _extract_arrays(value: Any, arrays: dict[str, np.ndarray], path: str = "") -> Any:
    """Move each array of nested containers into `arrays`, and leave a reference to its name."""
    if isinstance(value, np.ndarray):
        name = path if path not in arrays else f"{path}#{len(arrays)}"
        arrays[name] = np.asarray(value, order="C")
        return {_ARRAY_KEY: name}
    if isinstance(value, dict):
        return {
            key: _extract_arrays(item, arrays, f"{path}.{key}".lstrip("."))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_extract_arrays(item, arrays, path) for item in value]
    return value


def _insert_arrays(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_insert_arrays(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get(_ARRAY_KEY), str):
        return arrays[value[_ARRAY_KEY]]
    return {key: _insert_arrays(item, arrays) for key, item in value.items()}
