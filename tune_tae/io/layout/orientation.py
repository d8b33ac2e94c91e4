"""Inference of the sample axis."""

import re
from collections.abc import Sequence

from tune_tae.core.errors import UserError, format_names
from tune_tae.io.headings import (
    FEATURE_ANNOTATION_WORDS,
    has_digit,
    is_common_sample_annotation,
    is_feature_id_header,
    is_sample_id_header,
    normalize_header,
)
from tune_tae.io.layout.context import LayoutContext
from tune_tae.io.layout.description import ResolvedOrientation
from tune_tae.io.raw_table import RawTable
from tune_tae.io.sample_ids import subsample_names

_SAMPLE_ID = re.compile(
    r"(?i)(TCGA|TARGET|GTEX)[-._]|(GSM|[SED]R[RSX])\d{3}|.*\.(bam|cel)(\.gz)?$"
    r"|(sample|patient|subject|donor|case|ctrl|control|tumou?r|normal|s)[-._ ]?\d+$"
)
_FEATURE_ID = re.compile(
    r"(?i)ENS[A-Z]*\d{6}|cg\d{6}|ILMN_\d|[NX][MR]_\d|.*_at$|hsa-|chr\w+[_:]\d"
    r"|(gene|feature|probe|cpg|g)[-._ ]?\d+$"
)
# Large gene families, which any list of a few hundred symbols includes.
_GENE_SYMBOL = re.compile(
    r"(?i)((ZNF|SLC|RP[LS]|TMEM|FAM|CCDC|LINC|KRT|CYP|COL|MMP|CXCL|CDK)\d+[A-Z]?\d*|C\d+orf\d+"
    r"|TP53|BRCA[12]|ESR1|EGFR|MYC|GAPDH|ACTB|ERBB2|PTEN|KRAS|A1BG|A2M)$"
)
DECISIVE_MATCH_MARGIN = 0.2


def infer_orientation(table: RawTable, corner: str, context: LayoutContext) -> ResolvedOrientation:
    """Decide by the strongest evidence whether the samples are the rows or the columns.

    Parameters
    ----------
    table : RawTable
        With `row_names` set.
    corner : str
        The heading of the id column.
    context : LayoutContext

    Raises
    ------
    UserError
        If there is no evidence.
    """
    if context.hints.orientation != "auto":
        return context.hints.orientation
    rows, columns = table.row_names, [name for name in table.column_names if name != corner]
    margin = compute_match_margin(rows, columns, context)
    is_decisive = abs(margin) > DECISIVE_MATCH_MARGIN
    votes = {"the ids match": margin}
    if not is_decisive:
        votes = _collect_orientation_evidence(table, corner, columns, margin, context)
    for reason, vote in votes.items():
        if vote:
            decision = f"The {'rows' if vote > 0 else 'columns'} of {table.name} are samples"
            context.record_decision(decision, reason, "--orientation", is_notable=not is_decisive)
            return "samples-in-rows" if vote > 0 else "samples-in-columns"
    if context.known_samples.ids and not context.compute_sample_match_fraction(rows):
        # No id matches on either axis, which joining the sheet reports.
        return "samples-in-rows" if len(rows) < len(columns) else "samples-in-columns"
    raise UserError(
        f"Cannot infer the orientation of {table.name} from its row names "
        f"({format_names(rows, 2)}) and column names ({format_names(columns, 2)}); set "
        "--orientation to samples-in-rows or samples-in-columns."
    )


def _collect_orientation_evidence(
    table: RawTable, corner: str, columns: list[str], margin: float, context: LayoutContext
) -> dict[str, float]:
    """Return the votes by reason, strongest first. A positive one is for samples in rows."""
    rows = table.row_names
    row_keys, column_keys = set(map(normalize_header, rows)), set(map(normalize_header, columns))
    requested = set(map(normalize_header, context.requested_columns))
    has_sample_annotation = any(
        is_common_sample_annotation(name) for name in columns if not has_digit(name)
    )
    has_feature_annotation = bool(FEATURE_ANNOTATION_WORDS & column_keys)
    return {
        "by the axis of the requested columns": (
            bool(requested & column_keys) - bool(requested & row_keys)
        ),
        "by the file format": -bool(table.declared_annotations),
        "by the patterns of the names": classify_names(rows) - classify_names(columns),
        f"by the heading {corner!r}": classify_header(corner),
        "by the annotation columns": has_sample_annotation - has_feature_annotation,
        "a few ids match": margin,
        "by the shape": compare_axis_lengths(rows, columns),
    }


def compute_match_margin(
    sample_names: Sequence[str], feature_names: Sequence[str], context: LayoutContext
) -> float:
    """Return how much better the known ids fit these roles than the opposite ones."""
    sample_fraction, feature_fraction = (
        context.compute_sample_match_fraction,
        context.compute_feature_match_fraction,
    )
    margin = sample_fraction(sample_names) - sample_fraction(feature_names)
    return margin + feature_fraction(feature_names) - feature_fraction(sample_names)


def classify_names(names: Sequence[str]) -> int:
    """Return 1 for names with a sample id pattern, -1 for feature names, and 0 otherwise."""
    probes = subsample_names(names)

    def count_matches(pattern: re.Pattern[str]) -> int:
        return sum(pattern.match(name) is not None for name in probes)

    if 2 * count_matches(_SAMPLE_ID) > len(probes):
        return 1
    has_symbols = count_matches(_GENE_SYMBOL) > len(probes) / 50
    return -(has_symbols or 2 * count_matches(_FEATURE_ID) > len(probes))


def classify_header(heading: str) -> int:
    """Return 1 for a heading of sample ids, -1 for one of feature names, and 0 otherwise."""
    return is_sample_id_header(heading) - is_feature_id_header(heading)


def compare_axis_lengths(sample_names: Sequence[str], feature_names: Sequence[str]) -> int:
    """Return 1 if the features are thousands and ten times the samples, -1 for the reverse."""
    sample_count, feature_count = len(sample_names), len(feature_names)
    has_more_features = feature_count >= max(5000, 10 * sample_count)
    return has_more_features - (sample_count >= max(5000, 10 * feature_count))
