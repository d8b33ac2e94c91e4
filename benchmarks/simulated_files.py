"""Large simulated matrices as Parquet files with their sheets."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from tune_tae.io.datasets.simulated import simulate_dataset


def simulate_betas(sample_count: int, cpg_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Bimodal betas from 20 factors, and a label that follows the first."""
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((sample_count, 20), dtype=np.float32)
    logits = factors @ (rng.standard_normal((20, cpg_count), dtype=np.float32) * 0.25)
    logits += rng.choice(np.float32([-2.5, 0, 2.5]), cpg_count)
    for row in logits:
        row += 0.4 * rng.standard_normal(cpg_count, dtype=np.float32)
    return expit(logits, out=logits), np.where(factors[:, 0] > 0.5, "tumor", "normal")


def write_cohort(
    directory: Path, kind: str, sample_count: int, feature_count: int
) -> tuple[Path, Path]:
    """Write features as rows. The sheet has a class, a number and a survival."""
    matrix = directory / f"simulated-{kind}-{sample_count}x{feature_count}.parquet"
    sheet = matrix.with_suffix(".tsv")
    if not sheet.exists():
        directory.mkdir(parents=True, exist_ok=True)
        if kind == "betas":
            values, tissue = simulate_betas(sample_count, feature_count)
        else:
            cohort = simulate_dataset(sample_count, feature_count)
            values, tissue = cohort.X, cohort.obs["tissue"].to_numpy()
        ids = pd.Index([f"simulated{number}" for number in range(sample_count)], name="sample")
        features = pd.Index([f"feature{number}" for number in range(feature_count)], name="gene")
        frame = pd.DataFrame(values.T, index=features, columns=ids)
        frame.to_parquet(matrix, use_dictionary=False, compression=None)
        rng, signal = np.random.default_rng(1), pd.Series(values[:, 0]).rank(pct=True).to_numpy()
        columns = {
            "tissue": tissue,
            "age": (40 + 30 * signal + rng.normal(0, 5, sample_count)).round(),
            "days": rng.exponential(1000 * np.exp(-2 * signal)).round(),
            "event": (rng.random(sample_count) < 0.6).astype(int),
        }
        pd.DataFrame(columns, index=ids).to_csv(sheet, sep="\t")
    return matrix, sheet
