import numpy as np
import pandas as pd
import pytest
from lifelines.statistics import multivariate_logrank_test
from scipy import stats

from analysis.clustering.associations import (
    compute_associations,
    compute_contingency_test,
    compute_log_rank_test,
)
from tune_tae import UserError

CLUSTERS = np.arange(120) % 3 + 1


def create_obs():
    rng = np.random.default_rng(0)
    columns = {
        "subtype": np.where(rng.random(120) < 0.3 * CLUSTERS, "luminal", "basal"),
        "age": rng.normal(50 + 3 * CLUSTERS, 8).round(),
        "OS.time": rng.exponential(300 / CLUSTERS).round(),
        "OS": rng.integers(0, 2, 120),
        "plate": np.arange(120) // 8,
        "record": [f"MRN{number}" for number in range(120)],
        "species": "human",
        "empty": None,
    }
    obs = pd.DataFrame(columns)
    return obs.astype(str).astype(object).where(obs.notna(), None)


def test_association_test_per_column_matches_reference_implementations():
    obs = create_obs()
    result = compute_associations(obs, CLUSTERS, np.arange(120), categorical_columns=["plate"])
    table = result.table.set_index("column")
    assert table["test"].to_dict() == {
        "subtype": "chi-square",
        "age": "Kruskal-Wallis",
        "OS": "log-rank",
        "plate": "chi-square (Monte Carlo)",
    }
    counts, ages = pd.crosstab(CLUSTERS, obs["subtype"]), obs["age"].astype(float)
    expected = [
        stats.chi2_contingency(counts).pvalue,
        stats.kruskal(*(values for _, values in ages.groupby(CLUSTERS))).pvalue,
        multivariate_logrank_test(obs["OS.time"].astype(float), CLUSTERS, obs["OS"] == "1").p_value,
    ]
    assert table.loc[["subtype", "age", "OS"], "p"].tolist() == pytest.approx(expected)
    assert table["q"].tolist() == pytest.approx(stats.false_discovery_control(table["p"]))
    rank_means = ages.rank().groupby(CLUSTERS).transform("mean")
    assert table.loc["age", "effect_size"] == pytest.approx(rank_means.var() / ages.rank().var())
    cramers_v = stats.contingency.association(counts)
    assert table.loc["subtype", "effect_size"] == pytest.approx(cramers_v, abs=0.03)
    medians = result.profiles.query("column == 'age'")["value"]
    assert medians.tolist() == ages.groupby(CLUSTERS).median().tolist()


@pytest.mark.parametrize("seed", range(4))
def test_log_rank_test_matches_lifelines_with_ties(seed):
    rng = np.random.default_rng(seed)
    clusters, times, events = (
        rng.integers(0, 2 + seed, 60),
        rng.integers(0, 9, 60),
        rng.random(60) < 0.6,
    )
    expected = multivariate_logrank_test(times, clusters, events).p_value
    assert compute_log_rank_test(clusters, times, events)["p"] == pytest.approx(expected)


def test_sparse_table_matches_the_exact_test():
    clusters, levels = np.repeat([1, 2], 6), pd.Series([*"aaaaab", *"abbbbb"])
    expected = stats.fisher_exact([[5, 1], [1, 5]]).pvalue
    assert compute_contingency_test(clusters, levels)["p"] == pytest.approx(expected, abs=0.03)


def test_replicates_add_no_evidence():
    obs, groups = create_obs(), np.arange(120).repeat(5)
    single = compute_associations(obs, CLUSTERS, np.arange(120)).table
    replicated = compute_associations(obs.iloc[groups], CLUSTERS[groups], groups).table
    pd.testing.assert_frame_equal(single, replicated)


def test_survival_columns_with_other_names_must_be_requested():
    obs, groups = create_obs().rename(columns={"OS.time": "followup", "OS": "died"}), np.arange(120)
    assert "log-rank" not in set(compute_associations(obs, CLUSTERS, groups).table["test"])
    table = compute_associations(obs, CLUSTERS, groups, [("followup", "died")]).table
    assert table.query("test == 'log-rank'")["column"].tolist() == ["died"]
    with pytest.raises(UserError, match="event column 'age'"):
        compute_associations(obs, CLUSTERS, groups, [("followup", "age")])


def test_sheet_without_columns_gives_an_empty_table():
    assert compute_associations(create_obs()[[]], CLUSTERS, np.arange(120)).table.empty
