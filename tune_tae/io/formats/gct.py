"""The GCT matrix format and the CLS label format of GSEA."""

from pathlib import Path

from tune_tae.core.errors import UserError, format_names
from tune_tae.io.formats.files import open_text_lines
from tune_tae.io.formats.header import GCT_VERSIONS
from tune_tae.io.limits import MAX_SAMPLES
from tune_tae.io.raw_table import RawTable

_MAX_CLS_CHARACTERS = 200 * MAX_SAMPLES


def find_gct_annotations(preamble: list[list[str]], table: RawTable) -> frozenset[str]:
    """Check the declared size of a GCT file, and return the rows and columns that are not data."""
    if len(preamble) != 2 or preamble[0][0] not in GCT_VERSIONS:
        return frozenset()
    sizes = [int(size) for size in " ".join(preamble[1]).split() if size.isdecimal()]
    if len(sizes) not in (2, 4):
        raise UserError(
            f"{table.name} has {len(sizes)} numbers on its second line; expected the 2 or 4 "
            "dimensions of a GCT file."
        )
    feature_count, _, annotation_column_count, annotation_row_count = (*sizes, 1, 0)[:4]
    if (actual_count := len(table.values) - annotation_row_count) != feature_count:
        raise UserError(
            f"{table.name} declares {feature_count:,} features but contains {actual_count:,}; "
            "correct the dimensions on line 2, or download the file again."
        )
    annotation_rows = table.get_column_text(0)[:annotation_row_count]
    return frozenset(table.column_names[1 : 1 + annotation_column_count] + annotation_rows)


def read_cls(path: Path, order: str) -> list[str]:
    """Read the class of each sample from a categorical CLS file.

    Parameters
    ----------
    path : Path
        A line of counts, a line of class names after ``#``, and one code or name per sample.
    order : {"auto", "index", "appearance"}
        Whether numeric codes index the class names, or the names follow the codes' first
        appearance. Both conventions are in use, so ``auto`` requires that they agree.

    Returns
    -------
    list of str
    """
    with open_text_lines(path, _MAX_CLS_CHARACTERS) as (lines, _):
        rows = [line.lstrip("#").split() for line in lines if line.strip()]
    codes = [code for row in rows[2:] for code in row]
    if not codes or rows[0][:1] != [str(len(codes))]:
        raise UserError(
            f"{path.name} is not a valid categorical CLS file: expected a header (sample count, "
            "class count, 1), a line of class names and one label per sample, got "
            f"{len(codes):,} labels."
        )
    names, distinct_codes = rows[1], list(dict.fromkeys(codes))
    if set(codes) <= set(names):
        return codes
    mappings = {}
    for start in (1, 0):
        by_index = {str(start + i): name for i, name in enumerate(names)}
        if set(codes) <= set(by_index):
            mappings["index"] = by_index
    if len(distinct_codes) == len(names):
        mappings["appearance"] = dict(zip(distinct_codes, names, strict=True))
    if order != "auto":
        mappings = {key: mapping for key, mapping in mappings.items() if key == order}
    if not mappings:
        raise UserError(
            f"{path.name} has the codes {format_names(distinct_codes)}, which cannot be mapped to "
            f"the classes {format_names(names)} with --cls-order {order}; replace the codes with "
            "class names."
        )
    mapping, *alternatives = mappings.values()
    if alternatives and mapping != alternatives[0]:
        code = next(code for code in distinct_codes if mapping[code] != alternatives[0][code])
        raise UserError(
            f"{path.name}: code {code} is ambiguous: it maps to {mapping[code]!r} by index and to "
            f"{alternatives[0][code]!r} by order of appearance; set --cls-order to index or "
            "appearance."
        )
    return [mapping[code] for code in codes]
