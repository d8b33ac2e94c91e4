"""TCGA barcodes, such as TCGA-A1-A0SB-01A-11R-A144-07: site A1, patient A0SB, sample type 01."""

import re
from collections.abc import Sequence

PATIENT_BARCODE_LENGTH = len("TCGA-A1-A0SB")
_BARCODE = re.compile(r"TCGA-\w\w-\w{4}(-\d\d[A-Z]?(-\w+)*)?")
# By the first digit of the sample type. Types from 20 up are controls and cell lines.
_TISSUES = {"0": "tumor", "1": "normal"}


def parse_barcode(name: str) -> str:
    """Return the canonical form of a barcode, or an empty string if `name` is not one.

    >>> parse_barcode("tcga.a1.a0sb.01")
    'TCGA-A1-A0SB-01'
    """
    if name[:4].upper() != "TCGA":
        return ""
    canonical = name.upper().replace(".", "-").replace("_", "-").replace(" ", "-")
    return canonical if _BARCODE.fullmatch(canonical) else ""


def get_tissue_type(barcode: str) -> str:
    """Return ``tumor``, ``normal`` or an empty string for a canonical barcode."""
    return _TISSUES.get(barcode[13:14], "")


def derive_barcode_columns(sample_ids: Sequence[str]) -> dict[str, list[str]]:
    """Derive sample annotations from TCGA barcodes.

    Parameters
    ----------
    sample_ids : sequence of str

    Returns
    -------
    dict of str to list of str
        Those of ``tissue``, ``patient`` and ``site`` that any id encodes, with one cell per id.
        The cell of any other id is an empty string.
    """
    barcodes = [parse_barcode(name) for name in sample_ids]
    columns = {
        "tissue": [get_tissue_type(barcode) for barcode in barcodes],
        "patient": [barcode[:PATIENT_BARCODE_LENGTH] for barcode in barcodes],
        "site": [barcode[5:7] for barcode in barcodes],
    }
    return {name: cells for name, cells in columns.items() if any(cells)}
