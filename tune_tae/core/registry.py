"""Named extension points. Stored files hold these names, and never an import path."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from tune_tae.core.errors import UserError, format_names

T = TypeVar("T")


class Registry(Mapping[str, T]):
    """Entries by name, in the order of their registration.

    Parameters
    ----------
    kind : str
        What an entry is, such as ``"loss"``; used in error messages.
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._entries: dict[str, T] = {}

    def register_entry(self, name: str, entry: T) -> T:
        """Add `entry`, or replace the entry of that name, and return it."""
        self._entries[name] = entry
        return entry

    def get_entry(self, name: str) -> T:
        """Return the entry called `name`, or raise a `UserError` that lists the known names."""
        if name not in self._entries:
            raise UserError(
                f"{self._kind} must be one of {format_names(self, 40)}, got {name!r}; if it is a "
                "plug-in, import its module first"
            )
        return self._entries[name]

    def __getitem__(self, name: str) -> T:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
