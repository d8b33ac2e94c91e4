"""Tables and sentences as terminal text and as Markdown."""

import re
import textwrap

from tune_tae.core.errors import escape_control_characters
from tune_tae.reporting.table import Table

_LINE_WIDTH = 100


def format_text_table(table: Table) -> str:
    """Return ``table`` in aligned columns, with control characters escaped."""
    rows = [[escape_line(cell) for cell in row] for row in [table.header, *table.rows]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.rjust(width) if is_numeric else cell.ljust(width)
            for cell, width, is_numeric in zip(row, widths, table.numeric, strict=True)
        ).rstrip()
        for row in rows
    ]
    notes = map(wrap_sentence, table.footnote.splitlines())
    return "\n".join([escape_line(table.title), *lines, *notes])


def wrap_sentence(sentence: str) -> str:
    """Escape control characters and wrap, unless the sentence holds a command to copy."""
    sentence = escape_line(sentence)
    if "python -m" in sentence:
        return sentence
    return textwrap.fill(sentence, _LINE_WIDTH, break_on_hyphens=False)


def format_markdown_table(table: Table) -> str:
    """Return ``table`` as a Markdown heading, table and footnotes."""
    header, *rows = ([escape_markdown(cell) for cell in row] for row in [table.header, *table.rows])
    lines = [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]]
    notes = map(escape_markdown, table.footnote.splitlines())
    return "\n\n".join([f"## {escape_markdown(table.title)}", "\n".join(lines), *notes])


def escape_markdown(text: str) -> str:
    """Return ``text`` on one line, with Markdown and HTML syntax and control characters escaped."""
    return re.sub(r"([\\`*<>|\[\]&]|(?<!\w)_)", r"\\\1", escape_line(text))


def escape_line(text: str) -> str:
    """Return ``text`` with spaces for tabs and newlines, and other control characters escaped."""
    return escape_control_characters(re.sub(r"[\t\n]", " ", text))
