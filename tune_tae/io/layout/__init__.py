"""Inference of a table's layout, and extraction of a `Dataset` according to a layout."""

from tune_tae.io.layout.application import apply_layout
from tune_tae.io.layout.description import Evidence, Layout, Pivot
from tune_tae.io.layout.inference import infer_layout

__all__ = ["Evidence", "Layout", "Pivot", "apply_layout", "infer_layout"]
