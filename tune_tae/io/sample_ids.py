"""Matching of sample ids between a matrix and a sheet, despite edits by R, Excel and aligners."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from tune_tae.io.barcodes import PATIENT_BARCODE_LENGTH, parse_barcode

_FILE_SUFFIX = re.compile(
    r"(?i)([._]?(aligned|sorted|sortedbycoord|out|dedup|markdup))*\.(bam|sam|cram|cel)(\.gz)?$"
)
_PUNCTUATION, _R_PREFIX = re.compile(r"[\W_]"), re.compile(r"^x(?=[\d.])")
_GEO_ACCESSION = re.compile(r"gsm\d+(?=\.)")
_MAX_PROBE_COUNT = 2000


def subsample_names(names: Sequence[str]) -> Sequence[str]:
    """Return at most 2,000 evenly spaced names."""
    return names[:: len(names) // _MAX_PROBE_COUNT + 1]


def normalize_r_name(name: str) -> str:
    """Return a key that R's ``make.names`` and a change of case leave unchanged.

    >>> normalize_r_name("X1.a"), normalize_r_name("1-A")
    ('1.a', '1.a')
    """
    return _R_PREFIX.sub("", _PUNCTUATION.sub(".", name.casefold()))


def _normalize_sample_id(name: str) -> str:
    """Also remove spaces, leading zeros, and the directory and suffix of a file name."""
    if _FILE_SUFFIX.search(name):
        name = _FILE_SUFFIX.sub("", re.split(r"[/\\]", name)[-1])
    name = normalize_r_name("".join(name.split()))
    return name.lstrip("0") or "0" if name.isdecimal() else name


def _extract_accession(name: str) -> str:
    """Reduce the name of a GEO supplementary file, GSM1_liver.CEL, to its accession."""
    key = _normalize_sample_id(name)
    match = _GEO_ACCESSION.match(key)
    return match[0] if match else key


class SampleIdSet:
    """A set of sample ids with inexact lookup, in which TCGA barcodes match by patient."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = set(ids) - {""}

    @cached_property
    def _lookup_keys(self) -> set[str]:
        return {key for name in self.ids for key in _compute_lookup_keys(name)}

    def compute_match_fraction(self, names: Sequence[str]) -> float:
        """Estimate the fraction of `names` that are in the set."""
        probes = subsample_names(names) if self.ids else []
        # The lower weight of an inexact match breaks a tie between rows and columns.
        weights = (
            1
            if name in self.ids
            else 0.95 * (not self._lookup_keys.isdisjoint(_compute_lookup_keys(name)))
            for name in probes
        )
        return sum(weights) / max(len(probes), 1)


def _compute_lookup_keys(name: str) -> set[str]:
    if barcode := parse_barcode(name):
        return {barcode[:PATIENT_BARCODE_LENGTH]}
    return {normalize_r_name(name), _extract_accession(name)}


@dataclass
class IdMatch:
    """The result of `match_sample_ids`.

    Attributes
    ----------
    rows : list of list of int
        For each sample, the indices of the ids that match it best.
    score : float
        The number of matched samples, with a weight below 1 for each inexact match.
    """

    rows: list[list[int]]
    score: float = 0.0


_KEY_FUNCTIONS: list[tuple[Callable[[str], str], float]] = [
    (str, 1),
    (normalize_r_name, 0.9),
    (_normalize_sample_id, 0.8),
    (_extract_accession, 0.75),
]
_SAMPLE_BARCODE_WEIGHT, _PATIENT_BARCODE_WEIGHT, _STEM_WEIGHT = 0.7, 0.3, 0.6


def match_sample_ids(sample_ids: Sequence[str], sheet_ids: Sequence[str]) -> IdMatch:
    """Match samples to sheet rows by ever less exact keys, each of which must be unambiguous.

    Parameters
    ----------
    sample_ids : sequence of str
        The ids in the matrix.
    sheet_ids : sequence of str
        One column of the sample sheet; an id may be repeated.

    Returns
    -------
    IdMatch
    """
    match = _match_ids_by_keys(sample_ids, sheet_ids)
    _match_barcodes(sample_ids, sheet_ids, match)
    if not match.score and (stems := _remove_common_affixes(sample_ids)):
        match = _match_ids_by_keys(stems, sheet_ids)
        match.score *= _STEM_WEIGHT
    return match


def _match_ids_by_keys(sample_ids: Sequence[str], sheet_ids: Sequence[str]) -> IdMatch:
    match = IdMatch([[] for _ in sample_ids])
    free_rows = defaultdict(list)
    for row, name in enumerate(sheet_ids):
        if name:
            free_rows[name].append(row)
    for compute_key, weight in _KEY_FUNCTIONS:
        pending = {i: compute_key(name) for i, name in enumerate(sample_ids) if not match.rows[i]}
        if not pending or not free_rows:
            break
        key_counts, names_by_key = Counter(pending.values()), defaultdict(list)
        for name in free_rows:
            names_by_key[compute_key(name)].append(name)
        for i, key in pending.items():
            if key_counts[key] == 1 and key in names_by_key:
                match.rows[i] = [row for name in names_by_key[key] for row in free_rows.pop(name)]
                match.score += weight
    return match


def _match_barcodes(sample_ids: Sequence[str], sheet_ids: Sequence[str], match: IdMatch) -> None:
    """Match two barcodes if one is a prefix of the other; the longest overlap is selected."""
    rows_by_patient = defaultdict(list)
    for row, name in enumerate(sheet_ids):
        if barcode := parse_barcode(name):
            rows_by_patient[barcode[:PATIENT_BARCODE_LENGTH]].append((row, barcode))
    for i, sample_id in enumerate(sample_ids):
        if match.rows[i] or not (barcode := parse_barcode(sample_id)):
            continue
        overlaps = {
            row: min(len(barcode), len(other))
            for row, other in rows_by_patient[barcode[:PATIENT_BARCODE_LENGTH]]
            if barcode.startswith(other) or other.startswith(barcode)
        }
        if overlaps:
            longest = max(overlaps.values())
            match.rows[i] = [row for row, overlap in overlaps.items() if overlap == longest]
            is_sample_level = longest > PATIENT_BARCODE_LENGTH
            match.score += _SAMPLE_BARCODE_WEIGHT if is_sample_level else _PATIENT_BARCODE_WEIGHT


def _remove_common_affixes(names: Sequence[str]) -> list[str]:
    """Remove the words that all names share, as in S01.AVG_Signal; empty if there are none."""
    words = [re.split(r"(?<=[\W_])|(?=[\W_])", name) for name in names]

    def count_common_tokens(sequences: Iterable[Iterable[str]]) -> int:
        positions = zip(*sequences, strict=False)
        return len(list(takewhile(lambda each: len(set(each)) == 1, positions)))

    start, stop = count_common_tokens(words), -count_common_tokens(map(reversed, words)) or None
    stems = ["".join(each[start:stop]) for each in words]
    # Bare numbers would match any column of row numbers.
    is_usable = (start or stop) and not any(not stem or stem.isdecimal() for stem in stems)
    return stems if is_usable else []
