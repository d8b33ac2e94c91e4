import itertools

import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform
from scipy.special import softmax

from tune_tae.losses.sinkhorn import compute_sinkhorn_divergence

STRICT_LIMITS = {"tolerance": 1e-9, "max_iterations": 20_000}


def create_problem(seed, point_count=7, pair_count=3, logit_scale=1):
    generator = np.random.default_rng(seed)
    cost = squareform(pdist(generator.normal(size=(point_count, 2))))
    p, q = softmax(generator.normal(0, logit_scale, (2, pair_count, point_count)), axis=-1)
    return p, q, cost / cost.max()


def compute_pot_transport(a, b, cost, epsilon):
    plan = ot.sinkhorn(a, b, cost, epsilon, "sinkhorn_log", 1000, stopThr=1e-7, warn=False)
    return np.sum(plan * cost) + epsilon * np.sum(plan * np.log(plan / np.outer(a, b)))


@pytest.mark.parametrize("epsilon", [0.5, 0.1, 0.03])
def test_divergence_matches_pot_on_arrays_and_tensors(epsilon):
    p, q, cost = create_problem(0, pair_count=2)
    expected = [
        compute_pot_transport(a, b, cost, epsilon)
        - (compute_pot_transport(a, a, cost, epsilon) + compute_pot_transport(b, b, cost, epsilon))
        / 2
        for a, b in zip(p, q, strict=True)
    ]
    for convert, is_relaxed in itertools.product((np.asarray, torch.tensor), (False, True)):
        actual = compute_sinkhorn_divergence(
            *map(convert, (p, q, cost)),
            epsilon=epsilon,
            over_relaxation=is_relaxed,
            **STRICT_LIMITS,
        )
        assert actual.error <= 1e-9
        assert actual.values.tolist() == pytest.approx(expected, abs=2e-5)


def test_gradients_match_finite_differences():
    p, q, cost = create_problem(1)
    p_step, q_step = (1e-6 * (each - 1 / 7) for each in create_problem(2)[:2])
    before, center, after = (
        compute_sinkhorn_divergence(p + sign * p_step, q + sign * q_step, cost, **STRICT_LIMITS)
        for sign in (-1, 0, 1)
    )
    derivatives = (center.p_gradient * p_step + center.q_gradient * q_step).sum(axis=1)
    assert derivatives == pytest.approx((after.values - before.values) / 2, rel=1e-4)


@given(st.integers(0, 1000), st.integers(2, 30))
def test_divergence_is_zero_for_equal_inputs_and_otherwise_positive_and_symmetric(seed, size):
    p, q, cost = create_problem(seed, size)
    assert np.abs(compute_sinkhorn_divergence(p, p, cost).values).max() < 1e-5
    forward, reverse = (
        compute_sinkhorn_divergence(
            *pair, cost, epsilon=0.3, tolerance=1e-7, max_iterations=500
        ).values
        for pair in [(p, q), (q, p)]
    )
    assert (forward > 0).all()
    assert np.allclose(forward, reverse, atol=1e-8)


@given(st.integers(0, 1000), st.sampled_from([1 / 30, 0.05, 0.1]))
def test_over_relaxation_converges_in_float32_for_concentrated_marginals(seed, epsilon):
    problem = (each.astype(np.float32) for each in create_problem(seed, 20, logit_scale=30))
    result = compute_sinkhorn_divergence(
        *problem, epsilon=epsilon, max_iterations=2000, over_relaxation=True
    )
    assert result.error <= 1e-3
    assert np.isfinite(result.q_gradient).all()


def test_sinkhorn_reports_non_convergence_for_small_epsilon():
    p, q, cost = (torch.tensor(each).float() for each in create_problem(2))
    p[:, 0] = 0
    result = compute_sinkhorn_divergence(p / p.sum(1, keepdim=True), q, cost, epsilon=1e-4)
    assert result.values.isfinite().all()
    assert result.error > 1e-3
