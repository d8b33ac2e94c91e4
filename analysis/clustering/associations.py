"""Tests of association between clusters and the columns of a sample sheet, by subject."""

import contextlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from tune_tae.core.errors import UserError
from tune_tae.evaluation.targets import RegressionTarget, SurvivalTarget
from tune_tae.evaluation.targets.columns import parse_numbers
from tune_tae.evaluation.targets.creation import infer_target_type
from tune_tae.reporting.sheet_overview import compute_cramers_v

COLUMNS = ["column", "test", "p", "q", "effect_size", "effect_measure", "subject_count"]
PROFILE_COLUMNS = ["column", "cluster", "statistic", "level", "value"]
_MIN_SUBJECT_COUNT, _MAX_LEVEL_COUNT = 6, 200
_MAX_BATCH_COUNT, _BATCH_SIZE, _MIN_EXCEEDANCE_COUNT = 20, 500, 20
_TIME_SUFFIX = re.compile(r"[._ ]?(time|days|months|years)$", re.IGNORECASE)
_EVENT_SUFFIX = re.compile(r"[._ ]?(status|event)$", re.IGNORECASE)


@dataclass
class Associations:
    """Result of `compute_associations`.

    Attributes
    ----------
    table : DataFrame
        One row of `COLUMNS` for each tested column, by ascending p.
    profiles : DataFrame
        `PROFILE_COLUMNS`: each cluster's level counts, median or event count, on all samples.
    survival_times : list of DataFrame
        For each endpoint, the time and event columns of the tested samples, indexed by cluster.
    """

    table: pd.DataFrame
    profiles: pd.DataFrame
    survival_times: list[pd.DataFrame]


def compute_associations(
    obs: pd.DataFrame,
    clusters: np.ndarray,
    groups: np.ndarray,
    survival_columns: Sequence[Sequence[str]] = (),
    categorical_columns: Collection[str] = (),
) -> Associations:
    """Test each column of `obs` against `clusters`, on one random sample of each subject.

    Constant columns and identifiers are skipped.

    Parameters
    ----------
    obs : DataFrame of shape (n_samples, n_columns)
    clusters, groups : ndarray of shape (n_samples,)
        Cluster numbers from 1, and subject codes.
    survival_columns : sequence of (time, event)
        Pairs to test by log-rank, in addition to those named like ``OS.time`` and ``OS``.
    categorical_columns : collection of str
        Columns whose numbers are codes.

    Raises
    ------
    UserError
        If a pair in `survival_columns` does not hold times and events.
    """
    survival = _read_survival_columns(obs, survival_columns)
    time_headings = {event: time for time, event in survival}
    variables = {event: values for (_, event), values in survival.items()} | {
        heading: _read_sample_sheet_column(column, heading in categorical_columns)
        for heading, column in obs.items()
        if heading not in {*time_headings, *time_headings.values()}
    }
    order = np.random.default_rng(0).permutation(len(obs))
    rows, profiles, survival_times = [], [], []
    for heading, values in variables.items():
        samples = values.assign(cluster=clusters, group=groups).iloc[order].dropna()
        tested = samples.drop_duplicates("group")
        if not _is_column_testable(tested):
            continue
        by_cluster = samples.groupby("cluster")
        if "level" in values:
            result = compute_contingency_test(tested["cluster"].to_numpy(), tested["level"])
            counts = pd.crosstab(samples["cluster"], samples["level"]).stack()
            profile = counts.reset_index(name="value").assign(statistic="count")
        elif "number" in values:
            result = compute_rank_test(tested["cluster"].to_numpy(), tested["number"].to_numpy())
            profile = by_cluster["number"].median().reset_index(name="value")
            profile["statistic"] = "median"
        else:
            result = compute_log_rank_test(*tested[["cluster", "time", "event"]].to_numpy().T)
            times = tested.set_index("cluster")[["time", "event"]]
            survival_times.append(times.set_axis([time_headings[heading], heading], axis=1))
            profile = by_cluster["event"].sum().reset_index(name="value").assign(statistic="events")
        rows.append({"column": heading, **result, "subject_count": len(tested)})
        profiles += profile.assign(column=heading).to_dict("records")
    table = pd.DataFrame(rows, columns=COLUMNS)
    table["q"] = stats.false_discovery_control(table["p"].to_numpy(dtype=float))
    return Associations(
        table.sort_values(["p", "effect_size"], ascending=[True, False], ignore_index=True),
        pd.DataFrame(profiles, columns=PROFILE_COLUMNS),
        survival_times,
    )


def compute_contingency_test(clusters: np.ndarray, levels: pd.Series) -> dict[str, object]:
    """Return Pearson's chi-square test and Cramér's V.

    Where the expected counts break Cochran's rule, p comes from up to 10,000 random tables with the
    same margins.
    """
    cluster_codes, level_codes = pd.factorize(clusters)[0], pd.factorize(levels)[0]
    cramers_v, p = compute_cramers_v(cluster_codes, level_codes)
    observed = stats.contingency.crosstab(cluster_codes, level_codes).count
    expected = stats.contingency.expected_freq(observed)
    test = "chi-square"
    if expected.min() < 1 or np.mean(expected < 5) > 0.2:
        test, p = "chi-square (Monte Carlo)", _simulate_contingency_p_value(observed, expected)
    return {"test": test, "p": p, "effect_size": cramers_v, "effect_measure": "Cramér's V"}


