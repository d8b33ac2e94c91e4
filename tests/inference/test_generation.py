from dataclasses import replace

import numpy as np
import pytest
from scipy import special

from tests.inference.cohorts import simulate_cohort
from tune_tae import UserError, VariationalAutoencoder

LOGGED = simulate_cohort()[0]
MATRICES = {"logged": LOGGED, "betas": special.expit(LOGGED - 8)}


@pytest.fixture(scope="module", params=MATRICES)
def fitted(request):
    matrix = MATRICES[request.param]
    return matrix, VariationalAutoencoder(latent_dim=8, epochs=10, device="cpu").fit(matrix).model_


def test_generated_samples_match_the_training_moments_and_correlations(fitted):
    matrix, model = fitted
    generated = model.sample(1000)
    assert (generated.var() / matrix.var()).between(0.65, 1.25).all()
    assert generated.var().sum() == pytest.approx(matrix.var().sum(), rel=0.1)
    assert ((generated.mean() - matrix.mean()) / matrix.std()).abs().max() < 0.25
    pairs = np.triu_indices(300, 1)
    correlations = [np.corrcoef(table.T)[pairs] for table in (generated, matrix)]
    assert np.corrcoef(correlations)[0, 1] > 0.9


def test_model_without_calibration_matches_the_training_variance(fitted):
    matrix, model = fitted
    generated = replace(model, factor_model=None).sample(500)
    assert generated.var().sum() == pytest.approx(matrix.var().sum(), rel=0.15)


def test_seed_determines_the_samples(fitted):
    _, model = fitted
    assert model.sample(3, seed=1).equals(model.sample(3, seed=1))
    assert not model.sample(3, seed=1).equals(model.sample(3, seed=2))
    with pytest.raises(UserError, match="--count must be from 1"):
        model.sample(0)
