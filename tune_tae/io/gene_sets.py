"""Readers of gene annotations: name lists, GMT gene sets and feature-to-gene maps."""

import re
from pathlib import Path

import pandas as pd

from tune_tae.core.errors import UserError
from tune_tae.io.feature_names import restore_gene_symbol
from tune_tae.io.formats.files import open_text_lines, resolve_input_path
from tune_tae.io.formats.records import read_headerless_rows
from tune_tae.io.headings import is_feature_id_header, is_id_header, normalize_header
from tune_tae.io.limits import MAX_METADATA_CHARACTERS, check_metadata_size
from tune_tae.io.missing_values import COMMON_MISSING_MARKS
from tune_tae.io.sample_sheet.raw_sheet import is_row_number_sequence, load_raw_sample_sheet

# Normalized headings of a gene column, in order of preference.
_GENE_HEADINGS = [
    re.compile(pattern)
    for pattern in (
        r".*symbols?",
        r".*genenames?(v\d+)?|genes?|geneassignment",
        r".*(gene|symbol).*",
    )
]
_PROBE_HEADING = re.compile(r"(?i)probe|cpg|ilmn|id.?ref|feature")
_MAX_TITLE_ROWS = 10
_GENE_SEPARATOR = re.compile(r"[;,|]")


def read_name_list(path: str | Path) -> list[str]:
    """Read a list of feature names.

    Parameters
    ----------
    path : str or Path
        A file with one name per line, or a table. In a table, the names are under a heading such
        as ``gene``, or else in the first column.

    Returns
    -------
    list of str
    """
    file = resolve_input_path(path)
    rows = read_headerless_rows(file)
    start, column = _find_first_name_cell(rows)
    names = [row[column] for row in rows[start:] if column < len(row)]
    names = [restore_gene_symbol(name) or name for name in names if name]
    if not names:
        raise UserError(f"{file.name} contains no feature names; expected one name per line.")
    return names


def _find_first_name_cell(rows: list[list[str]]) -> tuple[int, int]:
    """Return the first row and the column of the names."""
    for i, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        for column, heading in enumerate(row):
            if is_id_header(heading):
                cells = [each[column] for each in rows[i + 1 :] if column < len(each)]
                is_repeated = sum(each[column : column + 1] == [heading] for each in rows) > 1
                is_numbered = len(row) > 1 and len(cells) > 1 and is_row_number_sequence(cells)
                if not is_repeated and not is_numbered:
                    return i + 1, column
    # R and pandas write row numbers before the names, under an empty heading.
    if len(rows) > 1 and len(rows[1]) > 1 and is_row_number_sequence([row[0] for row in rows[1:]]):
        return int(rows[0][0] != "0"), 1
    return 0, 0


def read_gene_sets(path: str | Path) -> dict[str, list[str]]:
    """Read gene sets in GMT format.

    Parameters
    ----------
    path : str or Path
        Each line contains a name, a description and genes, separated by tabs. There is no quoting.

    Returns
    -------
    dict of str to list of str
        The distinct genes of each set. Lines with the same name are merged.
    """
    file = resolve_input_path(path)
    gene_sets: dict[str, dict[str, None]] = {}
    cell_count = 0
    with open_text_lines(file, MAX_METADATA_CHARACTERS) as (lines, _):
        for line_count, line in enumerate(lines, 1):
            cell_count += line.count("\t") + 1
            check_metadata_size(file.name, line_count, cell_count)
            cells = [" ".join(cell.strip().strip('"').split()) for cell in line.split("\t")]
            if genes := [restore_gene_symbol(cell) or cell for cell in cells[2:] if cell]:
                gene_sets.setdefault(cells[0], {}).update(dict.fromkeys(genes))
    if not gene_sets:
        raise UserError(
            f"{file.name} has no gene set; expected GMT lines with a name, a description and "
            "genes, separated by tabs."
        )
    return {name: list(genes) for name, genes in gene_sets.items()}


def read_gene_map(path: str | Path) -> pd.DataFrame:
    """Read a table that maps features, such as probes or CpGs, to genes.

    Parameters
    ----------
    path : str or Path
        The features are in the first column, unless that contains genes and another is headed
        ``probe`` or the like. The genes are in the symbol column, or else in the second. A cell
        may list several, separated by ``;``, ``,``, ``|`` or ``///``.

    Returns
    -------
    DataFrame of shape (n_pairs, 2)
        The distinct pairs, in the columns ``feature`` and ``gene``.
    """
    sheet = load_raw_sample_sheet(path)
    columns = [
        [heading, *cells]
        for heading, cells in zip(sheet.header, sheet.columns, strict=True)
        if heading or any(cells)
    ]
    is_numbered = len(columns) > 2 and not is_feature_id_header(columns[0][0])
    if is_numbered and is_row_number_sequence(columns[0][1:]):
        columns = columns[1:]
    if len(columns) < 2:
        raise UserError(f"{sheet.name} has one column; expected two: the feature and its gene.")
    features, others = columns[0], columns[1:]
    if _select_gene_column([features]):
        features = next((each for each in others if _PROBE_HEADING.match(each[0])), features)
        others = [each for each in columns if each is not features]
    cells = _select_gene_column(others) or others[0]
    # In a file without a header, the first row is a pair.
    start = int(is_id_header(features[0]) or is_id_header(cells[0]) or cells is not others[0])
    pairs = [
        (feature, gene)
        for feature, cell in zip(features[start:], cells[start:], strict=True)
        for gene in _split_gene_symbols(cell)
        if feature
    ]
    if not pairs:
        raise UserError(
            f"{sheet.name} has no row with both a feature (column {features[0]!r}) and a gene "
            f"(column {cells[0]!r}); expected at least one feature-gene pair."
        )
    return pd.DataFrame(list(dict.fromkeys(pairs)), columns=["feature", "gene"], dtype=object)


def _select_gene_column(columns: list[list[str]]) -> list[str] | None:
    matches = (
        column
        for pattern in _GENE_HEADINGS
        for column in columns
        if pattern.fullmatch(normalize_header(column[0]))
    )
    return next(matches, None)


def _split_gene_symbols(cell: str) -> list[str]:
    # An Affymetrix gene assignment has the fields accession // symbol // description // ...
    entries = [entry.split("//")[:2][-1] for entry in cell.split("///")]
    genes = (gene.strip() for entry in entries for gene in _GENE_SEPARATOR.split(entry))
    return [restore_gene_symbol(gene) or gene for gene in genes if gene not in COMMON_MISSING_MARKS]
