"""Formatting of counts in notes and error messages."""


def format_count(count: int, noun: str) -> str:
    """Return the count followed by the noun, in the plural unless the count is 1.

    >>> format_count(1, "empty sample"), format_count(1200, "gene")
    ('1 empty sample', '1,200 genes')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
