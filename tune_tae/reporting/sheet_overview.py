"""How much of the latent variance each sheet column explains, and which columns are confounded."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from tune_tae.evaluation.variance import compute_variance_explained
from tune_tae.reporting.figure import Figure
from tune_tae.reporting.plots import plot_bars, plot_heatmap
from tune_tae.reporting.wording import join_phrases

_MAX_COLUMN_COUNT, _MAX_BAR_COUNT, _MAX_MATRIX_SIZE = 500, 20, 12
_MIN_SAMPLE_COUNT, _MIN_MEAN_LEVEL_SIZE, _MAX_BIN_COUNT = 8, 10, 10
_MIN_CONFOUNDING, _SIGNIFICANCE_LEVEL = 0.3, 0.05
_MAX_LISTED_COLUMNS, _MAX_LISTED_PAIRS, _MIN_LISTED_SHARE = 4, 5, 0.01


@dataclass(frozen=True)
class SheetOverview:
    """Statistics of the sheet's columns. They hold column names, and no cell.

    Attributes
    ----------
    variance : DataFrame with the columns column, variance_explained, level_count, sample_count
        In descending order of the chance-adjusted share of the latent variance.
    associations : DataFrame with the columns first, second, cramers_v, p
        Each pair among the columns that explain most, strongest first.
    """

    variance: pd.DataFrame
    associations: pd.DataFrame


@dataclass(frozen=True)
class _EncodedColumn:
    codes: np.ndarray
    """Level of each sample, or -1 where the cell is missing."""
    is_constant_within_subjects: bool


def compute_sample_sheet_overview(
    latent: np.ndarray, sheet: pd.DataFrame, subject_ids: np.ndarray
) -> SheetOverview:
    """Relate each column to the latent space and to the other columns.

    Numbers with many distinct values are cut into quantile bins. Constant columns and identifiers
    are skipped. A column that is constant within subjects is evaluated on one sample a subject,
    so that repeated samples do not count as evidence.

    Parameters
    ----------
    latent : ndarray of shape (sample_count, latent_dim)
    sheet : DataFrame of shape (sample_count, column_count)
        Text cells, or None.
    subject_ids : ndarray of shape (sample_count,)
    """
    subjects = pd.factorize(subject_ids)[0]
    columns = {
        str(name): column
        for name, cells in list(sheet.items())[:_MAX_COLUMN_COUNT]
        if (column := _encode_column(cells, subjects))
    }
    variance_rows = []
    for name, column in columns.items():
        index = _select_complete_samples(subjects, column)
        share = compute_variance_explained(latent[index], column.codes[index])
        variance_rows.append((name, share, len(np.unique(column.codes[index])), len(index)))
    variance = pd.DataFrame(
        variance_rows, columns=["column", "variance_explained", "level_count", "sample_count"]
    )
    variance = variance.dropna().sort_values("variance_explained", ascending=False, kind="stable")
    pair_rows = []
    for first, second in combinations(variance["column"].head(_MAX_MATRIX_SIZE), 2):
        index = _select_complete_samples(subjects, columns[first], columns[second])
        association = compute_cramers_v(columns[first].codes[index], columns[second].codes[index])
        pair_rows.append((first, second, *association))
    associations = pd.DataFrame(pair_rows, columns=["first", "second", "cramers_v", "p"]).dropna()
    return SheetOverview(variance, associations.sort_values("cramers_v", ascending=False))


def compute_cramers_v(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Return Cramér's V with Bergsma's bias correction, and the chi-square p-value.

    Parameters
    ----------
    first, second : ndarray of shape (sample_count,)
        Non-negative level codes. Both results are NaN if either is constant.
    """
    count, first_counts, second_counts = len(first), np.bincount(first), np.bincount(second)
    freedoms = np.array([np.count_nonzero(first_counts), np.count_nonzero(second_counts)]) - 1
    if freedoms.min() < 1 or freedoms.max() >= count - 1:
        return math.nan, math.nan
    # Only the observed cells are counted, as the full table can have sample_count² cells.
    cells, cell_counts = np.unique(first * len(second_counts) + second, return_counts=True)
    rows, columns = np.divmod(cells, len(second_counts))
    phi_squared = max(0, (cell_counts**2 / (first_counts[rows] * second_counts[columns])).sum() - 1)
    excess = max(0, phi_squared - freedoms.prod() / (count - 1))
    cramers_v = math.sqrt(excess / (freedoms - freedoms**2 / (count - 1)).min())
    return min(cramers_v, 1.0), float(chdtrc(freedoms.prod(), count * phi_squared))


