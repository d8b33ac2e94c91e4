"""Time to read and to preprocess TCGA-BRCA's gzipped TSV, compared with parsing it in pandas."""

from functools import partial

import pandas as pd

from benchmarks import harness
from tune_tae.core.options import SearchOptions
from tune_tae.core.space_parsing import load_space
from tune_tae.io import read_dataset
from tune_tae.workflow.prepare import prepare_folds
from tune_tae.workflow.prepare_run import prepare_search


def main() -> None:
    parser = harness.create_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    matrix_path, sheet_path = harness.get_cohort_files("brca", arguments.data_dir)
    options = SearchOptions(
        data=str(matrix_path), samples=str(sheet_path), label="tissue", test_fraction=0.2
    )

    def prepare_trial_data() -> None:
        prepare_folds(prepare_search(options, load_space("coast"), {}), options)

    parse_matrix = partial(pd.read_csv, matrix_path, sep="\t", index_col=0)
    jobs = {
        "pandas, c": partial(parse_matrix, engine="c"),
        "pandas, pyarrow": partial(parse_matrix, engine="pyarrow"),
        "reading": partial(read_dataset, matrix_path, sheet_path),
        "reading and preprocessing": prepare_trial_data,
    }
    seconds = harness.measure_best_seconds(jobs, arguments.repeats)
    seconds["target"] = 1.5 * min(seconds["pandas, c"], seconds["pandas, pyarrow"]) + 3
    harness.print_table({"seconds": seconds}, 2)


if __name__ == "__main__":
    main()
