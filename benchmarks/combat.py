"""Time of ComBat on the sites of TCGA-BRCA, against the implementations of inmoose and scanpy."""

import logging
import warnings

import anndata
import numpy as np
import pandas as pd
import scanpy
from inmoose.pycombat import pycombat_norm

from benchmarks import harness
from tune_tae.io import read_dataset
from tune_tae.preprocessing.combat import ComBat


def main() -> None:
    arguments = harness.create_parser(__doc__).parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    dataset = read_dataset(*harness.get_cohort_files("brca", arguments.data_dir))
    site = dataset.obs["site"]
    is_used = (site.map(site.value_counts()) > 1).to_numpy()
    values, batch = np.ascontiguousarray(np.log1p(dataset.X[is_used])), site[is_used].to_numpy()
    # The implementations differ on genes that are constant within a batch, so those are dropped.
    values = values[:, (pd.DataFrame(values).groupby(batch).std() > 0).all().to_numpy()].copy()

    def adjust_with_tune_tae() -> np.ndarray:
        adjusted = values.copy()
        ComBat.fit(values, batch).adjust_values(adjusted, batch)
        return adjusted

    def adjust_with_scanpy() -> np.ndarray:
        adata = anndata.AnnData(values.copy(), obs=pd.DataFrame({"batch": pd.Categorical(batch)}))
        return scanpy.pp.combat(adata, inplace=False)

    functions = {
        "tune-tae": adjust_with_tune_tae,
        "inmoose": lambda: np.asarray(pycombat_norm(values.T.copy(), list(batch))).T,
        "scanpy": adjust_with_scanpy,
    }
    differences = {
        name: np.abs(function() - adjust_with_tune_tae()).max()
        for name, function in functions.items()
    }
    seconds = pd.Series(harness.measure_best_seconds(functions, 2))
    print(f"{values.shape[0]:,} samples × {values.shape[1]:,} genes")
    ratios = seconds / seconds["tune-tae"]
    harness.print_table(
        {"seconds": seconds, "× tune-tae": ratios, "largest difference": differences}, 4
    )


if __name__ == "__main__":
    main()
