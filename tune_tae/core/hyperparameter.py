"""The declaration of one hyperparameter: its default, and with that its type, and its bounds."""

import functools
import math
import reprlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from tune_tae.core.errors import UserError

_TYPE_NAMES = {bool: "true or false", int: "an integer", float: "a number", str: "text"}


@dataclass(frozen=True)
class Hyperparameter:
    """A value that a search space can set or vary.

    Parameters
    ----------
    default : bool, int, float or str
        The default, whose type is the hyperparameter's. Only a float takes a range.
    minimum, maximum : float, optional
        Inclusive bounds of a number.
    is_positive : bool
        Whether a number must be greater than 0.
    choices : collection of str, optional
        The allowed values of a text, in lower case.
    normalize : callable, optional
        Returns the canonical form of a converted value, or raises a `UserError`.
    """

    default: bool | int | float | str
    minimum: float | None = None
    maximum: float | None = None
    is_positive: bool = False
    choices: Collection[str] | None = None
    normalize: Callable[[Any], Any] | None = None

    def parse_value(self, name: str, value: Any) -> Any:
        """Convert `value` to the hyperparameter's type, or raise a `UserError` about `name`.

        >>> Hyperparameter(16, minimum=1).parse_value("latent_dim", " 8")
        8
        """
        value_type: type = type(self.default)
        try:
            parsed = _get_type_converter(value_type)(
                value.strip().lower() if isinstance(value, str) else value
            )
        except ValueError:
            parsed = None
        is_misplaced_boolean = isinstance(value, bool) and value_type is not bool
        if parsed is None or is_misplaced_boolean or not self._is_in_domain(parsed):
            raise UserError(f"{name} must be {self._describe_domain()}, got {reprlib.repr(value)}")
        return self.normalize(parsed) if self.normalize else parsed

    def _is_in_domain(self, value: Any) -> bool:
        if isinstance(value, str):
            return self.choices is None or value in self.choices
        return (
            abs(value) < math.inf
            and (self.minimum is None or value >= self.minimum)
            and (self.maximum is None or value <= self.maximum)
            and (value > 0 or not self.is_positive)
        )

    def _describe_domain(self) -> str:
        if self.choices is not None:
            return f"one of {', '.join(self.choices)}"
        bounds = {">": 0 if self.is_positive else None, ">=": self.minimum, "<=": self.maximum}
        conditions = [f"{sign} {bound:,}" for sign, bound in bounds.items() if bound is not None]
        return f"{_TYPE_NAMES[type(self.default)]} {' and '.join(conditions)}".strip()


@functools.cache
def _get_type_converter(value_type: type) -> Callable[[Any], Any]:
    from pydantic import ConfigDict, TypeAdapter  # Deferred: `import tune_tae` loads this module.

    return TypeAdapter(value_type, config=ConfigDict(coerce_numbers_to_str=True)).validate_python
