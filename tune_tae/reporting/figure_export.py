"""Writing figures as SVG and PDF files at journal size, each with its data as TSV."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import vl_convert

from tune_tae.core.errors import UserError
from tune_tae.core.storage import write_file_atomically
from tune_tae.io.output_guard import check_output_path
from tune_tae.io.table_writer import write_table
from tune_tae.reporting.figure import Figure
from tune_tae.reporting.section import Section

COLUMN_WIDTH_MM = 89
INDEX_NAME = "figures.tsv"
_INDEX_COLUMNS = ["file", "section", "title", "caption"]
_SUFFIXES = (".svg", ".pdf", ".tsv")
_POINTS_PER_MM = 72 / 25.4
_TITLE_LINE_LENGTH, _SUBTITLE_LINE_LENGTH = 58, 76
_INVALID_XML_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")
_SVG_SIZE = re.compile(r'width="([\d.]+)" height="([\d.]+)"')


def export_figures(sections: Sequence[Section], directory: Path, caveats: Sequence[str]) -> int:
    """Write every figure as ``NAME.svg``, ``NAME.pdf`` and ``NAME.tsv``, and an index of them.

    Parameters
    ----------
    sections : sequence of Section
    directory : Path
        Output directory. The files that its index lists, from an earlier export, are replaced.
    caveats : sequence of str
        Statements printed below the title of every figure.

    Returns
    -------
    int
        Number of figures.

    Raises
    ------
    UserError
        If a file would replace one that no earlier export wrote. Nothing is written then.
    """
    entries = _list_titled_figures(sections)
    names = [_build_file_name(index, figure) for index, (_, figure) in enumerate(entries, start=1)]
    earlier_paths = _list_previously_exported_files(directory)
    paths = {directory / f"{name}{suffix}" for name in names for suffix in _SUFFIXES}
    if foreign_paths := sorted(path for path in paths - earlier_paths if path.exists()):
        raise UserError(
            f"{foreign_paths[0]} exists and was not written by a previous figure export; pass "
            "another directory as --figures"
        )
    images = [_render_svg(figure, caveats) for _, figure in entries]
    for path in earlier_paths - paths:
        path.unlink()
    rows = [
        (name, section.title, figure.title, " ".join([figure.caption, *caveats]).strip())
        for name, (section, figure) in zip(names, entries, strict=True)
    ]
    write_table(directory / INDEX_NAME, pd.DataFrame(rows, columns=_INDEX_COLUMNS))
    for name, svg, (_, figure) in zip(names, images, entries, strict=True):
        write_file_atomically(directory / f"{name}.svg", _set_svg_width(svg, COLUMN_WIDTH_MM, "mm"))
        # The converter maps one SVG pixel to one PDF point.
        pdf = vl_convert.svg_to_pdf(_set_svg_width(svg, COLUMN_WIDTH_MM * _POINTS_PER_MM, ""))
        write_file_atomically(directory / f"{name}.pdf", pdf)
        write_table(directory / f"{name}.tsv", pd.DataFrame(figure.records))
    return len(entries)


def _list_titled_figures(sections: Sequence[Section]) -> list[tuple[Section, Figure]]:
    """Pair each figure with its section, and add the section's title to a repeated title."""
    entries: list[tuple[Section, Figure]] = []
    for section in sections:
        earlier_titles = {figure.title for _, figure in entries}
        for figure in section.figures:
            suffix = f" – {section.title}" * (figure.title in earlier_titles)
            entries.append((section, replace(figure, title=figure.title + suffix)))
    return entries


def _build_file_name(index: int, figure: Figure) -> str:
    words = "-".join(re.findall(r"[a-z0-9]+", figure.title.replace("²", "2").lower()))
    return f"{index:02d}-{words[:60]}".rstrip("-")


def _list_previously_exported_files(directory: Path) -> set[Path]:
    if directory.exists() and not directory.is_dir():
        raise UserError(f"--figures must be a directory, got the file {directory}")
    index_path = directory / INDEX_NAME
    check_output_path(index_path, "\t".join(_INDEX_COLUMNS) + "\n", option="--figures")
    if not index_path.exists() or not index_path.stat().st_size:
        return set()
    names = set(pd.read_csv(index_path, sep="\t", usecols=["file"], dtype=str)["file"])
    return {path for path in directory.iterdir() if path.stem in names and path.suffix in _SUFFIXES}


def _render_svg(figure: Figure, caveats: Sequence[str]) -> str:
    title = {
        "text": textwrap.wrap(figure.title, _TITLE_LINE_LENGTH),
        "subtitle": textwrap.wrap(" ".join(caveats), _SUBTITLE_LINE_LENGTH) or "",
    }
    spec = _replace_invalid_characters(figure.build_vega_lite() | {"title": title})
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


def _replace_invalid_characters(value: Any) -> Any:
    """Escape the characters that XML forbids, on which the converter aborts the process."""
    if isinstance(value, dict):
        return {key: _replace_invalid_characters(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_invalid_characters(item) for item in value]
    if isinstance(value, str):
        return _INVALID_XML_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], value)
    return value


def _set_svg_width(svg: str, width: float, unit: str) -> str:
    def scale_svg_size(match: re.Match[str]) -> str:
        height = width * float(match[2]) / float(match[1])
        return f'width="{width:.5g}{unit}" height="{height:.5g}{unit}"'

    return _SVG_SIZE.sub(scale_svg_size, svg, count=1)
