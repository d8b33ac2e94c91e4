"""Readers of matrices, sample sheets, name lists and gene sets, and writers of output tables."""

from tune_tae.io.barcodes import derive_barcode_columns
from tune_tae.io.feature_names import match_feature_names
from tune_tae.io.gene_sets import read_gene_map, read_gene_sets, read_name_list
from tune_tae.io.headings import find_column
from tune_tae.io.labels import match_labels
from tune_tae.io.layout import Layout, apply_layout, infer_layout
from tune_tae.io.memory import take_submatrix
from tune_tae.io.raw_table import RawTable
from tune_tae.io.reader import load_table, read_dataset
from tune_tae.io.sample_sheet import load_raw_sample_sheet, read_sample_sheet

__all__ = [
    "Layout",
    "RawTable",
    "apply_layout",
    "derive_barcode_columns",
    "find_column",
    "infer_layout",
    "load_raw_sample_sheet",
    "load_table",
    "match_feature_names",
    "match_labels",
    "read_dataset",
    "read_gene_map",
    "read_gene_sets",
    "read_name_list",
    "read_sample_sheet",
    "take_submatrix",
]
