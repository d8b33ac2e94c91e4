"""Writing the tables and the page of an analysis, and adding it to the run's report."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from tune_tae.core.errors import UserError
from tune_tae.io.output_guard import check_output_path, matches_header
from tune_tae.io.table_writer import write_table
from tune_tae.reporting.page import PAGE_HEADER, write_page
from tune_tae.reporting.report import write_report
from tune_tae.reporting.section import Section, save_section
from tune_tae.runs.directory import RunDirectory


def write_output_directory(
    page_path: Path,
    section: Section,
    tables: Mapping[str, pd.DataFrame | None],
    leading_columns: Mapping[str, Sequence[str]],
    notes: Sequence[str],
) -> None:
    """Write a page and, beside it, one ``NAME.tsv`` for each table.

    Parameters
    ----------
    page_path : Path
    section : Section
        Content of the page.
    tables : mapping of str to DataFrame or None
        For None, the file of an earlier call is deleted, as it describes another result.
    leading_columns : mapping of str to sequence of str
        The first columns of each table, which identify a file of an earlier call.
    notes : sequence of str
        Caveats to show above the section.

    Raises
    ------
    UserError
        If a name is taken by another kind of file. Nothing is then written.
    """
    directory = page_path.parent
    if directory.is_file():
        raise UserError(f"--out {directory} is a file, expected a directory; choose another --out")
    paths = {name: directory / f"{name}.tsv" for name in tables}
    headers = {name: re.escape("\t".join(leading_columns[name])) + r"[\t\n]" for name in tables}
    check_output_path(page_path, PAGE_HEADER)
    for name, table in tables.items():
        if table is not None:
            check_output_path(paths[name], headers[name])
    for name, table in tables.items():
        if table is not None:
            write_table(paths[name], table)
        elif matches_header(paths[name], headers[name]):
            paths[name].unlink()
    write_page(page_path, section.title, [section], notes)


def is_writable(run: RunDirectory) -> bool:
    """Return whether results can be stored in `run`."""
    return os.access(run.path, os.W_OK)


def add_report_section(run: RunDirectory, name: str, section: Section) -> None:
    """Store `section` under `name` and rewrite the report, unless `run` is read-only."""
    if is_writable(run):
        save_section(run, name, section)
        write_report(run)
