"""Cleaning of feature names, and matching them to known names."""

import datetime
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tune_tae.core.errors import format_names
from tune_tae.io.messages import format_count
from tune_tae.io.missing_values import COMMON_MISSING_MARKS

_ENSEMBL_VERSION = r"(?i)^(ENS[A-Z]*\d{6,})\.\d+(_PAR_Y)?$"
_GENES_BY_DATE = (
    {(3, day): f"MARCH{day}" for day in range(1, 12)}
    | {(9, day): f"SEPT{day}" for day in range(1, 15)}
    | {(9, 15): "SEP15", (12, 1): "DEC1"}
)
_MONTHS = {"mar": 3, "mrz": 3, "mär": 3, "sep": 9, "sept": 9, "dec": 12, "dez": 12}
_MONTH = f"(?P<month>{'|'.join(_MONTHS)})"
_DATE_FORMATS = [
    re.compile(rf"(?i)X?(?P<day>\d\d?)(?:[-. ]|\. ){_MONTH}(-\d+)?"),
    re.compile(rf"(?i)(?!sept){_MONTH}[-. ](?P<day>\d\d?)"),
    re.compile(r"\d{4}-(?P<month>\d\d)-(?P<day>\d\d)([ T]00:00:00)?"),
]
_EXCEL_EPOCH = datetime.date(1899, 12, 30)
_KEY_SUBSTITUTIONS = [
    # R's make.names.
    (r"[^\pL\pN]", "."),
    (r"^x([\d.])", r"\1"),
    # The current symbols of the genes that Excel converts to dates.
    (r"^(?:(sept)in|(march)f)(\d+)$", r"\1\2\3"),
]
# Each pattern captures the ids within a compound name.
_COMPOUND_NAMES = [
    r"^((?:cg|ch\.|rs|nv)\S+)_[TB][CO]\d{2,3}()$",  # Illumina EPIC v2: cg00000029_TC21
    r"^([NX][MR]_\d+)\.\d+()$",  # RefSeq version: NM_000546.6
    r"^([^|]+)\|([^|]+)$",  # TP53|7157
    r"^(\S+) \((\S+)\)$",  # TP53 (7157)
    r"^(ENS[A-Z]*\d{6,}(?:\.\d+)?)[_:]([^_]+)$",  # ENSG00000141510_TP53
]


def clean_feature_names(names: Sequence[str], notes: list[str]) -> list[str]:
    """Remove Ensembl versions and restore the gene symbols that Excel converted to dates.

    Parameters
    ----------
    names : sequence of str
    notes : list of str
        Receives a sentence for each kind of change.

    Returns
    -------
    list of str
        One name for each input name; an empty string for a missing or ambiguous one.
    """
    cleaned = _remove_ensembl_versions(pa.array(names, pa.string())).to_pylist()
    if versioned_count := sum(old != new for old, new in zip(names, cleaned, strict=True)):
        notes.append(f"Removed the version from {format_count(versioned_count, 'Ensembl id')}.")
    # Among Entrez ids, 43891 is an id and not an Excel date serial.
    allow_serials = 2 * sum(name.isdecimal() for name in names) < len(names)
    genes = {
        i: g for i, name in enumerate(names) if (g := restore_gene_symbol(name, allow_serials))
    }
    gene_counts, restored, ambiguous = Counter(genes.values()), set(), set()
    for i, gene in genes.items():
        # MARC1 and MARC2 convert to the same dates as MARCH1 and MARCH2.
        if gene in ("MARCH1", "MARCH2") and (gene_counts[gene] > 1 or gene in names):
            cleaned[i] = ""
            ambiguous.add(names[i])
        else:
            cleaned[i] = gene
            restored.add(gene)
    if restored:
        notes.append(
            f"Restored {format_count(len(restored), 'gene name')} from Excel dates: "
            f"{format_names(sorted(restored))}."
        )
    if ambiguous:
        notes.append(
            f"Treated the dates {format_names(sorted(ambiguous))} as missing names, as they may "
            "be MARC or MARCH genes."
        )
    return ["" if name in COMMON_MISSING_MARKS else name for name in cleaned]