def compute_rank_test(clusters: np.ndarray, values: np.ndarray) -> dict[str, object]:
    """Return the Kruskal-Wallis test and epsilon squared, the explained variance of the ranks."""
    statistic, p = stats.kruskal(*(values[clusters == cluster] for cluster in np.unique(clusters)))
    effect_size = statistic / (len(values) - 1)
    return {"test": "Kruskal-Wallis", "p": p, "effect_size": effect_size, "effect_measure": "ε²"}


def compute_log_rank_test(
    clusters: np.ndarray, times: np.ndarray, events: np.ndarray
) -> dict[str, object]:
    """Return the log-rank test of all clusters, and the hazard ratio of the two extreme ones.

    The ratio compares observed with expected events, after adding 0.5 to each count.
    """
    cluster_index = np.unique(clusters, return_inverse=True)[1]
    time_index = np.unique(times, return_inverse=True)[1]
    exits, observed = np.zeros((2, time_index.max() + 1, cluster_index.max() + 1))
    np.add.at(exits, (time_index, cluster_index), 1)
    np.add.at(observed, (time_index, cluster_index), events)
    at_risk = exits[::-1].cumsum(axis=0)[::-1]
    total_at_risk, total_events = at_risk.sum(axis=1), observed.sum(axis=1)
    fractions = at_risk / total_at_risk[:, None]
    weights = total_events * (total_at_risk - total_events) / np.maximum(total_at_risk - 1, 1)
    covariance = np.diag(weights @ fractions) - (fractions.T * weights) @ fractions
    observed_counts, expected_counts = observed.sum(axis=0), total_events @ fractions
    excess = observed_counts - expected_counts
    solution, _, rank, _ = np.linalg.lstsq(covariance, excess, rcond=1e-10)
    ratios = (observed_counts + 0.5) / (expected_counts + 0.5)
    return {
        "test": "log-rank",
        "p": stats.chi2.sf(excess @ solution, max(rank, 1)),
        "effect_size": ratios.max() / ratios.min(),
        "effect_measure": "hazard ratio",
    }


def _simulate_contingency_p_value(observed: np.ndarray, expected: np.ndarray) -> float:
    distribution = stats.random_table(observed.sum(axis=1), observed.sum(axis=0), seed=0)
    threshold = np.sum(observed**2 / expected) * (1 - 1e-12)
    exceedance_count = table_count = 0
    while exceedance_count < _MIN_EXCEEDANCE_COUNT and table_count < _MAX_BATCH_COUNT * _BATCH_SIZE:
        statistics = np.sum(distribution.rvs(_BATCH_SIZE) ** 2 / expected, axis=(1, 2))
        exceedance_count += int(np.sum(statistics >= threshold))
        table_count += _BATCH_SIZE
    return (exceedance_count + 1) / (table_count + 1)


def _read_survival_columns(
    obs: pd.DataFrame, requested_pairs: Sequence[Sequence[str]]
) -> dict[tuple[str, str], pd.DataFrame]:
    def read_survival_pair(time: str, event: str) -> pd.DataFrame:
        values = SurvivalTarget(event, [time, event]).encode_values(obs)
        return pd.DataFrame(values, columns=["time", "event"])

    survival = {(time, event): read_survival_pair(time, event) for time, event in requested_pairs}
    requested_events = {event for _, event in survival}
    event_columns = {_EVENT_SUFFIX.sub("", heading).casefold(): heading for heading in obs}
    for time in filter(_TIME_SUFFIX.search, obs.columns):
        stem = _TIME_SUFFIX.sub("", time).casefold()
        # A bare "time" beside a bare "status" is as often a time point and a diagnosis.
        if stem and (event := event_columns.get(stem)) and event not in requested_events:
            with contextlib.suppress(UserError):
                survival[time, event] = read_survival_pair(time, event)
    return survival


def _read_sample_sheet_column(column: pd.Series, is_categorical: bool) -> pd.DataFrame:
    if not is_categorical and infer_target_type(column) is RegressionTarget:
        with contextlib.suppress(UserError):
            return pd.DataFrame({"number": parse_numbers(column, "--samples")})
    return pd.DataFrame({"level": column.to_numpy()})


def _is_column_testable(samples: pd.DataFrame) -> bool:
    if len(samples) < _MIN_SUBJECT_COUNT or samples["cluster"].nunique() < 2:
        return False
    if "level" in samples:
        return 2 <= samples["level"].nunique() <= min(_MAX_LEVEL_COUNT, len(samples) / 2)
    return samples["number"].nunique() > 1 if "number" in samples else samples["event"].any()
