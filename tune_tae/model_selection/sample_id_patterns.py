"""Subject ids that are part of the sample ids."""

import re
from collections.abc import Iterator

import pandas as pd

from tune_tae.io import derive_barcode_columns

_CONSORTIUM_PATTERNS = {
    "GTEx donor": re.compile(r"GTEX-[A-Z0-9]{3,5}(?=-|$)"),
    "TARGET patient": re.compile(r"TARGET-\d\d-[A-Z0-9]{6}(?=-|$)"),
}
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_MAX_TOKENS = 10


def extract_consortium_subjects(sample_ids: pd.Index) -> list[pd.Series]:
    """Return a key for each of the TCGA, GTEx and TARGET id formats that occurs in `sample_ids`.

    Each key has the subject id of the samples in that format, and None for the others.
    """
    subject_ids = {"patient": derive_barcode_columns(list(sample_ids)).get("patient", [])}
    normalized_ids = [re.sub(r"[._ ]", "-", sample_id.upper()) for sample_id in sample_ids]
    for name, pattern in _CONSORTIUM_PATTERNS.items():
        matches = map(pattern.match, normalized_ids)
        subject_ids[name] = [match[0] if match else "" for match in matches]
    return [
        pd.Series([value or None for value in values], sample_ids, name=name, dtype=object)
        for name, values in subject_ids.items()
        if any(values)
    ]


def iterate_id_substrings(sample_ids: pd.Index) -> Iterator[pd.Series]:
    """Yield candidate subject keys: the prefixes, suffixes and single tokens of `sample_ids`.

    A token is a run of letters or of digits.

    Examples
    --------
    >>> [key.iloc[0] for key in iterate_id_substrings(pd.Index(["P07_T"]))]
    ['P', 'T', 'P07', '07_T', '07']
    """
    spans = [[match.span() for match in _TOKEN.finditer(sample_id)] for sample_id in sample_ids]
    token_count = min(max(map(len, spans)), _MAX_TOKENS)

    def extract_tokens(name: str, token_slice: slice) -> pd.Series:
        selections = (sample_spans[token_slice] for sample_spans in spans)
        values = [
            sample_id[selection[0][0] : selection[-1][1]] if selection else None
            for sample_id, selection in zip(sample_ids, selections, strict=True)
        ]
        return pd.Series(values, sample_ids, name=name, dtype=object)

    for count in range(1, token_count):
        yield extract_tokens("sample id prefix", slice(count))
        yield extract_tokens("sample id suffix", slice(-count, None))
    for index in range(1, token_count - 1):
        yield extract_tokens("sample id field", slice(index, index + 1))
