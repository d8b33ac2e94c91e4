"""Arguments, public cohorts and timing that the benchmarks share."""

import argparse
import contextlib
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil

from tune_tae import SearchResult, open_run

COHORTS = {
    "brca": ("tcga_brca.tsv.gz", "tissue"),
    "luad": ("tcga_luad.parquet", "tissue"),
    "methylation": ("tcga_brca_meth450k_chr1.parquet", "er_status"),
    "ovarian": ("ov_consensus_71genes.parquet", "subtype"),
    "bladder": ("bladderbatch.parquet", "cancer"),
}


class Measurement(NamedTuple):
    seconds: float
    peak_gb: float
    """Of the command and all its descendants, with shared pages counted once."""


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data-dir", type=Path, default=Path("../shared/data"))
    parser.add_argument("--results", type=Path, help="keeps the runs, and reuses those it holds")
    return parser


def get_results_directory(arguments: argparse.Namespace) -> Path:
    return arguments.results or Path(tempfile.mkdtemp(prefix="tune-tae-benchmark-"))


def get_cohort_files(name: str, directory: Path) -> tuple[Path, Path]:
    matrix = COHORTS[name][0]
    return directory / matrix, directory / f"{matrix.split('.')[0]}.samples.tsv"


def get_cohort_options(name: str, directory: Path) -> list[object]:
    matrix, sheet = get_cohort_files(name, directory)
    return ["--data", matrix, "--samples", sheet, "--label", COHORTS[name][1]]


def get_cpu_name() -> str:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().split("\n\n")[0].splitlines() if path.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    if "model name" not in fields:
        return platform.processor()
    return (
        f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"
    )


def build_command(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", module, *map(str, arguments)]


def build_search_command(run: Path, *options: object) -> list[str]:
    return build_command("tune_tae.search", "--results", run.parent, "--name", run.name, *options)


def ensure_search(run: Path, *options: object) -> SearchResult:
    """Run or resume a search, unless the directory `run` holds it finished."""
    if not (run.exists() and open_run(run).run.is_finished):
        command = build_search_command(run, *options, *["--resume"] * run.exists())
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return open_run(run)


def measure_memory_gb(process: psutil.Process) -> float:
    """Return the proportional set size of `process` and its descendants."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                total += member.memory_full_info().pss
    return total / 1e9


def measure_command(
    command: list[str],
    *,
    interval: float = 1.0,
    on_sample: Callable[[float], None] = lambda _: None,
    cwd: Path | None = None,
) -> Measurement:
    """Run `command`, and sample its memory every `interval` seconds."""
    start, peak_gb = time.perf_counter(), 0.0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, cwd=cwd) as process:
        while True:
            try:
                exit_status = process.wait(interval)
                break
            except psutil.TimeoutExpired:
                on_sample(memory_gb := measure_memory_gb(process))
                peak_gb = max(peak_gb, memory_gb)
    if exit_status:
        raise subprocess.CalledProcessError(exit_status, command)
    return Measurement(time.perf_counter() - start, peak_gb)


def measure_best_seconds(
    jobs: Mapping[str, Callable[[], object]], repeats: int
) -> dict[str, float]:
    """Alternate between the jobs, so that a period of load does not affect only one of them."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(repeats):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def measure_plain_epoch_seconds(loss: str, sample_count: int, gene_count: int) -> float:
    shape = ["--samples", sample_count, "--genes", gene_count]
    command = build_command("benchmarks.plain_tae", "--loss", loss, "--epochs", 3, *shape)
    return float(subprocess.check_output(command, text=True).split()[-1])


def print_table(rows: object, digits: int = 3) -> None:
    print(pd.DataFrame(rows).round(digits).to_string(), end="\n\n", flush=True)
