import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from scipy.stats import chi2_contingency
from sklearn.linear_model import LinearRegression

from tune_tae.reporting.sheet_overview import (
    compute_cramers_v,
    compute_sample_sheet_overview,
    describe_sample_sheet_overview,
    plot_sample_sheet_overview,
)


def compute_overview(latent, subject_ids=None, **columns):
    subject_ids = np.arange(len(latent)) if subject_ids is None else subject_ids
    return compute_sample_sheet_overview(latent, pd.DataFrame(columns).astype(str), subject_ids)


def get_proportions(overview):
    return overview.variance.set_index("column")["variance_explained"]


def test_variance_explained_is_the_adjusted_r2_of_an_analysis_of_variance():
    rng = np.random.default_rng(0)
    batch = rng.integers(5, size=80)
    latent = rng.normal(size=(80, 3)) + rng.normal(size=(5, 3))[batch]
    indicators = np.eye(5)[batch]
    residuals = latent - LinearRegression().fit(indicators, latent).predict(indicators)
    expected = 1 - (residuals**2).sum() / (80 - 5) / latent.var(axis=0, ddof=1).sum()
    assert get_proportions(compute_overview(latent, batch=batch))["batch"] == pytest.approx(
        expected
    )


def test_many_random_levels_explain_nothing_and_identifiers_are_skipped():
    rng = np.random.default_rng(1)
    latent = rng.normal(size=(200, 8))
    overview = compute_overview(
        latent,
        plate=[f"plate{number}" for number in rng.integers(60, size=200)],
        age=latent[:, 0] * 10 + 50,
        name=[f"person{number}" for number in range(200)],
        species=["human"] * 200,
    )
    shares = get_proportions(overview)
    assert shares.index.tolist() == ["age", "plate"]
    assert shares["age"] == pytest.approx(1 / 8, abs=0.03)
    assert shares["plate"] < 0.03


def test_repeated_samples_of_a_subject_do_not_inflate_a_random_column():
    rng = np.random.default_rng(2)
    subjects = np.repeat(np.arange(24), 10)
    latent = rng.normal(size=(24, 8))[subjects]
    columns = {f"random{i}": rng.permutation(np.arange(24) % 6)[subjects] for i in range(10)}
    overview = compute_overview(latent, subjects, **columns)
    assert get_proportions(overview).mean() < 0.05  # Counting samples gives 5 / 23.
    assert len(describe_sample_sheet_overview(overview)) == 1


def test_cramers_v_matches_the_chi_square_test():
    rng = np.random.default_rng(3)
    first = rng.integers(4, size=100)
    second = np.where(rng.random(100) < 0.5, first % 3, rng.integers(3, size=100))
    test = chi2_contingency(pd.crosstab(first, second))
    expected = np.sqrt((test.statistic / 100 - 6 / 99) / (2 - 4 / 99))
    assert compute_cramers_v(first, second) == pytest.approx((expected, test.pvalue))
    assert compute_cramers_v(first, first)[0] == pytest.approx(1)


def test_confounded_pair_is_named_without_any_cell():
    rng = np.random.default_rng(4)
    batch = rng.integers(4, size=120)
    overview = compute_overview(
        rng.normal(size=(120, 2)) + batch[:, None],
        batch=[f"secret{number}" for number in batch],
        disease=batch // 2,
        sex=rng.integers(2, size=120),
    )
    shares, confounding = describe_sample_sheet_overview(overview)
    assert shares.index("batch") < shares.index("disease")
    assert "batch with disease" in confounding
    assert "sex" not in confounding
    assert "secret" not in repr(plot_sample_sheet_overview(overview))


def test_sheet_without_columns_has_no_overview():
    overview = compute_sample_sheet_overview(
        np.eye(20), pd.DataFrame(index=range(20)), np.arange(20)
    )
    assert describe_sample_sheet_overview(overview) == plot_sample_sheet_overview(overview) == []


def test_bladder_batches_are_confounded_with_cancer(real_data):
    with pq.ParquetFile(real_data / "bladderbatch.parquet") as file:
        matrix = file.read(file.schema_arrow.names[1:-1:20]).to_pandas().to_numpy()
    sheet = pd.read_csv(real_data / "bladderbatch.samples.tsv", sep="\t", dtype=str, index_col=0)
    left, singular_values, _ = np.linalg.svd(matrix - matrix.mean(axis=0), full_matrices=False)
    overview = compute_sample_sheet_overview((left * singular_values)[:, :16], sheet, np.arange(57))
    assert get_proportions(overview)["batch"] > 0.1
    pairs = overview.associations
    is_pair = pairs[["first", "second"]].isin(["batch", "cancer"]).all(axis=1)
    assert pairs.loc[is_pair, "cramers_v"].item() > 0.5
