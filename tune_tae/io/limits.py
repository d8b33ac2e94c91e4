"""Size limits of the input files."""

from tune_tae.core.errors import UserError

MAX_SAMPLES = 100_000
MAX_FEATURES = 1_000_000
MAX_VALUES = 2_000_000_000
MAX_LONG_TABLE_COLUMNS = 50
MAX_LONG_TABLE_CELLS = 150_000_000
MAX_LINE_CHARACTERS = 64_000_000
MAX_SKIPPED_LINES = 2_000_000
MAX_SKIPPED_CHARACTERS = 500_000_000
MAX_WORKBOOK_BYTES = 2_000_000_000
# These three apply to sample sheets, name lists, gene sets and gene maps.
MAX_METADATA_ROWS = 2_000_000
MAX_METADATA_CELLS = 60_000_000
MAX_METADATA_CHARACTERS = 1_000_000_000
# Until the layout is known, ids and annotations count as rows and columns.
_ANNOTATION_ALLOWANCE = 100


def compute_max_row_count(column_count: int, may_be_long: bool = False) -> int:
    """Return the row limit of a table of this width, in either orientation or as a long table."""
    data_column_count = max(column_count - _ANNOTATION_ALLOWANCE, 1)
    if data_column_count > MAX_FEATURES:
        return 0
    if may_be_long and column_count <= MAX_LONG_TABLE_COLUMNS:
        return MAX_LONG_TABLE_CELLS // column_count
    max_length = MAX_FEATURES if data_column_count <= MAX_SAMPLES else MAX_SAMPLES
    return min(max_length, MAX_VALUES // data_column_count) + _ANNOTATION_ALLOWANCE


def check_table_size(
    name: str, row_count: int, column_count: int, may_be_long: bool = False
) -> None:
    """Raise `UserError` if no layout of the table `name` is within the limits."""
    if row_count > compute_max_row_count(column_count, may_be_long):
        size = f"{column_count:,} columns and {row_count:,} or more rows"
        raise _create_size_error(name, size)


def check_matrix_size(name: str, sample_count: int, feature_count: int) -> None:
    """Raise `UserError` if the matrix `name` exceeds a limit."""
    value_count = sample_count * feature_count
    if sample_count > MAX_SAMPLES or feature_count > MAX_FEATURES or value_count > MAX_VALUES:
        raise _create_size_error(name, f"{sample_count:,} samples and {feature_count:,} features")


def check_limit(name: str, count: int, limit: int, unit: str) -> None:
    """Raise `UserError` if the file `name` has more than `limit` of `unit`."""
    if count > limit:
        raise UserError(
            f"{name} exceeds the limit of {limit:,} {unit}; check the path, or reduce the file "
            "size."
        )


def check_metadata_size(name: str, row_count: int, cell_count: int) -> None:
    """Raise `UserError` if a sample sheet, name list, GMT file or gene map exceeds a limit."""
    check_limit(name, row_count, MAX_METADATA_ROWS, "rows")
    check_limit(name, cell_count, MAX_METADATA_CELLS, "cells")


def _create_size_error(name: str, size: str) -> UserError:
    return UserError(
        f"{name} has {size}, which exceeds the limit of {MAX_SAMPLES:,} samples, {MAX_FEATURES:,} "
        f"features or {MAX_VALUES:,} values ({MAX_LONG_TABLE_CELLS:,} cells in a long table); "
        "reduce the number of samples or features."
    )
