"""Checks of `--out`: a command replaces only a file that an earlier call of it wrote."""

import gzip
import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow.parquet as pq

from tune_tae.core.errors import UserError

_TABLE_NAME_PATTERN = re.compile(r"(?i)[^.]*|.*\.((tsv|txt|tab|csv)(\.gz)?|parquet)")
_MAX_LINE_LENGTH = 50_000_000


def check_table_output(path: Path, header_pattern: str, other_suffixes: Sequence[str] = ()) -> None:
    """Apply `check_output_path` to a table, and reject a suffix that `write_table` does not write.

    `other_suffixes` are further formats of the command, for the error message.
    """
    if not path.is_dir() and not _TABLE_NAME_PATTERN.fullmatch(path.name):
        suffixes = ", ".join([".tsv", ".csv", ".parquet", *other_suffixes])
        raise UserError(f"--out {path.name} has an unsupported suffix; expected one of {suffixes}")
    check_output_path(path, header_pattern)


def check_output_path(path: Path, header_pattern: str, option: str = "--out") -> None:
    """Raise a `UserError` unless `path` is new, empty, or an earlier output of the command.

    Parameters
    ----------
    path : Path
    header_pattern : str
        Regular expression for the first two lines of the command's own files.
    option : str
        The option that names `path`.
    """
    if path.exists() and not path.is_file():
        raise UserError(f"{option} {path} is not a file; pass a file name")
    if path.exists() and path.stat().st_size and not matches_header(path, header_pattern):
        raise UserError(
            f"{path} exists and is not a previous output of this command; pass a different {option}"
        )


def check_output_is_not_input(path: Path, *input_paths: str | Path | None) -> None:
    """Raise a `UserError` if the output `path` is, or links to, one of `input_paths`."""
    if any(Path(name).expanduser().resolve() == path.resolve() for name in input_paths if name):
        raise UserError(f"--out {path} is an input of this command; pass a different --out")


def matches_header(path: Path, header_pattern: str) -> bool:
    """Return whether the first two lines match, with tabs between cells whatever the format."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            with pq.ParquetFile(path) as file:
                first_row = next(file.iter_batches(1)).to_pandas()
            lines = first_row.to_csv(sep="\t", index=False, lineterminator="\n")
        else:
            with (gzip.open if suffix == ".gz" else open)(path, "rt", encoding="utf-8") as text:
                lines = text.readline(_MAX_LINE_LENGTH) + text.readline(_MAX_LINE_LENGTH)
    except (OSError, ValueError, EOFError, StopIteration):
        return False
    return bool(re.match(header_pattern, lines.replace(",", "\t")))
