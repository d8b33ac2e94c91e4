"""What a shared page may show: selected sheet columns, and no identifier or absolute path."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

import pandas as pd

from tune_tae.io import find_column
from tune_tae.reporting.section import Section
from tune_tae.runs.directory import RunDirectory

SAMPLE_ID_COLUMN = "sample"
_QUOTED_NAME = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
_QUOTED_NAMES = re.compile(rf"{_QUOTED_NAME}(?:, {_QUOTED_NAME})*")
_ABSOLUTE_DIRECTORY = re.compile(r"(?<![^\s'\"(=])(?:~?/|[A-Za-z]:\\)(?:[^\s/\\]+[/\\])+")
_WORD = re.compile(r"[^\s,;:()]*[^\s,;:().]")
_PLACEHOLDER = "…"


def select_columns(run: RunDirectory, sheet: pd.DataFrame, requested: Sequence[str]) -> list[str]:
    """Return the sheet columns whose cells the report and the projector include.

    Parameters
    ----------
    run : RunDirectory
        Its targets and its batch column are included. The subject column is not.
    sheet : DataFrame
    requested : sequence of str
        Further column names, each alone or in a comma-separated list. ``SAMPLE_ID_COLUMN`` stands
        for the sample ids, unless the sheet has a column of that name.

    Raises
    ------
    UserError
        If a requested column does not exist.
    """
    preprocessing = run.manifest.preprocessing
    used = [column for target in preprocessing["targets"] for column in target["columns"]]
    if preprocessing["batch"] and preprocessing["batch"] not in get_subject_columns(run):
        used.append(preprocessing["batch"])
    known = pd.DataFrame(columns=list(dict.fromkeys([SAMPLE_ID_COLUMN, *sheet.columns])))
    names = [name for item in requested for name in ([item] if item in known else item.split(","))]
    return list(dict.fromkeys([*(find_column(known, name.strip()) for name in names), *used]))


def filter_figures(section: Section, columns: Sequence[str]) -> Section:
    """Return ``section`` without the figures that show a sheet column outside ``columns``."""
    figures = [figure for figure in section.figures if figure.sheet_column in ("", *columns)]
    return replace(section, figures=figures)


def get_subject_columns(run: RunDirectory) -> list[str]:
    """Return the sheet columns or id patterns by which the run grouped its samples."""
    preprocessing = run.manifest.preprocessing
    return preprocessing.get("groups") or list(filter(None, [preprocessing.get("group")]))


def strip_directory_paths(text: str, run: RunDirectory) -> str:
    """Reduce each absolute path in ``text`` to its file name."""
    paths = [value for value in run.manifest.options.values() if isinstance(value, str)]
    # The known paths come first, because they can contain spaces.
    for path in [*map(PurePath, paths), run.path.resolve(), run.path.resolve().parent]:
        if path.is_absolute() and path.name:
            text = text.replace(str(path), path.name)
    return _ABSOLUTE_DIRECTORY.sub("", text)


def redact_notes(run: RunDirectory, sheet: pd.DataFrame, columns: Sequence[str] = ()) -> list[str]:
    """Return the run's notes without directories, sample ids and quoted cells.

    Messages quote the names that they list, so each list is replaced unless it holds only column
    names and cells of the included ``columns``.
    """
    public_names = set(map(repr, [*sheet.columns, *sheet.filter(columns).to_numpy().ravel()]))
    subject_ids = [cell for name in get_subject_columns(run) for cell in sheet.get(name, ())]
    identifiers = {str(name) for name in [*sheet.index, *subject_ids] if not str(name).isdigit()}

    def redact_names(match: re.Match[str]) -> str:
        is_public = set(re.findall(_QUOTED_NAME, match[0])) <= public_names
        return match[0] if is_public else _PLACEHOLDER

    def redact_argument(match: re.Match[str]) -> str:
        return _PLACEHOLDER if match[0] in identifiers else match[0]

    return [
        _WORD.sub(
            redact_argument, _QUOTED_NAMES.sub(redact_names, strip_directory_paths(note, run))
        )
        for note in run.manifest.notes
    ]
