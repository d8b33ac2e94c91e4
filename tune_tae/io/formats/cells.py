"""Parsing of text cells into numbers, missing values and text."""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tune_tae.core.errors import UserError
from tune_tae.io.missing_values import COMMON_MISSING_MARKS, MISSING_VALUE_PATTERN

DecimalMark = Literal[".", ","]
DECIMAL_MARK_OPTIONS: dict[str, DecimalMark | None] = {"auto": None, "point": ".", "comma": ","}

_COMMON_MISSING_MARKS = pa.array(sorted(COMMON_MISSING_MARKS))
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_OTHER_MARK = {".": ",", ",": "."}
_MAX_EVIDENCE_CELLS = 20_000


def detect_decimal_mark(cells: pa.Array) -> DecimalMark | None:
    """Return the mark of the numbers that have one reading (0,5 but not 1,234), if any."""
    cells, counts = _select_non_integer_cells(cells), {}
    for mark, other in _OTHER_MARK.items():
        is_decimal = _match_regex(cells, rf"^[+-]?[\d{other}]*[{mark}]\d+([eE][+-]?\d+)?$")
        counts[mark] = np.sum(
            is_decimal & ~_match_regex(cells, _create_ambiguous_number_regex(mark))
        )
    if not any(counts.values()):
        return None
    return "," if counts[","] > counts["."] else "."


def infer_decimal_mark(cells: pa.Array, delimiter: str, name: str) -> DecimalMark:
    """Like `detect_decimal_mark`, but fall back to the mark that is usual with `delimiter`.

    Raises
    ------
    UserError
        If the only evidence is a number such as 1,234 with the other mark.
    """
    if mark := detect_decimal_mark(cells):
        return mark
    cells = _select_non_integer_cells(cells)
    usual: DecimalMark = "," if delimiter == ";" else "."
    ambiguous = cells.filter(
        _match_regex(cells, _create_ambiguous_number_regex(_OTHER_MARK[usual]))
    )
    if len(ambiguous):
        raise UserError(
            f"{name}: the separator in {ambiguous[0].as_py()!r} is ambiguous (decimal mark or "
            "thousands separator); set --decimal-mark to point or comma."
        )
    return usual if _match_regex(cells, _create_ambiguous_number_regex(usual)).any() else "."


def normalize_numbers(cells: pa.Array, mark: DecimalMark) -> tuple[pa.Array, np.ndarray]:
    """Return the cells with decimal points and no thousands separators, and which are numbers."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        is_full_width = _match_regex(cells, "^[０-９．，－]+$")
        cells = pc.if_else(is_full_width, pc.utf8_normalize(cells, "NFKC"), cells)
        cells = pc.replace_substring(cells, "−", "-")
    separator = f"[{_OTHER_MARK[mark]} '’\u00a0\u202f]"
    is_grouped = _match_regex(cells, rf"^[+-]?[1-9]\d{{0,2}}({separator}\d{{3}})+([{mark}]\d*)?$")
    if is_grouped.any():
        cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, separator, ""), cells)
    is_number = _match_regex(cells, _NUMBER.replace(r"\.", f"[{mark}]"))
    return pc.replace_substring(cells, ",", "."), is_number


def parse_cells(
    cells: pa.Array, mark: DecimalMark = ".", may_be_text: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Parse strings as numbers.

    Parameters
    ----------
    cells : pyarrow string array of length n_cells
    mark : {".", ","}
        The decimal mark.
    may_be_text : ndarray of shape (n_cells,), optional
        If all other cells are plain numbers or common missing marks, they take a fast path.

    Returns
    -------
    values : ndarray of shape (n_cells,)
        float32, with NaN for a cell that is not a number.
    is_text : ndarray of shape (n_cells,)
        Whether the cell is neither a number nor a missing value.
    """
    if may_be_text is None or mark == "," or cells.offset:
        return _parse_cells_with_regex(cells, mark)
    is_skipped = may_be_text.copy()
    # Only a cell that does not end in a digit can be a missing mark, which saves most lookups.
    offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)
    characters = np.frombuffer(cells.buffers()[2], np.uint8)
    is_suspect = np.diff(offsets) == 0
    if offsets[-1]:
        is_suspect |= characters.take(offsets[1:] - 1) - ord("0") > 9
    suspects = np.flatnonzero(is_suspect)
    is_skipped[suspects] |= _convert_arrow_array(
        pc.is_in(cells.take(suspects), _COMMON_MISSING_MARKS)
    )
    validity = pa.py_buffer(np.packbits(~is_skipped, bitorder="little"))
    numeric = pa.Array.from_buffers(cells.type, len(cells), [validity, *cells.buffers()[1:]])
    try:
        values = _convert_arrow_array(numeric.cast(pa.float32()))
    except pa.ArrowInvalid:
        return _parse_cells_with_regex(cells, mark)
    # The ids of a long table repeat, so each distinct string is parsed once.
    encoded = cells.filter(may_be_text).dictionary_encode()
    distinct_values, distinct_is_text = _parse_cells_with_regex(encoded.dictionary, mark)
    codes, is_text = encoded.indices.to_numpy(), np.zeros(len(cells), bool)
    values[may_be_text], is_text[may_be_text] = distinct_values[codes], distinct_is_text[codes]
    return values, is_text


def _parse_cells_with_regex(cells: pa.Array, mark: DecimalMark) -> tuple[np.ndarray, np.ndarray]:
    cells = pc.utf8_trim_whitespace(cells)
    numbers, is_number = normalize_numbers(cells, mark)
    values = np.full(len(cells), np.nan, np.float32)
    values[is_number] = _convert_arrow_array(numbers.filter(is_number).cast(pa.float32()))
    is_text = ~is_number
    is_text[~is_number] = ~_match_regex(cells.filter(~is_number), MISSING_VALUE_PATTERN)
    return values, is_text


def _create_ambiguous_number_regex(mark: str) -> str:
    return rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"


def _select_non_integer_cells(cells: pa.Array) -> pa.Array:
    non_integers = cells.filter(pc.invert(pc.ascii_is_decimal(cells)))
    return pc.utf8_trim_whitespace(non_integers[:_MAX_EVIDENCE_CELLS])


def _match_regex(cells: pa.Array, pattern: str) -> np.ndarray:
    return _convert_arrow_array(pc.match_substring_regex(cells, pattern))


def _convert_arrow_array(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False, writable=True)
