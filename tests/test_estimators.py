import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.support import create_small_cohort
from tune_tae import TopologicalAutoencoder, UserError, VariationalAutoencoder, load_model

MATRIX, SHEET = create_small_cohort()


@parametrize_with_checks(
    [TopologicalAutoencoder(2, widths="8", epochs=2), VariationalAutoencoder(2, epochs=2)]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_estimator_works_in_a_pipeline():
    pipeline = make_pipeline(TopologicalAutoencoder(4, widths="16", epochs=3), LogisticRegression())
    assert cross_val_score(pipeline, MATRIX, SHEET["kind"], cv=2).mean() > 0.9


def test_dataframe_round_trip_matches_the_saved_model(tmp_path):
    estimator = TopologicalAutoencoder(8, widths="16", epochs=5).fit(MATRIX)
    latent = estimator.transform(MATRIX)
    decoded = estimator.inverse_transform(latent)
    assert list(latent.columns) == [f"z{i}" for i in range(1, 9)]
    assert (decoded.index.tolist(), [*decoded]) == (MATRIX.index.tolist(), [*MATRIX])
    error = np.square(np.log1p(decoded) - np.log1p(MATRIX)).mean().sum()
    assert error < 0.7 * np.log1p(MATRIX).var().sum()
    estimator.save(tmp_path)
    pd.testing.assert_frame_equal(
        load_model(tmp_path).embed(MATRIX).table[latent.columns], latent, atol=1e-5
    )


def test_vae_generates_values_in_the_unit_interval():
    betas = MATRIX.rank(pct=True)
    generated = VariationalAutoencoder(4, epochs=3).fit(betas).sample(20)
    assert generated.shape == (20, 300)
    assert 0 <= generated.min(axis=None) < generated.max(axis=None) <= 1
    assert generated.std().min() > 0


def test_invalid_parameter_raises_user_error():
    with pytest.raises(UserError, match=r"metric must be .*got 'cosin'"):
        TopologicalAutoencoder(metric="cosin").fit(MATRIX)


@pytest.mark.parametrize("first_name", [0, 1, 1000])
def test_numeric_feature_names_stay_aligned(first_name, tmp_path):
    numbered = MATRIX.set_axis(range(first_name, first_name + 300), axis=1)
    estimator = TopologicalAutoencoder(4, widths="8", epochs=1).fit(numbered)
    estimator.save(tmp_path)
    embedded = load_model(tmp_path).embed(numbered.iloc[:, ::-1]).table.filter(like="z")
    pd.testing.assert_frame_equal(embedded, estimator.transform(numbered), atol=1e-5)


def test_transform_warns_about_another_scale():
    estimator = TopologicalAutoencoder(4, widths="8", epochs=1).fit(MATRIX)
    with pytest.warns(UserWarning, match="scale of X differs"):
        estimator.transform(np.log2(MATRIX + 1))
