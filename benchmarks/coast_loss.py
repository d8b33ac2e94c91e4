"""COAST's divergence, forward and backward, beside POT and GeomLoss on the same problems.

Each solver gets the loosest setting at which its value and gradient are within 1% of a float64
solution. GeomLoss anneals ε over its iterations and would need hundreds, so it stops early, and
the table gives its error.
"""

import warnings
from collections.abc import Callable
from functools import partial

import ot
import torch
from geomloss import ot as geomloss_ot
from torch import Tensor

from benchmarks import harness
from tune_tae.io.datasets.simulated import simulate_dataset
from tune_tae.losses.arrays import should_use_numpy, view_as_array, view_as_tensor
from tune_tae.losses.distances import (
    compute_max_distance,
    compute_median_distance,
    compute_pairwise_distances,
)
from tune_tae.losses.sinkhorn import compute_sinkhorn_divergence

EPSILON, MAX_RELATIVE_ERROR = 0.1, 0.01
Solver = Callable[[Tensor, Tensor, Tensor, int], Tensor]


def solve_with_tune_tae(p: Tensor, q: Tensor, cost: Tensor, iterations: int) -> Tensor:
    arrays = (view_as_array(tensor, should_use_numpy(tensor)) for tensor in (p, q, cost))
    result = compute_sinkhorn_divergence(*arrays, max_iterations=iterations)
    return (
        (p * view_as_tensor(result.p_gradient) + q * view_as_tensor(result.q_gradient))
        .sum(1)
        .mean()
    )


def create_debiased_solver(transport: Solver) -> Solver:
    def divergence(p: Tensor, q: Tensor, cost: Tensor, iterations: int) -> Tensor:
        cross, self_p, self_q = (
            transport(a, b, cost, iterations) for a, b in [(p, q), (p, p), (q, q)]
        )
        return (cross - (self_p + self_q) / 2).mean()

    return divergence


def solve_with_batched_pot(a: Tensor, b: Tensor, cost: Tensor, iterations: int) -> Tensor:
    with torch.no_grad():
        costs = cost.expand(len(a), -1, -1)
        plan = ot.solve_batch(costs, EPSILON, a, b, max_iter=iterations, tol=0, method="sinkhorn")
        f, g = (EPSILON * (s / m).log() for s, m in zip(plan.potentials, (a, b), strict=True))
    return (a * f + b * g).sum(dim=1)


def solve_with_pot_by_row(a: Tensor, b: Tensor, cost: Tensor, iterations: int) -> Tensor:
    arrays = a.detach().numpy(), b.detach().numpy()
    logs = [
        ot.sinkhorn(
            first, second, cost.numpy(), EPSILON, numItermax=iterations, stopThr=0, log=True
        )[1]
        for first, second in zip(*arrays, strict=True)
    ]
    u, v = (torch.stack([torch.from_numpy(log[key]) for log in logs]) for key in "uv")
    return EPSILON * (a * (u / a.detach()).log() + b * (v / b.detach()).log()).sum(dim=1)


def solve_with_geomloss(a: Tensor, b: Tensor, cost: Tensor, iterations: int) -> Tensor:
    with torch.no_grad():
        costs = cost.expand(len(a), -1, -1)
        plan = geomloss_ot.solve_batch(costs, reg=EPSILON, a=a, b=b, max_iter=iterations)
    return (a * plan.potential_a + b * plan.potential_b).sum(dim=1)


def compute_value_and_gradient(
    solver: Solver, p: Tensor, logits: Tensor, cost: Tensor, iterations: int
) -> tuple[Tensor, Tensor]:
    logits = logits.detach().requires_grad_()
    value = solver(p, logits.softmax(dim=1), cost, iterations)
    return value.detach(), torch.autograd.grad(value, logits)[0]


def create_problem(size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Simulated expression against a random 16-dimensional projection of it."""
    inputs = torch.from_numpy(simulate_dataset(size, 2000).X).log1p()
    projection = torch.randn(2000, 16, generator=torch.Generator().manual_seed(0))
    latent = (inputs - inputs.mean(dim=0)) @ projection
    distances = [compute_pairwise_distances(points, "cosine") for points in (inputs, latent)]
    # The baselines divide by the marginals, so the diagonal gets a negligible mass.
    p, q = ((-((d / compute_median_distance(d)) ** 2) / 2).fill_diagonal_(-25) for d in distances)
    return p.softmax(dim=1), q, distances[0] / compute_max_distance(distances[0])


def main() -> None:
    warnings.simplefilter("ignore")
    baselines = {
        "POT, batched": solve_with_batched_pot,
        "POT, by row": solve_with_pot_by_row,
        "GeomLoss": solve_with_geomloss,
    }
    solvers = {"tune-tae": solve_with_tune_tae} | {
        name: create_debiased_solver(each) for name, each in baselines.items()
    }
    for size, repeats in [(64, 30), (256, 2)]:
        problem = create_problem(size)
        exact = compute_value_and_gradient(
            solvers["POT, by row"], *(t.double() for t in problem), 300
        )
        jobs, rows = {}, {}
        for name, solver in solvers.items():
            for iterations in range(3, 22, 3):
                jobs[name] = partial(compute_value_and_gradient, solver, *problem, iterations)
                pairs = zip(jobs[name](), exact, strict=True)
                error = max(
                    float((actual - expected).norm() / expected.norm())
                    for actual, expected in pairs
                )
                if error <= MAX_RELATIVE_ERROR:
                    break
            rows[name] = {"iterations": iterations, "error": error}
        seconds = harness.measure_best_seconds(jobs, repeats)
        for name, row in rows.items():
            row |= {"ms": 1e3 * seconds[name], "× tune-tae": seconds[name] / seconds["tune-tae"]}
        print(f"batch {size}")
        harness.print_table(rows, 4)


if __name__ == "__main__":
    main()
