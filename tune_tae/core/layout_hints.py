"""The options that settle how an ambiguous matrix or sample sheet is read."""

from typing import Annotated, Literal, TypeVar

from cyclopts import Group, Parameter
from pydantic import BaseModel, BeforeValidator, ConfigDict

Orientation = Literal["auto", "samples-in-rows", "samples-in-columns"]


def _wrap_string(value: object) -> object:
    return [value] if isinstance(value, str) else value


_T = TypeVar("_T")
_Hint = Annotated[_T, Parameter(group=Group("Reading options", sort_key=1))]
_StringList = Annotated[list[str], BeforeValidator(_wrap_string)]


class LayoutHints(BaseModel):
    """Options of the reader. With the defaults, everything is inferred from the files.

    Parameters
    ----------
    orientation
        Whether the rows or the columns of the matrix are samples.
    id_column
        The heading or number of the matrix column that names the rows; none numbers the rows.
    sample_columns
        The only columns (or rows) that are samples: names, patterns like 'S*', or FIRST:LAST.
    feature_columns
        The only columns (or rows) that are features, in the syntax of --sample-columns.
    annotation_columns
        Columns (or rows) that are neither samples nor features, in the same syntax.
    measure
        The measure to read from a table that has several per sample, such as TPM.
    long_columns
        SAMPLE,FEATURE names the two id columns of a long table; none reads it as a matrix.
    absent_pairs
        The value of the sample-feature pairs that a long table lacks.
    layer
        The AnnData layer to read in place of X; raw reads raw.X.
    worksheet
        The worksheet that holds the matrix.
    decimal_mark
        The decimal mark of numbers such as 1,234 or 1.234.
    missing_values
        Further matrix cells that mean a missing value, such as Filtered, 0 or -inf.
    duplicates
        What to do with a repeated sample id in the matrix, or with conflicting sheet rows.
    sheet_id_column
        The heading or number of the sample sheet column that holds the sample ids.
    sheet_worksheet
        The worksheet that holds the sample sheet.
    cls_order
        Whether the numeric codes of a CLS file index its class names or follow first appearance.
    patient_labels
        The samples that take the labels of a TCGA patient's row. With tumors, normal samples
        take only demographic, id, batch and split columns.
    label_case
        Whether labels that differ only in letter case are one class.
    missing_labels
        Further sample sheet cells that mean a missing value, such as -999.
    verbatim_columns
        Sample sheet columns whose cells are taken exactly as written.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    orientation: _Hint[Orientation] = "auto"
    id_column: _Hint[str | None] = None
    sample_columns: _Hint[_StringList] = []
    feature_columns: _Hint[_StringList] = []
    annotation_columns: _Hint[_StringList] = []
    measure: _Hint[str | None] = None
    long_columns: _Hint[str | None] = None
    absent_pairs: _Hint[Literal["auto", "missing", "zero"]] = "auto"
    layer: _Hint[str | None] = None
    worksheet: _Hint[str | None] = None
    decimal_mark: _Hint[Literal["auto", "point", "comma"]] = "auto"
    missing_values: _Hint[_StringList] = []
    duplicates: _Hint[Literal["refuse", "first"]] = "refuse"
    sheet_id_column: _Hint[str | None] = None
    sheet_worksheet: _Hint[str | None] = None
    cls_order: _Hint[Literal["auto", "index", "appearance"]] = "auto"
    patient_labels: _Hint[Literal["tumors", "all"]] = "tumors"
    label_case: _Hint[Literal["auto", "merge", "keep"]] = "auto"
    missing_labels: _Hint[_StringList] = []
    verbatim_columns: _Hint[_StringList] = []

    def list_named_columns(self) -> list[str]:
        """Return the matrix columns that these options name as ids or annotations."""
        names = [self.id_column, *(self.long_columns or "").split(","), *self.annotation_columns]
        return [name for name in names if name]