def restore_gene_symbol(name: str, allow_serials: bool = False) -> str | None:
    """Return the gene symbol that Excel converts to the date `name`, or None.

    >>> restore_gene_symbol("2-Sep"), restore_gene_symbol("43895", allow_serials=True)
    ('SEPT2', 'MARCH5')
    """
    if allow_serials and len(name) == 5 and name.isdecimal() and 36_000 < int(name) < 55_000:
        date = _EXCEL_EPOCH + datetime.timedelta(int(name))
        return _GENES_BY_DATE.get((date.month, date.day))
    if "-" in name or "." in name or " " in name:
        for date_format in _DATE_FORMATS:
            if match := date_format.fullmatch(name):
                month = _MONTHS.get(match["month"].casefold()) or int(match["month"])
                return _GENES_BY_DATE.get((month, int(match["day"])))
    return None


def match_feature_names(names: Sequence[str], known_names: Sequence[str]) -> np.ndarray:
    """Find each feature name among the known names.

    A name that has no exact match may differ in case, Ensembl version or R's spelling. One of the
    two names may also be a compound, such as ``cg00000029_TC21`` or ``TP53|7157``. An inexact
    match must leave one candidate.

    Parameters
    ----------
    names, known_names : sequence of str

    Returns
    -------
    ndarray of shape (len(names),)
        The index of each name in `known_names`, or -1.

    Examples
    --------
    >>> match_feature_names(["hla.a", "TP53|7157", "MYC"], ["TP53", "HLA-A"]).tolist()
    [1, 0, -1]
    """
    queries, known = pa.array(list(names), pa.string()), pa.array(list(known_names), pa.string())
    index = pc.index_in(queries, known).fill_null(-1).to_numpy().astype(np.intp)
    pending = np.flatnonzero(index < 0)
    if not len(pending) or not len(known):
        return index
    queries = queries.take(pending)
    query_keys, known_keys = _compute_match_keys(queries), _compute_match_keys(known)
    key_pairs = [
        (query_keys, known_keys),
        *((part, known_keys) for part in _compute_compound_id_keys(queries)),
        *((query_keys, part) for part in _compute_compound_id_keys(known)),
    ]
    for keys, candidates in key_pairs:
        is_unique = ~pd.Index(candidates.to_numpy(zero_copy_only=False)).duplicated(False)
        unique = np.flatnonzero(is_unique)
        found = pc.index_in(keys, candidates.take(unique), skip_nulls=True).fill_null(-1)
        matches = np.append(unique, -1)[found.to_numpy()]
        index[pending] = np.where(index[pending] < 0, matches, index[pending])
    return index


def _remove_ensembl_versions(names: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(names, _ENSEMBL_VERSION, r"\1\2")


def _compute_match_keys(names: pa.Array) -> pa.Array:
    keys = pc.utf8_lower(_remove_ensembl_versions(pc.utf8_trim_whitespace(names)))
    for pattern, replacement in _KEY_SUBSTITUTIONS:
        keys = pc.replace_substring_regex(keys, pattern, replacement)
    return keys


def _compute_compound_id_keys(names: pa.Array) -> list[pa.Array]:
    """Return the keys of the first and second ids of compound names; null for other names."""
    if not pc.any(pc.match_substring_regex(names, "|".join(_COMPOUND_NAMES))).as_py():
        return []
    part_keys = []
    for group in (r"\1", r"\2"):
        parts = pa.nulls(len(names), pa.string())
        for pattern in _COMPOUND_NAMES:
            is_compound = pc.match_substring_regex(names, pattern)
            parts = pc.if_else(
                is_compound, pc.replace_substring_regex(names, pattern, group), parts
            )
        part_keys.append(_compute_match_keys(pc.if_else(pc.equal(parts, ""), None, parts)))
    return part_keys
