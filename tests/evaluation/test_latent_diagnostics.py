import numpy as np
import pytest

from tune_tae.evaluation.degeneracy import compute_effective_rank, detect_latent_collapse
from tune_tae.evaluation.variance import compute_variance_explained


def test_only_collapsed_latent_spaces_are_flagged():
    full_rank = np.random.default_rng(0).normal(size=(500, 8))
    assert compute_effective_rank(full_rank) == pytest.approx(8, abs=0.1)
    assert detect_latent_collapse(compute_effective_rank(full_rank), 8) == ""
    assert detect_latent_collapse(compute_effective_rank(full_rank[:, :1]), 1) == ""
    for collapsed in (np.full((500, 8), 3.0), full_rank[:, :1] * np.ones(8) + 1e-3 * full_rank):
        assert detect_latent_collapse(compute_effective_rank(collapsed), 8) == "latent collapsed"


def test_variance_explained_is_adjusted_for_the_category_count():
    batch = np.arange(4000) % 40
    noise = np.random.default_rng(0).normal(size=(4000, 3))
    shifted = noise + np.where(batch % 2, 1, -1)[:, None]
    assert compute_variance_explained(noise, batch) < 0.005
    assert compute_variance_explained(shifted, batch) == pytest.approx(0.5, abs=0.02)
