"""Typed conversion between dataclasses and their stored form.

Each stored field declares its key as ``Annotated[T, Field(alias="key")]``, so a Python name can
change without changing a file.
"""

from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from tune_tae.core.errors import UserError

T = TypeVar("T")
_CONFIG = ConfigDict(arbitrary_types_allowed=True)


@cache
def _get_type_adapter(stored_type: Any) -> TypeAdapter:
    # The list wrapper passes the configuration on to nested dataclasses.
    return TypeAdapter(list[stored_type], config=_CONFIG)


def serialize_record(value: Any) -> dict[str, Any]:
    """Convert a dataclass to nested dictionaries under its stored keys; arrays stay arrays."""
    return _get_type_adapter(type(value)).dump_python([value], by_alias=True)[0]  # type: ignore[arg-type]


def deserialize_record(stored_type: type[T], content: Any, source: str | Path) -> T:
    """Build a dataclass from the output of `serialize_record`.

    Parameters
    ----------
    stored_type : type
        Dataclass to build.
    content : dict
        Values under their stored keys.
    source : str or Path
        File to name in the error message.

    Raises
    ------
    UserError
        If a key is missing or a value has the wrong type.
    """
    try:
        return _get_type_adapter(stored_type).validate_python([content])[0]  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"][1:]))
        raise UserError(
            f"{source} is corrupt (key {key!r}: {first['msg']}); restore it from a backup"
        ) from None
