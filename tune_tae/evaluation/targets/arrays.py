"""Targets from the `y` of a scikit-learn estimator."""

from typing import Any

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError
from tune_tae.evaluation.targets.base import Target
from tune_tae.evaluation.targets.creation import create_targets


def create_array_targets(
    y: Any, groups: np.ndarray, notes: list[str]
) -> tuple[pd.DataFrame, list[Target]]:
    """Convert `y` to a sample sheet and its targets.

    Parameters
    ----------
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Each column holds classes or numbers, told apart as by ``--target``; a categorical column
        holds classes. A structured array of a boolean event and a time is a survival target.
    groups : ndarray of shape (n_samples,)
        Subject of each sample.
    notes : list of str
        Receives a description of each target.

    Raises
    ------
    UserError
        If `y` is None, has another length than `groups`, or a column is no valid target.
    """
    if y is None:
        raise UserError("a supervised estimator requires y to be passed, but the target y is None")
    is_survival = isinstance(y, np.ndarray) and y.dtype.names is not None
    table = pd.DataFrame(y if isinstance(y, pd.Series | pd.DataFrame | list) else np.asarray(y))
    if len(table) != len(groups):
        raise UserError(f"y must have one row per sample of X ({len(groups)}), got {len(table)}")
    names = [name if isinstance(name, str) else f"y{name}" for name in table.columns]
    table = table.set_axis(names, axis=1).reset_index(drop=True)
    obs = table.astype(str).astype(object).where(table.notna(), None)
    if not is_survival:
        categorical = table.select_dtypes("category").columns
        arguments = [f"{name}:class" if name in categorical else name for name in names]
        return obs, create_targets(obs, targets=arguments, groups=groups, notes=notes)
    events = table.select_dtypes(bool).columns
    if len(names) != 2 or len(events) != 1:
        raise UserError(
            f"a structured y must have a boolean event field and a time field, got dtype {y.dtype}"
        )
    columns = f"{table.columns.drop(events)[0]},{events[0]}"
    return obs, create_targets(obs, survival=[columns], groups=groups, notes=notes)
