"""The dataset that a run's options name, in an order that is independent of the file's layout."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tune_tae.core.dataset import Dataset
from tune_tae.core.errors import UserError, format_names
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.core.options import IN_MEMORY, SearchOptions
from tune_tae.io import match_feature_names, read_dataset, read_name_list, take_submatrix
from tune_tae.io.datasets.simulated import simulate_dataset

InMemoryInputs = Mapping[str, Any]
"""The DataFrames or AnnData objects that stand for the options `data` and `samples`."""


def load_dataset(options: SearchOptions, inputs: InMemoryInputs) -> Dataset:
    """Read or simulate the dataset, drop ``--exclude-genes``, and sort both axes by name."""
    if options.data is None:
        dataset, source = simulate_dataset(), "a simulated cohort (give --data for your own)"
    else:
        source = Path(options.data).name
        columns, optional_columns = _get_requested_columns(options)
        dataset = read_dataset(
            _get_input_source(options.data, "data", inputs),
            _get_input_source(options.samples, "samples", inputs) if options.samples else None,
            hints=LayoutHints(**options.model_dump(include=set(LayoutHints.model_fields))),
            columns=columns,
            optional_columns=optional_columns,
            cancer_type=options.cancer_type,
        )
    sample_ids, feature_names = dataset.sample_ids, dataset.feature_names
    size = f"{len(sample_ids):,} samples × {len(feature_names):,} features"
    notes = [f"Read {size} from {source}.", *dataset.notes]
    row_index, column_index = sample_ids.argsort(), feature_names.argsort()
    if path := options.exclude_genes:
        is_excluded = _get_exclusion_mask(feature_names, path)
        column_index = column_index[~is_excluded[column_index]]
        notes.append(f"Excluded {is_excluded.sum():,} features in {Path(path).name}.")
    values = take_submatrix(dataset.X, row_index, column_index)
    values += 0  # Turns −0 into 0, so that equal values have equal checksums.
    return replace(
        dataset,
        X=values,
        feature_names=feature_names[column_index],
        obs=dataset.obs.iloc[row_index].copy(),
        notes=notes,
    )


def _get_input_source(path: str, option: str, inputs: InMemoryInputs) -> Any:
    if path == IN_MEMORY and option not in inputs:
        raise UserError(
            f"this run was started with an in-memory object as its {option}, which is not stored; "
            f"pass the same {option} again"
        )
    return inputs.get(option, path)


def _get_requested_columns(options: SearchOptions) -> tuple[list[str], list[str]]:
    """Return the sheet columns that must exist, and those that an ambiguous argument may name."""
    required, optional = [options.batch], []
    if options.group and options.group.lower() != "none":
        required.append(options.group)
    if options.split and not Path(options.split).is_file():
        required.append(options.split.partition("=")[0])
    for argument in filter(None, [options.label, *options.target]):
        if ":" in argument:  # COLUMN:KIND, or a heading with a colon.
            optional += [argument, argument.rpartition(":")[0]]
        else:
            required.append(argument)
    for argument in options.survival:
        parts = argument.split(",")
        for index in range(1, len(parts)):
            pair = [",".join(parts[:index]).strip(), ",".join(parts[index:]).strip()]
            if len(parts) == 2:
                required += pair
            else:
                optional += pair
    return [name for name in required if name], optional


def _get_exclusion_mask(feature_names: pd.Index, path: str) -> np.ndarray:
    names = read_name_list(path)
    is_excluded = match_feature_names(list(feature_names), list(dict.fromkeys(names))) >= 0
    if is_excluded.all() or not is_excluded.any():
        raise UserError(
            f"--exclude-genes {path} matches {'all' if is_excluded.any() else 'none'} of the "
            f"matrix's features: got names such as {format_names(names, 2)}, expected a proper "
            f"subset of the feature names, such as {format_names(feature_names, 2)}; correct the "
            "file"
        )
    return is_excluded
