"""From the options --label, --target and --survival to targets."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError, format_names
from tune_tae.evaluation.targets.base import TARGET_KINDS, Target
from tune_tae.evaluation.targets.classification import ClassificationTarget
from tune_tae.evaluation.targets.columns import get_numeric_mask, get_text_cells
from tune_tae.evaluation.targets.regression import RegressionTarget
from tune_tae.evaluation.targets.survival import SurvivalTarget

_MAX_INTEGER_CLASSES, _MAX_NUMERIC_LABEL_CLASSES = 10, 20
_INTEGER_PATTERN = r"[+-]?\d+(?:[.,]0*)?"

TargetColumns = tuple[type[Target], list[str]]


def resolve_target_columns(
    obs: pd.DataFrame,
    *,
    label: str | None = None,
    targets: Sequence[str] = (),
    survival: Sequence[str] = (),
) -> list[TargetColumns]:
    """Return each target's class and its columns, as `obs` spells them, with the label first.

    It needs no subjects, so it can tell their detection which columns to exclude. The parameters
    are those of `create_targets`.
    """
    resolved = [_resolve_label(obs, label)] if label else []
    resolved += [_resolve_target(obs, argument) for argument in targets]
    resolved += [_resolve_survival(obs, argument) for argument in survival]
    names = pd.Index([columns[-1] for _, columns in resolved])
    if names.has_duplicates:
        raise UserError(
            f"{format_names(names[names.duplicated()].unique())} is specified more than once among "
            "--label, --target and the event columns of --survival; pass each column once"
        )
    return resolved


def create_targets(
    obs: pd.DataFrame,
    *,
    label: str | None = None,
    positive: str | None = None,
    targets: Sequence[str] = (),
    survival: Sequence[str] = (),
    groups: np.ndarray | None = None,
    min_group_count: int = 3,
    notes: list[str] | None = None,
) -> list[Target]:
    """Create and validate the targets of a search.

    Parameters
    ----------
    obs : DataFrame of shape (n_samples, n_columns)
        The sample sheet.
    label : str, optional
        A column of classes.
    positive : str, optional
        The positive class of the first target of classes.
    targets : sequence of str
        Each ``COLUMN`` or ``COLUMN:KIND``.
    survival : sequence of str
        Each ``TIME,EVENT``.
    groups : ndarray of shape (n_samples,), optional
        Subject ids. By default, each sample is a subject.
    min_group_count : int
        A class with fewer subjects is left out of its target.
    notes : list of str, optional
        Receives a description of each target.

    Returns
    -------
    list of Target
        The label, then `targets`, then `survival`.

    Raises
    ------
    UserError
        If a column is absent, ambiguous, or has too few values to evaluate.
    """
    groups = np.arange(len(obs)) if groups is None else np.asarray(groups)
    notes, created = [] if notes is None else notes, list[Target]()
    resolved = resolve_target_columns(obs, label=label, targets=targets, survival=survival)
    for target_type, columns in resolved:
        remarks: list[str] = []
        target = target_type.from_columns(obs[columns], groups, min_group_count, remarks)
        if positive is not None and isinstance(target, ClassificationTarget):
            target, positive = target.select_positive_class(positive), None
        role = "Label" if label and not created else "Target"
        notes += [f"{role}: {target.describe_values(target.encode_values(obs))}.", *remarks]
        created.append(target)
    if positive is not None:
        raise UserError(
            f"--positive {positive!r} requires a target with two classes, got none; add --label or "
            "omit --positive"
        )
    return created


def infer_target_type(column: pd.Series) -> type[Target]:
    """Decide whether a column holds classes or a continuous value.

    Text, two distinct numbers, and up to ten repeated integers are classes.
    Numbers mixed with a few other values are continuous, so that parsing names those values.
    """
    cells = get_text_cells(column)
    distinct = cells.drop_duplicates()
    numbers = distinct[get_numeric_mask(distinct)]
    if len(numbers) <= max(2, len(distinct) / 2):
        return ClassificationTarget
    is_repeated = len(numbers) <= min(_MAX_INTEGER_CLASSES, max(len(cells) / 3, 4))
    is_integer = numbers.str.fullmatch(_INTEGER_PATTERN).all()
    return ClassificationTarget if is_repeated and is_integer else RegressionTarget


def _find_column(obs: pd.DataFrame, name: str) -> str:
    # Deferred, as the readers are slow to import and a saved model does not need them.
    from tune_tae.io import find_column

    return find_column(obs, name.strip())


def _resolve_label(obs: pd.DataFrame, label: str) -> TargetColumns:
    is_forced = label not in obs.columns and label.endswith(":class")
    column = _find_column(obs, label.removesuffix(":class") if is_forced else label)
    value_count = obs[column].nunique()
    has_many_values = value_count > min(_MAX_NUMERIC_LABEL_CLASSES, max(obs[column].count() / 3, 4))
    if not is_forced and has_many_values and infer_target_type(obs[column]) is RegressionTarget:
        raise UserError(
            f"--label {column} is continuous ({value_count:,} unique numeric values), expected "
            f"classes; pass --target {column} for regression"
        )
    return ClassificationTarget, [column]


def _resolve_target(obs: pd.DataFrame, argument: str) -> TargetColumns:
    name, _, kind = argument.rpartition(":")
    kind = kind.strip().lower()
    if argument not in obs.columns and name and (kind in TARGET_KINDS or name in obs.columns):
        return TARGET_KINDS.get_entry(kind), [_find_column(obs, name)]
    column = _find_column(obs, argument)
    return infer_target_type(obs[column]), [column]


def _resolve_survival(obs: pd.DataFrame, argument: str) -> TargetColumns:
    parts = argument.split(",")
    pairs = [(",".join(parts[:i]), ",".join(parts[i:])) for i in range(1, len(parts))]
    if len(pairs) > 1:
        pairs = [pair for pair in pairs if all(name.strip() in obs.columns for name in pair)]
    columns = [_find_column(obs, name) for name in pairs[0]] if len(pairs) == 1 else []
    if len(set(columns)) != 2:
        raise UserError(
            f"--survival must be two different columns as TIME,EVENT, got {argument!r}; for "
            "example, pass --survival OS.time,OS"
        )
    return SurvivalTarget, columns
