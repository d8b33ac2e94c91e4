"""Opening input files, with one-line errors for missing, damaged and oversized files."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

import charset_normalizer
import pandas as pd
import pyarrow as pa

from tune_tae.core.errors import UserError
from tune_tae.io import limits

Source: TypeAlias = str | Path | pd.DataFrame

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_UNSUPPORTED_SUFFIXES = (
    ".rds",
    ".rdata",
    ".rda",
    ".zip",
    ".tar",
    ".xz",
    ".mtx",
    ".h5",
    ".loom",
    ".npy",
)
# What Excel saves, in order of preference.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BUFFER_BYTES = 1 << 20
# Excel writes no compressed files, so only uncompressed ones get the large sample.
_ENCODING_SAMPLE_BYTES = {True: 1 << 20, False: 1 << 25}
_BLANK_OR_COMMENT = re.compile(r'[\s,;"]*+$|"*[#!]|```')


def resolve_input_path(source: object) -> Path:
    """Return the path of an existing file of a supported format, or raise `UserError`."""
    if not isinstance(source, str | os.PathLike):
        raise UserError(f"Expected a file path or a DataFrame, got {type(source).__name__}.")
    path = Path(source).expanduser()
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise UserError(f"{path} {problem}; check the path.")
    if get_format_suffix(path) in _UNSUPPORTED_SUFFIXES:
        raise UserError(
            f"{path.name} has the unsupported format {get_format_suffix(path)}; extract it or "
            "export the table as TSV, CSV, Parquet, .xlsx or .h5ad."
        )
    return path


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix, ignoring a compression suffix after it."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()


def is_content_line(line: str) -> bool:
    """Return whether `line` is neither blank, nor only delimiters, nor a comment."""
    return _BLANK_OR_COMMENT.match(line) is None


@contextmanager
def translate_read_errors(path: Path, *library_errors: type[Exception]) -> Iterator[None]:
    """Convert `OSError`, decoding errors and `library_errors` to `UserError`."""
    read_errors: tuple[type[Exception], ...] = (OSError, *library_errors)
    try:
        yield
    except UserError:
        raise
    except UnicodeError as error:
        raise _create_encoding_error(path, "is not UTF-8, UTF-16 or Windows-1252 text") from error
    except read_errors as error:
        reason = " ".join(str(error).split())[:200]
        raise UserError(
            f"{path.name} cannot be read ({reason}); check that the file is complete and readable, "
            "and that its format matches its extension."
        ) from error


@contextmanager
def open_binary_stream(path: Path) -> Iterator[tuple[io.BufferedReader, Callable[[], float]]]:
    """Yield the decompressed bytes, and a function that returns the fraction read so far."""
    with translate_read_errors(path), pa.OSFile(str(path)) as file:
        stream = pa.input_stream(file, _COMPRESSIONS.get(path.suffix.lower()))
        with io.BufferedReader(stream, _BUFFER_BYTES) as reader:
            yield reader, lambda: file.tell() / file.size()


@contextmanager
def open_text_lines(
    path: Path, max_characters: int | None = None
) -> Iterator[tuple[Iterator[str], Callable[[], float]]]:
    """Like `open_binary_stream`, but yield decoded lines and enforce the limits on text files."""
    encoding = _detect_encoding(path)
    with (
        open_binary_stream(path) as (reader, get_progress),
        io.TextIOWrapper(reader, encoding) as text,
    ):
        yield _iterate_lines(path, text, max_characters), get_progress


def import_optional_module(module_name: str, extra: str, path: Path) -> ModuleType:
    """Import an optional dependency, or raise `UserError` that names the extra to install."""
    try:
        return import_module(module_name)
    except ImportError as error:
        raise UserError(
            f"Reading {path.name} requires the module {module_name}; install tune-tae[{extra}]."
        ) from error


def _detect_encoding(path: Path) -> str:
    size = _ENCODING_SAMPLE_BYTES[path.suffix.lower() in _COMPRESSIONS]
    with open_binary_stream(path) as (reader, _):
        sample = reader.read(size)
    if len(sample) == size:  # End the sample on a character boundary.
        sample = sample.rstrip(bytes(range(0x80, 0x100)))
        sample += b" " * (len(sample) % 2)
    # The library's plausibility scores are made for prose, so every valid decoding is accepted.
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=float("inf"))
    valid = {name for match in matches for name in match.could_be_from_charset}
    encoding = next((name for name in _ENCODINGS if name in valid), "utf_8")
    return "utf_8_sig" if encoding == "utf_8" else encoding


def _iterate_lines(path: Path, text: io.TextIOWrapper, max_characters: int | None) -> Iterator[str]:
    name, surplus_skipped_lines, skipped_characters, characters = path.name, 0, 0, 0
    while line := text.readline(limits.MAX_LINE_CHARACTERS + 1):
        if len(line) > limits.MAX_LINE_CHARACTERS:
            limits.check_limit(name, len(line), limits.MAX_LINE_CHARACTERS, "characters per line")
        if "\0" in line:
            raise _create_encoding_error(path, "contains NUL characters")
        if is_content_line(line):
            surplus_skipped_lines -= 1
        else:
            surplus_skipped_lines += 1
            skipped_characters += len(line)
            if surplus_skipped_lines > limits.MAX_SKIPPED_LINES:
                unit = "blank or comment lines"
                limits.check_limit(name, surplus_skipped_lines, limits.MAX_SKIPPED_LINES, unit)
            if skipped_characters > limits.MAX_SKIPPED_CHARACTERS:
                unit = "characters in blank or comment lines"
                limits.check_limit(name, skipped_characters, limits.MAX_SKIPPED_CHARACTERS, unit)
        if max_characters:
            characters += len(line)
            limits.check_limit(name, characters, max_characters, "characters")
        yield line


def _create_encoding_error(path: Path, problem: str) -> UserError:
    return UserError(
        f"{path.name} {problem}; save it as UTF-8 (in Excel, 'CSV UTF-8'), or rename it with the "
        "extension of its format, such as .gz or .xlsx."
    )
