"""The marks that stand for a missing value."""

import re
from collections.abc import Collection

# A matrix cell or feature name that equals one of these is missing.
COMMON_MISSING_MARKS = frozenset(
    {"", "NA", "na", "Na", "N/A", "n/a", "#N/A", "#NV", "<NA>", "NaN", "nan", "NULL", "null"}
    | {"NA_real_", "NA_integer_", "NA_character_", "None", ".", "-", "--", "---", "?"}
    | {"unknown", "Unknown", "UNKNOWN", "not reported", "Not Reported"}
    | {"[Not Available]", "[Not Applicable]", "[Unknown]", "[Not Evaluated]"}
)

# The patterns are valid for both Python's re and Arrow's RE2.
_WORD_MARK = (
    r"[\s'<(\[]*(n[./ ]?a\.?|n[./]d\.?|nan|nat|null|na_(real|integer|character)_|unk|unknown"
    r"|missing|tbd|no[ _]data|restricted[ _]access|not[ _.-]?(available|applicable|reported"
    r"|evaluated|determined|specified|collected|provided|known|recorded|assessed|measured|done"
    r"|performed|tested))[\s>)\]]*"
)
_SYMBOL_MARK = r"#(n/a|nv|[a-z/0]+[!?])|\\N|'?[-–—]+|\?+|\."
_BRACKETED_WORDS = r"\[[a-z ]+\]"
MISSING_VALUE_PATTERN = rf"(?i)^(|none|{_WORD_MARK}|{_SYMBOL_MARK}|{_BRACKETED_WORDS})$"

_MISSING_VALUE = re.compile(MISSING_VALUE_PATTERN)
_UNAMBIGUOUS_MARK = re.compile(rf"(?i)|{_WORD_MARK}|{_SYMBOL_MARK}")
_NUMBER_IN_ANY_FORMAT = re.compile(r"[+−-]?[\d.,]*\d([eE][+-]?\d+)?")
_POSITIVE_SIGN = re.compile(r"(?i)[+-]*\+[+-]*|pos(itive)?")
_WILD_TYPE = re.compile(r"(?i)wt|wild.?type|het|\+/[+-]")
# Sodium, a null allele, normal adjacent tissue, and the absence of a treatment or symptom.
_WORDS_THAT_ARE_LABELS = {"Na", "Null", "NAT", "Nat", "nat", "None", "none", "NONE"}


def is_numeric_text(cell: str) -> bool:
    """Return whether `cell` is a number with either decimal mark."""
    return _NUMBER_IN_ANY_FORMAT.fullmatch(cell) is not None


def find_missing_labels(labels: Collection[str]) -> set[str]:
    """Return the distinct cells of one sample sheet column that mean a missing value.

    The column's other cells decide whether a mark such as ``-``, ``None`` or ``[Low]`` is a class.

    >>> find_missing_labels({"tumor", "normal", "-"}), find_missing_labels({"+", "-"})
    ({'-'}, set())
    """
    marks = {label for label in labels if _MISSING_VALUE.match(label)}
    others = set(labels) - marks
    if len(others) > 1 and all(map(is_numeric_text, others)):
        return marks
    classes = marks & _WORDS_THAT_ARE_LABELS
    if not others:
        classes |= {mark for mark in marks if not _UNAMBIGUOUS_MARK.fullmatch(mark)}
    if len(others) == 1 or any(map(_POSITIVE_SIGN.fullmatch, others)):
        classes.add("-")
    if "++" in others:
        classes.add("--")
    if any(map(_WILD_TYPE.fullmatch, others)):
        classes.add("null")
    return marks - classes
