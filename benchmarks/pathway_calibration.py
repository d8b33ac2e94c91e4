"""Calibration, power and time of the pathway test, on a finished search of TCGA-BRCA.

The exit status is 1 if more than 7.5% of the coin-flip labels give any q < 0.05, or if a known
pathway is lost.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.api import interpret_groups
from benchmarks import harness
from tune_tae.runs.model_lookup import find_model
from tune_tae.runs.stored_tables import load_sample_sheet

MAX_FALSE_POSITIVE_RATE = 3 / 40
HALLMARK, REACTOME = "h.all.v7.0.symbols.gmt", "ReactomePathways.gmt"
KNOWN_PATHWAYS = [
    ("subtype", ("LumA", "Basal"), HALLMARK, "HALLMARK_ESTROGEN_RESPONSE_EARLY"),
    ("tissue", ("tumor", "normal"), HALLMARK, "HALLMARK_G2M_CHECKPOINT"),
    ("subtype", ("LumA", "Basal"), REACTOME, "Estrogen-dependent gene expression"),
]


def main() -> int:
    parser = harness.create_parser(__doc__)
    parser.add_argument("--run", type=Path, help="a finished search of BRCA; by default a new one")
    parser.add_argument("--labels", type=int, default=40, help="number of coin-flip labels")
    parser.add_argument("--method", choices=["centroid", "svm"], default="centroid")
    arguments = parser.parse_args()
    run_path = arguments.run
    if run_path is None:
        run_path = harness.get_results_directory(arguments) / "brca"
        harness.ensure_search(run_path, *harness.get_cohort_options("brca", arguments.data_dir))
    model, run = find_model(run_path)
    assert run is not None

    def compute_pathways(
        label: str, between: tuple[str, str], gmt_name: str, samples: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        gmt_path = arguments.data_dir / "gene_sets" / gmt_name
        result = interpret_groups(
            (model, run),
            label,
            between,
            method=arguments.method,
            gene_sets=gmt_path,
            samples=samples,
        )
        assert result.pathways is not None
        return result.pathways

    sheet, rng, minima = load_sample_sheet(run), np.random.default_rng(0), []
    patients = pd.factorize(sheet["patient"])[0]
    for index in range(arguments.labels):
        # Alternate between one flip for each patient and one for each sample.
        flips = rng.choice(["heads", "tails"], len(sheet))
        samples = sheet[[]].assign(coin=flips[patients] if index % 2 else flips)
        pathways = compute_pathways("coin", ("heads", "tails"), HALLMARK, samples)
        minima.append(pathways[["q", "overlap_p"]].min())
    smallest = pd.DataFrame(minima)
    false_positive_count = (smallest["q"] < 0.05).sum()
    print(
        f"Coin-flip labels with any q < 0.05: {false_positive_count} of {arguments.labels} "
        f"(median smallest overlap_p: {smallest['overlap_p'].median():.1g})"
    )

    is_lost = False
    for label, between, gmt_name, gene_set in KNOWN_PATHWAYS:
        start = time.process_time()
        pathways = compute_pathways(label, between, gmt_name)
        q = pathways.set_index(["side", "gene_set"]).loc[(between[0], gene_set), "q"]
        is_lost |= q >= 0.05
        print(
            f"{' against '.join(between)}, {gene_set}: q = {q:.1g} "
            f"({time.process_time() - start:.1f} CPU s without imports and pages)"
        )
    return int(is_lost or false_positive_count > MAX_FALSE_POSITIVE_RATE * arguments.labels)


if __name__ == "__main__":
    sys.exit(main())
