"""Locating and parsing a search space file, within limits on its size."""

import json
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from charset_normalizer import from_bytes

from tune_tae.core.errors import UserError

_MAX_FILE_BYTES = 250_000
_MAX_YAML_NODES = 250_000
# tomllib takes quadratic time and memory in the length of a dotted key.
_MAX_TOML_LINE_LENGTH = 10_000


def get_built_in_spaces() -> dict[str, Path]:
    """Return the file of each built-in search space, by name."""
    directory = Path(str(resources.files("search_spaces")))
    return {path.stem: path for path in sorted(directory.glob("*.toml"))}


def read_space_file(source: str) -> dict[str, Any]:
    """Parse a search space file, without validating its hyperparameters.

    Parameters
    ----------
    source : str
        The name of a built-in space, or the path of a TOML, YAML or JSON file.

    Raises
    ------
    UserError
        If the file is missing, malformed, empty or past a limit.
    """
    built_in = get_built_in_spaces()
    path = built_in.get(source.lower(), Path(source).expanduser())
    if not path.is_file() or path.suffix.lower() not in _PARSERS:
        raise UserError(
            f"--space must be one of {', '.join(built_in)}, or an existing .toml, .yaml or .json "
            f"file, got {source!r}"
        )
    if (size := path.stat().st_size) > _MAX_FILE_BYTES:
        raise UserError(
            f"--space {source} has {size:,} bytes, expected at most {_MAX_FILE_BYTES:,}; use "
            "ranges or lists instead of individual configurations"
        )
    decoded = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    text = "\n".join(str(decoded or "").replace("\N{NO-BREAK SPACE}", " ").splitlines())
    try:
        document = _PARSERS[path.suffix.lower()](text)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        reason = (
            "nesting exceeds the recursion limit"
            if isinstance(error, RecursionError)
            else str(error)
        )
        raise UserError(
            f"--space {source} cannot be parsed ({' '.join(reason.split())}); correct the file"
        ) from None
    if not isinstance(document, dict) or not document:
        raise UserError(
            f"--space {source} specifies no hyperparameter; expected entries such as latent_dim = "
            "[16, 32] in TOML, or latent_dim: [16, 32] in YAML"
        )
    return document


def _parse_toml(text: str) -> Any:
    if max(map(len, text.split("\n"))) > _MAX_TOML_LINE_LENGTH:
        raise ValueError(f"a line exceeds the limit of {_MAX_TOML_LINE_LENGTH:,} characters")
    return tomllib.loads(text)


def _parse_json(text: str) -> Any:
    def build_json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        _validate_unique_keys(key for key, _ in pairs)
        return dict(pairs)

    return json.loads(text, object_pairs_hook=build_json_object)


def _parse_yaml(text: str) -> Any:
    # An alias shares its node, so this traversal counts the nodes of the expanded document.
    nodes = [yaml.compose(text, yaml.SafeLoader)]
    for node in nodes:
        if isinstance(node, yaml.MappingNode):
            _validate_unique_keys(k.value for k, _ in node.value if isinstance(k, yaml.ScalarNode))
            nodes.extend(child for pair in node.value for child in pair)
        elif isinstance(node, yaml.SequenceNode):
            nodes.extend(node.value)
        if len(nodes) > _MAX_YAML_NODES:
            raise ValueError(
                f"YAML alias expansion exceeds the limit of {_MAX_YAML_NODES:,} values"
            )
    return yaml.safe_load(text)


def _validate_unique_keys(keys: Iterable[str]) -> None:
    for key, count in Counter(keys).items():
        if count > 1:
            raise ValueError(f"duplicate key {key!r} occurs {count} times")


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".toml": _parse_toml,
    ".json": _parse_json,
    ".yaml": _parse_yaml,
    ".yml": _parse_yaml,
}
