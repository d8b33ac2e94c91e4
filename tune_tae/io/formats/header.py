"""Detection of the header row below titles, comments and the preamble of a GCT file."""

from collections import Counter
from statistics import median_low

from tune_tae.io.headings import is_id_header, normalize_header
from tune_tae.io.missing_values import is_numeric_text

GCT_VERSIONS = ("#1.2", "#1.3")
_COMMENT_PREFIXES = ("#", "!")


def split_preamble_and_header(rows: list[list[str]]) -> tuple[list[list[str]], list[str]]:
    """Return the rows above the header and one heading per column, from a table's first rows."""
    index = 2 if rows[0][0] in GCT_VERSIONS and len(rows) > 2 else _find_header_index(rows)
    if index and _has_merged_cells(rows[index - 1], rows[index]):
        index -= 1
        return rows[:index], rows[index] + [""] * (len(rows[index + 1]) - len(rows[index]))
    header, body = rows[index], rows[index + 1 :]
    if _is_first_header_missing(header, body):
        header = ["", *header]
    return rows[:index], [header[0].removeprefix("#").strip(), *header[1:]]


def _find_header_index(rows: list[list[str]]) -> int:
    """Find the first row that has headings for most of the non-empty columns."""
    content = [row for row in rows if not row[0].startswith(_COMMENT_PREFIXES)]
    fill_counts = Counter(column for row in content for column, cell in enumerate(row) if cell)
    used = sorted(column for column, count in fill_counts.items() if 2 * count >= len(content))[1:]
    for index, row in enumerate(rows[:-1]):
        if row[0].startswith(_COMMENT_PREFIXES):
            is_heading = not normalize_header(row[0]) or is_id_header(row[0])
            is_last_comment = not rows[index + 1][0].startswith(_COMMENT_PREFIXES)
            if not (row[0].startswith("#") and is_heading and is_last_comment and len(row) > 1):
                continue
        following_rows = rows[index + 1 :]
        if _is_first_header_missing(row, following_rows):
            if _starts_with_header(following_rows):
                continue
            row = ["", *row]
        heading_count = sum(column < len(row) and row[column] != "" for column in used)
        if 2 * heading_count > len(used) or not used:
            return index
    return len(rows) - 1 if rows[0][0].startswith(_COMMENT_PREFIXES) else 0


def _is_first_header_missing(header: list[str], body: list[list[str]]) -> bool:
    """Detect the header of R's write.table, which omits the heading of the row names."""
    width = len(header)
    if not body or not header[0] or median_low(map(len, body)) != width + 1:
        return False
    return any(len(row) > width and row[width] for row in body)


def _starts_with_header(rows: list[list[str]]) -> bool:
    """Return whether the first row heads the others, so that a shorter row above is a title."""
    first, last = rows[0], rows[-1]
    if not first[0] or is_id_header(first[0]):
        return True
    is_all_text = all(cell and cell != "NA" and not is_numeric_text(cell) for cell in first[1:])
    return is_all_text and len(last) > 1 and all(map(is_numeric_text, last[1:]))


def _has_merged_cells(upper_row: list[str], header: list[str]) -> bool:
    """Detect sample ids that each span a repeated group of measures in the row below."""
    starts = [i for i, cell in enumerate(upper_row) if cell and i]
    if len(starts) < 2 or starts[-1] >= len(header) or starts[1] - starts[0] < 2:
        return False
    return starts == [i for i, cell in enumerate(header) if cell == header[starts[0]]]
