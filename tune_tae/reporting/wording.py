"""Names of metrics, methods and held-out samples in sentences."""

import math
from typing import Literal

import pandas as pd

from tune_tae.core.options import SearchOptions
from tune_tae.runs.records import RunManifest

METHOD_TITLES = {
    "chosen": "chosen model",
    "pca": "PCA",
    "pls": "PLS",
    "all_features": "all features",
}
_METRIC_TITLES = {
    "reconstruction_r2": "reconstruction R²",
    "r2": "R²",
    "c_index": "C-index",
    "auc": "AUC",
    "kl_loss": "KL loss",
    "pca_skip": "PCA skip",
    "latent_dim": "latent dimension",
    "supervised_dims": "supervised dimensions",
}

EvaluationSet = Literal["test", "out-of-fold", "validation"]


def format_metric_name(name: str) -> str:
    """Return a metric or hyperparameter name as words.

    >>> format_metric_name("neighbor_recall"), format_metric_name("OS_event/c_index")
    ('neighbor recall', 'C-index of OS_event')
    """
    target, _, metric = name.rpartition("/")
    title = _METRIC_TITLES.get(metric, metric.replace("_", " "))
    return f"{title} of {target}" if target else title


def format_estimate(value: float, low: float, high: float, *, spec: str = "z.3f") -> str:
    """Return ``value`` with its interval, or alone if the interval is NaN.

    >>> format_estimate(0.5, -0.25, 0.75, spec="+.2f")
    '+0.50 (-0.25 to +0.75)'
    """
    if math.isnan(value):
        return ""
    return f"{value:{spec}}" + ("" if math.isnan(low) else f" ({low:{spec}} to {high:{spec}})")


def join_phrases(phrases: list[str]) -> str:
    """Join with commas and a final "and".

    >>> join_phrases(["a", "b", "c"]), join_phrases(["a"])
    ('a, b and c', 'a')
    """
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def get_fold_count(manifest: RunManifest) -> int:
    """Return the number of folds, which is 1 for a single validation set."""
    return manifest.preprocessing.get("folds", 1)


def get_ranking_set(manifest: RunManifest) -> EvaluationSet:
    """Return the adjective of the samples on which the trials are ranked."""
    return "out-of-fold" if get_fold_count(manifest) > 1 else "validation"


def get_evaluation_set(manifest: RunManifest) -> EvaluationSet:
    """Return the adjective of the samples on which the selected model is reported."""
    return "test" if manifest.preprocessing["samples"].get("test") else get_ranking_set(manifest)


def is_selection_corrected(manifest: RunManifest, test_results: pd.DataFrame) -> bool:
    """Return whether the ranking metric has values per sample, which the bias correction needs."""
    return SearchOptions.parse_values(manifest.options).ranking_metric in {
        "score",
        *test_results.columns,
    }
