"""Errors that are shown to users, and helpers that format their messages."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_BOUND_OPERATORS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}


class UserError(ValueError):
    """Invalid input. The message is one line that names the cause and the remedy."""


class SearchInterrupted(KeyboardInterrupt):
    """A search was stopped by a signal. The message gives the command that resumes it."""


def format_names(names: Iterable[object], max_count: int = 8) -> str:
    """Quote the first `max_count` names and count the rest.

    >>> format_names("abc", max_count=2)
    "'a', 'b' and 1 more"
    """
    quoted = [repr(str(name)) for name in names]
    remainder = f" and {len(quoted) - max_count:,} more" if len(quoted) > max_count else ""
    return (", ".join(quoted[:max_count]) or "none") + remainder


def escape_control_characters(text: str) -> str:
    r"""Replace the characters that a terminal would interpret, except tabs and newlines.

    >>> print(escape_control_characters("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return _CONTROL_CHARACTER.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def format_validation_error(
    error: "ValidationError",
    kind: str,
    known_names: Iterable[str],
    format_name: Callable[[str], str] = str,
) -> str:
    """Describe the first value that pydantic rejected, in one line.

    Parameters
    ----------
    error : ValidationError
        Error of a model's validation.
    kind : str
        What the model's fields are, such as ``"option"``.
    known_names : iterable of str
        Field names to list if the name is unknown.
    format_name : callable
        Converts a field name to the spelling that the user typed.
    """
    first = error.errors()[0]
    name = str(first["loc"][0])
    if first["type"] == "extra_forbidden":
        return f"unknown {kind} {name!r}; choose from {', '.join(known_names)}"
    expected = first["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)
    for key, bound in first.get("ctx", {}).items():
        if key in _BOUND_OPERATORS:
            expected = f"must be {_BOUND_OPERATORS[key]} {bound:,}"
    return f"{format_name(name)} {expected}, got {first['input']!r}"
