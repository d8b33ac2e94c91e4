"""Loading a sample sheet, matching its rows to samples, and normalizing its cells."""

from tune_tae.io.sample_sheet.joining import join_sample_sheet, read_sample_sheet
from tune_tae.io.sample_sheet.normalization import normalize_sample_sheet
from tune_tae.io.sample_sheet.raw_sheet import load_raw_sample_sheet

__all__ = [
    "join_sample_sheet",
    "load_raw_sample_sheet",
    "normalize_sample_sheet",
    "read_sample_sheet",
]
