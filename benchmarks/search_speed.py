"""Searches from command to report, alternating between version 0.1.0 and this checkout.

Create the baseline with ``git worktree add ../tune-tae-0.1.0 3182f70``. It needs plotly, from
the ``benchmarks`` extra. Run nothing else on the machine meanwhile.
"""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import harness
from tune_tae import open_run
from tune_tae.core.threads import count_available_cpus

METRICS = ["neighbor_recall", "reconstruction_r2"]
CHECKOUT = Path(__file__).resolve().parents[1]
STUDY_OPTIONS = ["--space", "study", "--test-fraction", 0, "--no-prune"]
SUPERVISED_OPTIONS = [
    *("--label", "subtype", "--target", "er", "--target", "tp53", "--target", "purity"),
    *("--target", "age", "--survival", "PFI.time,PFI", "--supervised", "--folds", 5),
    *("--test-fraction", 0, "--space", "full", "--set", "latent_dim=16"),
]


def measure_search(checkout: Path, run: Path, options: list[object]) -> dict[str, Any]:
    """Time a search with the code of `checkout`, unless `run` holds a timed one already."""
    timing_path = run.with_name(f"{run.name}.timing.json")
    if not timing_path.exists():
        command = harness.build_search_command(run, *options, "--device", "cpu")
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        start = time.perf_counter()
        subprocess.run(
            command, check=True, cwd=checkout, env=environment, stdout=subprocess.DEVNULL
        )
        timing_path.write_text(json.dumps(time.perf_counter() - start))
    result = open_run(run)
    row = {"seconds": json.loads(timing_path.read_text())}
    print(f"{run.name}: {row['seconds']:.1f} s", flush=True)
    if "study" in options:
        epoch_count = sum(
            trial.history[-1]["epoch"]
            for trial in result.run.load_trials()
            if not trial.is_replicate
        )
        return row | {"epochs": epoch_count, "mean_score": result.table["score"].mean()}
    chosen, pca = (result.test_results.loc[method, METRICS] for method in ("chosen", "pca"))
    latent_dim = result.run.manifest.selected_trial["settings"]["latent_dim"]
    return row | {"latent_dim": latent_dim, **chosen, **(chosen - pca).add_suffix("_vs_pca")}


def main() -> None:
    parser = harness.create_parser(__doc__)
    parser.add_argument("--baseline", type=Path, required=True, help="a checkout of version 0.1.0")
    names = ["brca", "luad", "study", "supervised"]
    parser.add_argument("--cases", nargs="+", default=names, choices=names)
    parser.add_argument("--splits", type=int, default=3, help="of each full search")
    parser.add_argument("--repeats", type=int, default=1, help="of the other searches")
    parser.add_argument("--trials", type=int, help="fewer, for a smoke test")
    arguments = parser.parse_args()
    directory, data = (
        harness.get_results_directory(arguments).resolve(),
        arguments.data_dir.resolve(),
    )
    checkouts = {"0.1.0": arguments.baseline.resolve(), "current": CHECKOUT}
    shared_options = ["--trials", arguments.trials] if arguments.trials else []
    print(f"{harness.get_cpu_name()}, {count_available_cpus()} CPUs")

    def plan_search(case: str, version: str, seed: int) -> tuple[str, list[object]]:
        """Return the run's name and options. The supervised search's baseline is `full` on BRCA."""
        if case == "supervised" and version == "current":
            files = [
                "--data",
                data / "tcga_brca.tsv.gz",
                "--samples",
                data / "tcga_brca.clinical.tsv",
            ]
            return case, [*files, *SUPERVISED_OPTIONS, "--split-seed", seed]
        cohort = "luad" if case == "luad" else "brca"
        options = [*harness.get_cohort_options(cohort, data), "--split-seed", seed]
        return (
            (case, options + STUDY_OPTIONS)
            if case == "study"
            else (cohort, [*options, "--space", "full"])
        )

    for case in arguments.cases:
        rows = {}
        for seed in range(arguments.splits if case in harness.COHORTS else arguments.repeats):
            for version in list(checkouts)[:: -1 if seed % 2 else 1]:
                name, options = plan_search(case, version, seed)
                run = directory / f"{name}-{seed}-{version}"
                rows[version, seed] = measure_search(
                    checkouts[version], run, options + shared_options
                )
        table = pd.DataFrame(rows).T.sort_index().astype(float)
        means = table.groupby(level=0).mean()
        harness.print_table(table)
        harness.print_table(means)
        ratio = means.loc["0.1.0", "seconds"] / means.loc["current", "seconds"]
        print(f"{case}: {ratio:.2f} times as fast as 0.1.0\n", flush=True)


if __name__ == "__main__":
    main()
