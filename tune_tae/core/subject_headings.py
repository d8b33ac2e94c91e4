"""Column headings that identify a subject, shared by the readers and the sample grouping."""

import re

_ORGANISMS = "animal|mouse|mice|rat|pig|monkey|macaque|dog"
_SUBJECT_HEADING = re.compile(
    r"(characteristics(ch)?|factorvalue|comment|bcr|tcga|study|unique|id)*"
    r"((patient|subject|subj|donor|participant|individual|person|volunteer"
    rf"|(?P<ambiguous>case|{_ORGANISMS}))s?(submitter)?"
    r"(?P<suffix>ids?|identifier|uuid|barcode|code|key|name|no|nr|num|number)?"
    r"|(pt|pat|usubj)id)(ch)?"
)


def is_subject_header(heading: str) -> bool:
    """Return whether `heading` names a subject, ignoring letter case, digits and punctuation.

    Examples
    --------
    >>> [is_subject_header(name) for name in ("patient id:ch1", "Mouse_ID", "patient_age")]
    [True, True, False]
    """
    return _match_subject_header(heading) is not None


def is_ambiguous_subject_header(heading: str) -> bool:
    """Return whether `heading` names a subject as often as a diagnosis, genotype or species.

    Examples
    --------
    >>> [is_ambiguous_subject_header(name) for name in ("case", "case_id", "donor")]
    [True, False, False]
    """
    match = _match_subject_header(heading)
    return bool(match and match["ambiguous"] and not match["suffix"])


def _match_subject_header(heading: str) -> re.Match[str] | None:
    return _SUBJECT_HEADING.fullmatch(re.sub(r"[^a-z]", "", heading.lower()))
