"""Classification and lookup of column headings.

No word that removes a feature from the matrix is a human gene symbol, which is why GC, MAX, SET
and KIT are absent.
"""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from tune_tae.core.errors import UserError, format_names
from tune_tae.core.subject_headings import is_subject_header

_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_DIGIT = re.compile(r"\d")
_TOKEN_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


def normalize_header(name: str) -> str:
    """Remove case, spaces and punctuation.

    >>> normalize_header("Entrez_Gene Id")
    'entrezgeneid'
    """
    return _NOT_ALPHANUMERIC.sub("", name).casefold()


def split_header(name: str) -> list[str]:
    """Return the lowercase words of a heading.

    >>> split_header("rfsTime.days")
    ['rfs', 'time', 'days']
    """
    return [token.casefold() for token in _TOKEN_BOUNDARY.split(name) if token]


def has_digit(name: str) -> bool:
    """Return whether `name` contains a digit."""
    return _DIGIT.search(name) is not None


def create_token_set(words: str, *suffixes: str) -> frozenset[str]:
    """Return the space-separated `words`, each alone and with every suffix."""
    return frozenset(word + suffix for word in words.split() for suffix in ("", *suffixes))


SAMPLE_ID_WORDS = create_token_set(
    "sample specimen barcode cell cellline run geoaccession", "s", "id", "name", "barcode"
)
FEATURE_ID_WORDS = create_token_set(
    "gene symbol genesymbol hugosymbol hgncsymbol feature probe probeset cpg transcript ensembl "
    "ensemblgene entrez entrezgene idref ilmn mirna protein compositeelementref hybridizationref",
    *("s", "id", "name"),
)
SUMMARY_WORDS = create_token_set("total grandtotal sum mean average median")
FEATURE_ANNOTATION_WORDS = FEATURE_ID_WORDS | create_token_set(
    "description length genelength effectivelength width chr chrom chromosome seqnames start end "
    "stop strand position pos mapinfo genomiccoordinate biotype genebiotype genetype gccontent "
    "basemean logfc log2fc log2foldchange pvalue padj fdr gweight"
)
_ID_WORDS = SAMPLE_ID_WORDS | FEATURE_ID_WORDS | create_token_set("id name index rownames unnamed0")
_SAMPLE_ANNOTATION_WORDS = SAMPLE_ID_WORDS | create_token_set(
    "age ageatdiagnosis ageyears sex gender batch plate lane site center centre label class group "
    "condition treatment tissue type subtype stage grade status vitalstatus outcome response "
    "diagnosis disease cohort study dataset replicate time timepoint dose bmi weight height "
    "purity tumorpurity rin survival survivaltime os ostime osmonths osstatus event split fold "
    "target librarysize libsize eweight",
    "id",
)
_LABEL_WORDS = _ID_WORDS | _SAMPLE_ANNOTATION_WORDS
_SUBJECT_LIKE_GENE_SYMBOLS = {"pigs", "mice"}
_FEATURE_ANNOTATION = re.compile(r"(?i)\D*[._ ](id|length|symbol|name|mean|pval|pvalue)")
_SAMPLE_ANNOTATION = re.compile(
    r"(?i)(\D*[._ ])?(age|days|months|years|batch|status|stage|grade|survival|purity)([._ ]\D*)?"
)


def _is_subject_id_header(name: str) -> bool:
    # With a digit, as in Patient3, the name is an id and not the heading of ids.
    return (
        not has_digit(name)
        and is_subject_header(name)
        and name.casefold() not in _SUBJECT_LIKE_GENE_SYMBOLS
    )


def is_sample_id_header(name: str) -> bool:
    """Return whether `name` heads a column of sample or subject ids."""
    return normalize_header(name) in SAMPLE_ID_WORDS or _is_subject_id_header(name)


def is_feature_id_header(name: str) -> bool:
    """Return whether `name` heads a column of feature names."""
    return normalize_header(name) in FEATURE_ID_WORDS


def is_id_header(name: str) -> bool:
    """Return whether `name` heads a column of ids of any kind."""
    return normalize_header(name) in _ID_WORDS or _is_subject_id_header(name)


def is_common_sample_annotation(name: str) -> bool:
    """Return whether `name` is a usual sample sheet heading, such as ``age`` or ``patient``."""
    return normalize_header(name) in _SAMPLE_ANNOTATION_WORDS or _is_subject_id_header(name)


def is_label_header(name: str) -> bool:
    """Return whether `name` is an id heading or a usual sample sheet heading."""
    if has_digit(name):  # A shortcut for most feature names; pandas writes 'Unnamed: 0'.
        return name.casefold() in ("unnamed: 0", "unnamed..0")
    return normalize_header(name) in _LABEL_WORDS or _is_subject_id_header(name)


def is_feature_annotation(name: str) -> bool:
    """Return whether `name` heads a property of features, such as gene length."""
    word = normalize_header(name)
    is_listed = word in FEATURE_ANNOTATION_WORDS or word in SUMMARY_WORDS
    return is_listed or bool(_FEATURE_ANNOTATION.fullmatch(name))


def is_sample_annotation(name: str) -> bool:
    """Return whether `name` heads a property of samples, such as ``days_to_death``."""
    return is_label_header(name) or bool(not has_digit(name) and _SAMPLE_ANNOTATION.fullmatch(name))


def find_matching_columns(name: str, headings: Iterable[str]) -> list[str]:
    """Return ``[name]`` if it is a heading, else those that differ only in case or punctuation."""
    headings, key = list(headings), normalize_header(name)
    if name in headings:
        return [name]
    return [heading for heading in headings if normalize_header(str(heading)) == key]


def find_column(sheet: pd.DataFrame, name: str) -> str:
    """Return the heading of the sample sheet column that `name` refers to.

    Parameters
    ----------
    sheet : DataFrame
    name : str
        The heading, in any case and punctuation.

    Returns
    -------
    str

    Raises
    ------
    UserError
        If no column or several columns match.
    """
    matches = find_matching_columns(name, sheet.columns)
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise UserError(
            f"Column name {name!r} matches the columns {format_names(matches)}; pass the exact "
            "column name."
        )
    if sheet.columns.empty:
        raise UserError(
            f"There is no column {name!r}; pass a sample sheet that contains it with --samples."
        )
    raise UserError(
        f"There is no column {name!r}; expected one of {format_names(sheet.columns, 40)}."
    )


def resolve_column_option(option: str, value: str, headings: Sequence[str]) -> int:
    """Return the index of the column that `value` selects by heading or by one-based number."""
    if matches := find_matching_columns(value, headings):
        return headings.index(matches[0])
    if value.isdecimal() and 1 <= int(value) <= len(headings):
        return int(value) - 1
    raise UserError(
        f"{option} {value!r} is not a column; expected a column number from 1 to {len(headings):,} "
        f"or one of {format_names(headings, 20)}."
    )
