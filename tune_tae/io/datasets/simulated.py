"""A simulated cohort with the dimensions of the COAST study's, for running without data."""

import numpy as np
import pandas as pd

from tune_tae.core.dataset import Dataset

_NORMAL_FRACTION = 0.093
_SUBTYPE_FRACTIONS = {"A": 0.5, "B": 0.22, "C": 0.19, "D": 0.09}
_SITE_COUNT, _PROGRAM_COUNT, _DRIVER_COUNT = 31, 150, 12


def simulate_dataset(n_samples: int = 1215, n_genes: int = 20862, seed: int = 0) -> Dataset:
    """Simulate TPM from gene programs that depend nonlinearly on a few latent drivers.

    A tumor lies between the normal centroid and its subtype's centroid according to its purity,
    so the least pure tumors overlap the normal samples. Site effects and noise are added.

    Parameters
    ----------
    n_samples, n_genes : int
    seed : int

    Returns
    -------
    Dataset
        ``X`` has shape (n_samples, n_genes). ``obs`` has the columns ``patient``, ``tissue``,
        ``subtype`` and ``site``.
    """
    rng = np.random.default_rng(seed)
    normal_count = round(_NORMAL_FRACTION * n_samples)
    tumor_count = n_samples - normal_count
    # Each normal sample shares its patient, and so its site, with a tumor.
    matched_patients = rng.choice(tumor_count, normal_count, replace=False)
    patient = np.concatenate([np.arange(tumor_count), matched_patients])
    is_tumor = np.arange(n_samples) < tumor_count
    subtype = rng.choice(len(_SUBTYPE_FRACTIONS), n_samples, p=list(_SUBTYPE_FRACTIONS.values()))
    site_fractions = rng.dirichlet(np.full(_SITE_COUNT, 3.0))
    site = rng.choice(_SITE_COUNT, tumor_count, p=site_fractions)[patient]

    centroids = 0.9 * rng.standard_normal((len(_SUBTYPE_FRACTIONS), _DRIVER_COUNT))
    centroids += 1.1 * rng.standard_normal(_DRIVER_COUNT)
    purity = np.where(is_tumor, rng.beta(5, 2, n_samples), 0)
    drivers = purity[:, None] * centroids[subtype]
    drivers += 0.8 * rng.standard_normal((n_samples, _DRIVER_COUNT))
    programs = np.tanh(0.4 * drivers @ rng.standard_normal((_DRIVER_COUNT, _PROGRAM_COUNT)))
    programs += 0.6 * rng.standard_normal(programs.shape)
    programs *= np.arange(1, _PROGRAM_COUNT + 1) ** -0.35

    def draw_gene_effects(row_count: int) -> np.ndarray:
        return rng.standard_normal((row_count, n_genes), dtype=np.float32)

    log_expression = programs.astype(np.float32) @ (0.22 * draw_gene_effects(_PROGRAM_COUNT))
    log_expression += 0.12 * draw_gene_effects(_SITE_COUNT)[site] + 0.35 * draw_gene_effects(
        n_samples
    )
    log_expression *= np.exp(0.4 * draw_gene_effects(1)).clip(max=2.5)
    log_expression += 1.9 * draw_gene_effects(1)
    tpm = np.exp(log_expression, out=log_expression)
    tpm *= 1e6 / tpm.sum(axis=1, keepdims=True)

    obs = pd.DataFrame(
        {
            "patient": [f"patient{number:05d}" for number in patient],
            "tissue": np.where(is_tumor, "tumor", "normal"),
            "subtype": np.array([*_SUBTYPE_FRACTIONS, None])[np.where(is_tumor, subtype, -1)],
            "site": [f"site{number:02d}" for number in site],
        },
        index=[f"simulated{number:05d}" for number in range(n_samples)],
        dtype=object,
    )
    return Dataset(tpm, pd.Index([f"simgene{number:05d}" for number in range(n_genes)]), obs)
