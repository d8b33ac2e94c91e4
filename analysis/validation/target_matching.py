"""Matching a model's targets and class names to the sample sheet of another cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError, format_names
from tune_tae.evaluation.targets import ClassificationTarget, Target
from tune_tae.io import find_column, match_labels


def parse_column_options(
    targets: Sequence[Target], assignments: Sequence[str]
) -> dict[str, list[str]]:
    """Parse ``TARGET=COLUMN`` or ``TARGET=TIME,EVENT`` into sheet columns by target name."""
    columns = {}
    for assignment in assignments:
        target, value = _split_target_prefix(targets, assignment, "=")
        if target is None:
            raise UserError(
                f"--column must be TARGET=COLUMN with a target of the model "
                f"({format_names(target.name for target in targets)}), got {assignment!r}"
            )
        names = [value] if len(target.columns) == 1 else value.split(",")
        if len(names) != len(target.columns) or not all(names):
            raise UserError(
                f"--column for {target.name!r} must specify {len(target.columns)} column(s), as in "
                f"{target.name}={','.join(target.columns)}, got {assignment!r}"
            )
        columns[target.name] = [name.strip() for name in names]
    return columns


def parse_class_map(
    targets: Sequence[Target], assignments: Sequence[str]
) -> dict[str, dict[str, str | None]]:
    """Parse ``TARGET:VALUE=CLASS`` into a mapping by target name; an empty CLASS gives None."""
    class_targets = [target for target in targets if isinstance(target, ClassificationTarget)]
    mappings: dict[str, dict[str, str | None]] = {target.name: {} for target in class_targets}
    for assignment in assignments:
        target, pair = _split_target_prefix(class_targets, assignment, ":")
        if not isinstance(target, ClassificationTarget) or "=" not in pair:
            raise UserError(
                f"--class-map must be TARGET:VALUE=CLASS with a class target of the model "
                f"({format_names(mappings)}), got {assignment!r}"
            )
        # A value or a class, such as ">=50", may contain the separator.
        splits = [(pair[:i], pair[i + 1 :]) for i, char in enumerate(pair) if i and char == "="]
        for value, name in splits:
            (index,) = match_labels([name], target.classes)
            if index >= 0 or not name:
                mappings[target.name][value] = target.classes[index] if name else None
                break
        else:
            raise UserError(
                f"--class-map {assignment!r} must end in a class of {target.name!r} "
                f"({format_names(target.classes, 20)}), or in = to exclude the value"
            )
    return mappings


def encode_target_values(
    targets: Sequence[Target],
    obs: pd.DataFrame,
    columns: Mapping[str, list[str]],
    class_maps: Mapping[str, Mapping[str, str | None]],
    notes: list[str],
) -> dict[str, np.ndarray]:
    """Encode each target that the sample sheet has.

    Parameters
    ----------
    targets : sequence of Target
    obs : DataFrame
        Sample sheet of the new cohort.
    columns, class_maps : mapping
        Outputs of `parse_column_options` and `parse_class_map`.
    notes : list of str
        Receives the class names that matched inexactly.

    Returns
    -------
    dict of ndarray of shape (n_samples, n_columns)
        By target name; a target whose columns the sheet lacks is left out.
    """
    target_values = {}
    for target in targets:
        try:
            names = [find_column(obs, name) for name in columns.get(target.name, target.columns)]
        except UserError:
            if target.name in columns:
                raise
            continue
        table = obs[names]
        if isinstance(target, ClassificationTarget):
            mapping = class_maps[target.name]
            table = _rename_classes(target, obs[names[0]], mapping, notes).to_frame()
        target_values[target.name] = replace(target, columns=names).encode_values(table)
    return target_values


def _split_target_prefix(
    targets: Sequence[Target], text: str, separator: str
) -> tuple[Target | None, str]:
    for target in sorted(targets, key=lambda target: not text.startswith(target.name + separator)):
        prefix = target.name + separator
        if text[: len(prefix)].casefold() == prefix.casefold():
            return target, text[len(prefix) :]
    return None, text


def _rename_classes(
    target: ClassificationTarget,
    cells: pd.Series,
    class_map: Mapping[str, str | None],
    notes: list[str],
) -> pd.Series:
    values, keys = sorted(cells.dropna().unique()), list(class_map)
    names: dict[str, str | None] = {}
    for value, key_index, class_index in zip(
        values, match_labels(values, keys), match_labels(values, target.classes), strict=True
    ):
        if key_index >= 0 and (keys[key_index] == value or keys[key_index] not in values):
            names[value] = class_map[keys[key_index]]
        elif class_index >= 0:
            names[value] = target.classes[class_index]
    if unknown := [value for value in values if value not in names]:
        raise UserError(
            f"the column {cells.name!r} has the classes {format_names(values, 20)}, but the model "
            f"predicts {format_names(target.classes, 20)}; map each of {format_names(unknown)} "
            f"with --class-map '{target.name}:{unknown[0]}=CLASS', or exclude it with --class-map "
            f"'{target.name}:{unknown[0]}='"
        )
    renamed = [
        f"{value!r} as {'missing' if name is None else repr(name)}"
        for value, name in names.items()
        if value != name
    ]
    if renamed:
        notes.append(f"For {target.name}, read {', '.join(renamed)}.")
    return cells.map(names)