def describe_sample_sheet_overview(overview: SheetOverview) -> list[str]:
    """Name the columns that explain most, and the confounded pairs among the columns."""
    if overview.variance.empty:
        return []
    shares = [
        f"{row.column} ({row.variance_explained:.0%})"
        for row in overview.variance.head(_MAX_LISTED_COLUMNS).itertuples()
        if row.variance_explained >= _MIN_LISTED_SHARE
    ]
    sentences = [
        f"The largest shares of the latent variance are explained by {join_phrases(shares)}."
        if shares
        else f"No column of the sheet explains {_MIN_LISTED_SHARE:.0%} of the latent variance."
    ]
    pairs = overview.associations
    is_significant = pairs["p"] * len(pairs) < _SIGNIFICANCE_LEVEL
    confounded = pairs[is_significant & (pairs["cramers_v"] >= _MIN_CONFOUNDING)]
    if len(confounded):
        phrases = [
            f"{row.first} with {row.second} (Cramér's V {row.cramers_v:.2f})"
            for row in confounded.head(_MAX_LISTED_PAIRS).itertuples()
        ]
        if (unlisted_count := len(confounded) - len(phrases)) > 0:
            phrases.append(f"{unlisted_count} more in the figure")
        sentences.append(
            "These columns are confounded, so what one of them explains may be due to the other: "
            f"{join_phrases(phrases)}."
        )
    return sentences


def plot_sample_sheet_overview(overview: SheetOverview) -> list[Figure]:
    """Plot the variance that each column explains, and the associations between columns."""
    figures = []
    if len(overview.variance):
        figures.append(
            plot_bars(
                "Latent variance explained by each column",
                overview.variance.head(_MAX_BAR_COUNT),
                "variance_explained",
                "column",
                x_format=".0%",
                x_title="share of the latent variance",
                caption="Each column is taken alone, on the samples that have a value, less what "
                "as many random groups would explain (adjusted R²). Identifiers are left out.",
            )
        )
    if len(pairs := overview.associations):
        order = pd.CategoricalDtype(overview.variance["column"])
        figures.append(
            plot_heatmap(
                "Confounding between columns",
                pairs.astype({"first": order, "second": order}).assign(
                    label=pairs["cramers_v"].map("{:.1f}".format)
                ),
                "first",
                "second",
                "cramers_v",
                "label",
                color_domain=(0, 1),
                x_title="",
                y_title="",
                color_title="Cramér's V",
                caption="The bias-corrected Cramér's V is 0 for independent columns, and 1 where "
                "one column determines the other.",
            )
        )
    return figures


def _encode_column(cells: pd.Series, subjects: np.ndarray) -> _EncodedColumn | None:
    codes, levels = pd.factorize(cells)
    is_present = codes >= 0
    count = int(is_present.sum())
    if count < _MIN_SAMPLE_COUNT or len(levels) < 2:
        return None
    present = pd.DataFrame({"subject": subjects, "code": codes})[is_present]
    subject_count = present["subject"].nunique()
    is_constant = len(present.drop_duplicates()) == subject_count
    unit_count = subject_count if is_constant else count
    numbers = pd.to_numeric(levels, errors="coerce").to_numpy(dtype=float)
    max_level_count = min(max(_MAX_BIN_COUNT, unit_count / _MIN_MEAN_LEVEL_SIZE), unit_count / 2)
    if np.isfinite(numbers).all() and len(levels) > max_level_count:
        bin_count = int(np.clip(math.sqrt(unit_count) / 2, 2, _MAX_BIN_COUNT))
        values = numbers[codes[is_present]]
        edges = np.quantile(values, np.linspace(0, 1, bin_count + 1)[1:-1])
        codes[is_present] = np.searchsorted(edges, values)
    elif len(levels) > unit_count / 2:
        return None
    return _EncodedColumn(codes, is_constant)


def _select_complete_samples(subjects: np.ndarray, *columns: _EncodedColumn) -> np.ndarray:
    """Return the samples with every value; one a subject if any column is constant within them."""
    index = np.flatnonzero(np.all([column.codes >= 0 for column in columns], axis=0))
    if not any(column.is_constant_within_subjects for column in columns):
        return index
    shuffled = np.random.default_rng(0).permutation(index)
    return shuffled[np.unique(subjects[shuffled], return_index=True)[1]]
