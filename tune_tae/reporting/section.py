"""A section of a page, and the sections that commands store for the report of a run."""

from dataclasses import dataclass, field
from typing import Any

from tune_tae.core.serialization import deserialize_record, serialize_record
from tune_tae.core.storage import read_json, read_versioned_json, write_json
from tune_tae.reporting.figure import Figure
from tune_tae.reporting.table import Table
from tune_tae.runs.directory import RunDirectory

SECTION_FORMAT_VERSION = 2
_SECTIONS_DIRECTORY = "sections"
_MODEL_KEYS = ("trial", "seed", "epoch")


@dataclass(frozen=True)
class Section:
    """A heading and its content. The field names are stored keys.

    Attributes
    ----------
    title : str
    sentences : list of str
        One paragraph each.
    figures : list of Figure
    tables : list of Table
        The first is shown above the figures, and the others below.
    command : str
        Shell command that is shown after the sentences.
    methods : str
        Paragraph that a stored section adds to the methods of the run's report.
    """

    title: str
    sentences: list[str] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    command: str = ""
    methods: str = ""


@dataclass(frozen=True)
class _StoredSection:
    model: dict[str, Any]
    section: Section
    format_version: int = SECTION_FORMAT_VERSION


def save_section(run: RunDirectory, name: str, section: Section) -> None:
    """Store ``section`` for the run's report, as long as the selected model stays the same.

    Parameters
    ----------
    run : RunDirectory
        A finished run.
    name : str
        File name without a suffix. It replaces an earlier section of the same name.
    section : Section
        Must hold no sample id, subject id or absolute path, since the report is shared.
    """
    directory = run.path / _SECTIONS_DIRECTORY
    directory.mkdir(exist_ok=True)
    stored = _StoredSection(_get_model_identity(run.manifest.selected_trial), section)
    write_json(directory / f"{name}.json", serialize_record(stored))


def load_sections(run: RunDirectory) -> list[Section]:
    """Load the stored sections that describe the selected model, those of version 1 included.

    Raises
    ------
    UserError
        If a file is corrupt or has a later format version.
    """
    from tune_tae.reporting.section_migration import migrate_interpretation

    contents = {
        path: migrate_interpretation(read_json(path), path)
        for path in sorted(run.interpretations_directory.glob("*.json"))
    } | {
        path: read_versioned_json(path, SECTION_FORMAT_VERSION)
        for path in sorted((run.path / _SECTIONS_DIRECTORY).glob("*.json"))
    }
    identity = _get_model_identity(run.manifest.selected_trial)
    stored = [
        deserialize_record(_StoredSection, content, path) for path, content in contents.items()
    ]
    # A repeated interpretation has the title of the version 1 file that it replaces.
    by_title = {
        entry.section.title: entry.section
        for entry in stored
        if _get_model_identity(entry.model) == identity
    }
    return list(by_title.values())


def _get_model_identity(selected_trial: dict[str, Any]) -> dict[str, Any]:
    return {key: selected_trial.get(key) for key in _MODEL_KEYS}
