"""The 27-trial study from file to table, beside the plain PyTorch baseline at the same shape."""

from itertools import pairwise

import numpy as np

from benchmarks import harness
from tune_tae import open_run
from tune_tae.core.threads import count_available_cpus
from tune_tae.training.torch_settings import limit_threads

BATCH_SIZE = 64


def measure_product_seconds(input_count: int, latent_dim: int) -> float:
    """Return the time of one step's matrix products alone, on one thread."""
    generator = np.random.default_rng(0)
    layers = [
        [
            generator.standard_normal(shape, dtype=np.float32)
            for shape in [(BATCH_SIZE, fan_in), (fan_out, fan_in), (BATCH_SIZE, fan_out)]
        ]
        for fan_in, fan_out in pairwise(
            [input_count, 1024, 256, latent_dim, 256, 1024, input_count]
        )
    ]

    def compute_products() -> None:
        for depth, (inputs, weights, gradient) in enumerate(layers):
            np.matmul(inputs, weights.T)
            np.matmul(gradient.T, inputs)
            if depth:
                np.matmul(gradient, weights)

    with limit_threads(1):
        return harness.measure_best_seconds({"step": compute_products}, 200)["step"]


def main() -> None:
    arguments = harness.create_parser(__doc__).parse_args()
    run = harness.get_results_directory(arguments) / "study-speed"
    options = harness.get_cohort_options("brca", arguments.data_dir)
    options += ["--space", "study", "--test-fraction", 0, "--no-prune", "--device", "cpu"]
    seconds, peak_gb = harness.measure_command(
        harness.build_search_command(run, *options), interval=2
    )

    preprocessing = open_run(run).run.manifest.preprocessing
    shape = sum(preprocessing["samples"].values()), preprocessing["features"]
    coast, mse = (harness.measure_plain_epoch_seconds(loss, *shape) for loss in ("coast", "mse"))
    plain_seconds = 1800 * coast + 900 * mse
    step_count = 2700 * preprocessing["samples"]["train"] / BATCH_SIZE
    step_seconds = measure_product_seconds(preprocessing["components"], 32)
    product_seconds = step_count * step_seconds / count_available_cpus()
    print(harness.get_cpu_name())
    print(f"plain: {coast:.2f} s a COAST epoch, {mse:.2f} s an MSE epoch, {plain_seconds:,.0f} s")
    print(
        f"tune-tae: {seconds:.1f} s, {peak_gb:.2f} GB, {plain_seconds / seconds:.0f} times as fast"
    )
    print(f"its matrix products alone: {product_seconds:.1f} s")


if __name__ == "__main__":
    main()
