"""Atomic file writes, and JSON files with a format version."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

from tune_tae.core.errors import UserError

PARTIAL_SUFFIX = ".partial"


def get_cache_directory() -> Path:
    """Return ``TUNE_TAE_CACHE``, or else the user's cache directory for tune-tae."""
    import pooch

    return Path(os.environ.get("TUNE_TAE_CACHE") or pooch.os_cache("tune-tae")).expanduser()


def create_temporary_path(path: Path) -> Path:
    """Return a unique hidden path beside `path`, to write and then rename."""
    return path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")


def write_file_atomically(path: Path, content: bytes | str, *, durable: bool = True) -> None:
    """Replace `path`, so that a reader or a crash sees either the old or the new content.

    Parameters
    ----------
    path : Path
        File to write.
    content : bytes or str
        Text is encoded as UTF-8.
    durable : bool
        False skips ``fsync``, for files that can be recomputed.
    """
    partial_path = create_temporary_path(path)
    try:
        with partial_path.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial_path.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    """Write `content` atomically as strict JSON."""
    write_file_atomically(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """Parse a JSON file, or raise a `UserError` if it is corrupt."""
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is corrupt ({error}); restore it from a backup") from None


def read_versioned_json(path: Path, max_version: int) -> dict[str, Any]:
    """Parse a run's or a model's JSON file.

    Raises
    ------
    UserError
        If its ``format_version`` is missing or greater than `max_version`.
    """
    content = read_json(path)
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise UserError(
            f"{path} has no format_version key; pass a run or model directory of tune-tae"
        )
    if version > max_version:
        raise UserError(
            f"{path.parent} has format version {version}, expected at most {max_version}; "
            "upgrade tune-tae"
        )
    return content
