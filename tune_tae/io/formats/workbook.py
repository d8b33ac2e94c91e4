"""Selection and reading of one worksheet of a workbook."""

import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from tune_tae.core.conversion import format_cell
from tune_tae.core.errors import UserError, format_names
from tune_tae.io.formats.files import import_optional_module, translate_read_errors
from tune_tae.io.headings import find_matching_columns
from tune_tae.io.limits import MAX_WORKBOOK_BYTES, check_limit

_SAMPLE_SHEET_TITLE = re.compile(r"(?i)sample|meta|pheno|clinical")
_SIMILAR_SIZE_FRACTION = 0.8


def read_worksheet(
    path: Path, title: str | None, *, is_matrix: bool
) -> tuple[list[list[str]], list[str]]:
    """Read one worksheet as strings.

    Parameters
    ----------
    path : Path
    title : str or None
        The worksheet to read. By default it is the largest visible one; for a sample sheet, one
        with a title such as "Samples" is preferred.
    is_matrix : bool
        Whether the worksheet is the matrix.

    Returns
    -------
    rows : list of list of str
    notes : list of str

    Raises
    ------
    UserError
        If `title` does not exist, or two worksheets of similar size could be the matrix.
    """
    calamine = import_optional_module("python_calamine", "xlsx", path)
    option = "--worksheet" if is_matrix else "--sheet-worksheet"
    with (
        translate_read_errors(path, calamine.CalamineError, zipfile.BadZipFile),
        # About an option for merged cells, which older releases do not have.
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
    ):
        _check_uncompressed_size(path)
        with calamine.CalamineWorkbook.from_path(path) as book:
            visible = calamine.SheetVisibleEnum.Visible
            titles = [each.name for each in book.sheets_metadata if each.visible == visible]
            if title and not (titles := find_matching_columns(title, book.sheet_names)[:1]):
                raise UserError(
                    f"{option} {title!r} is not a worksheet of {path.name}; expected one of "
                    f"{format_names(book.sheet_names, 20)}."
                )
            worksheets = [each for name in titles if (each := book.get_sheet_by_name(name)).height]
    if not worksheets:
        return [], []
    titled = [each for each in worksheets if _SAMPLE_SHEET_TITLE.search(each.name)]
    selected = max(worksheets if is_matrix else titled or worksheets, key=_count_cells)
    rows = selected.to_python()
    similar_titles = [
        each.name
        for each in worksheets
        if is_matrix
        and each is not selected
        and each not in titled
        and _count_cells(each) >= _SIMILAR_SIZE_FRACTION * _count_cells(selected)
        and each.to_python() != rows
    ]
    if similar_titles:
        raise UserError(
            f"Cannot infer the matrix worksheet of {path.name}: "
            f"{format_names([selected.name, *similar_titles])} have similar sizes; select one with "
            f"{option}."
        )
    note = f"Read worksheet {selected.name!r} of {path.name}; {option} selects another."
    return [list(map(format_cell, row)) for row in rows], [note] * (len(worksheets) > 1)


def _count_cells(worksheet: Any) -> int:
    return worksheet.height * worksheet.width


def _check_uncompressed_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_limit(path.name, size, MAX_WORKBOOK_BYTES, "uncompressed bytes in a workbook")
