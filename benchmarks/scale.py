"""Time and peak memory of each command and Python entry point, on simulated cohorts."""

import sys
from pathlib import Path

import pandas as pd

from benchmarks import harness
from benchmarks.simulated_files import write_cohort

SIZES = {
    "expression": [(60, 22_000), (1200, 22_000), (12_000, 22_000)],
    "betas": [(1230, 48_558), (1230, 485_577)],
}
# Arrow's allocator otherwise keeps the reader's freed buffers, 2.5 times the size of the table.
READ = """import sys, pandas, pyarrow
table = pandas.read_parquet(sys.argv[1]).T
pyarrow.default_memory_pool().release_unused()
"""
ESTIMATOR = f"""{READ}
import tune_tae
model = getattr(tune_tae, sys.argv[2])(epochs=10, device="cpu")
model.inverse_transform(model.fit_transform(table)[:100])
"""
PYTHON_SEARCH = """import sys, tune_tae
matrix, sheet, space, results = sys.argv[1:]
result = tune_tae.run_search(
    data=matrix, samples=sheet, label="tissue", space=space, trials=2, epochs=10, confirm=0,
    results=results, executor="in-process", device="cpu", verbose=False,
)
result.model.embed(matrix), result.study
"""


def build_commands(
    matrix: Path, sheet: Path, output: Path, kind: str, count: int
) -> dict[str, list[str]]:
    build, run, folds = harness.build_command, output / "run", output / "folds"
    space = "vae" if kind == "betas" else "full"
    estimator = "VariationalAutoencoder" if kind == "betas" else "TopologicalAutoencoder"
    files = ["--data", matrix, "--samples", sheet]
    options = [*files, "--label", "tissue", "--space", space, "--trials", 2, "--epochs", 10]
    options += ["--confirm", 0, "--device", "cpu"]
    targets = ["--target", "age", "--survival", "days,event", "--folds", 5, "--test-fraction", 0]
    targets += ["--supervised"] * (space == "full")
    python, vae = [sys.executable, "-c"], run if space == "vae" else output / "vae"
    vae_options = ["vae" if option == space else option for option in options]
    vae_search = {"search --space vae": harness.build_search_command(vae, *vae_options)}
    return {
        "pandas read": [*python, READ, str(matrix)],
        "search --dry-run": build("tune_tae.search", *options, "--dry-run"),
        "search": harness.build_search_command(run, *options, "--folds", 1),
        "search --folds": harness.build_search_command(folds, *options, *targets),
        **({} if vae == run else vae_search),
        "summarize": build("analysis.summarize", folds),
        "compare": build("analysis.compare", run, folds),
        "report --figures": build("analysis.report", folds, "--figures", output / "figures"),
        "interpret": build(
            "analysis.interpret", run, "--label", "tissue", "--between", "tumor", "normal"
        ),
        "cluster": build("analysis.cluster", run, "--out", output / "clusters"),
        "embed": build("tune_tae.embed", run, "--data", matrix, "--out", output / "latent.tsv"),
        "validate": build("analysis.validate", run, *files, "--out", output / "validation"),
        "sample": build("tune_tae.sample", vae, "--count", count, "--out", output / "new.parquet"),
        "export --refit": build("tune_tae.export", run, "--refit", "--out", output / "model"),
        "run_search, embed": [*python, PYTHON_SEARCH, str(matrix), str(sheet), space, str(output)],
        "estimator": [*python, ESTIMATOR, str(matrix), estimator],
    }


def main() -> None:
    parser = harness.create_parser(__doc__)
    parser.add_argument("--kinds", nargs="+", default=[*SIZES], choices=SIZES)
    parser.add_argument("--max-samples", type=int, default=12_000)
    parser.add_argument("--min-samples", type=int, default=0)
    parser.add_argument("--commands", nargs="+", help="the row names to measure; default: all")
    arguments = parser.parse_args()
    directory = harness.get_results_directory(arguments)
    print(harness.get_cpu_name())
    for kind in arguments.kinds:
        for sample_count, feature_count in SIZES[kind]:
            if not arguments.min_samples <= sample_count <= arguments.max_samples:
                continue
            matrix, sheet = write_cohort(directory, kind, sample_count, feature_count)
            commands = build_commands(matrix, sheet, directory / matrix.stem, kind, sample_count)
            names = arguments.commands or list(commands)
            rows = [harness.measure_command(commands[name], interval=0.5) for name in names]
            limit_gb = 3 * 4 * sample_count * feature_count / 1e9 + 2
            print(
                f"simulated {kind}, {sample_count:,} × {feature_count:,}: limit {limit_gb:.1f} GB"
            )
            harness.print_table(pd.DataFrame(rows, index=names), 2)


if __name__ == "__main__":
    main()
