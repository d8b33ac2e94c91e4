"""Evaluation protocols: the leak-free default, and the procedure of the COAST study."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class EvaluationProtocol:
    """How a run splits, preprocesses and ranks.

    Attributes
    ----------
    default_objective : str
        Ranking metric unless ``--objective`` is given.
    epoch_metric : str or None
        Metric that selects a trial's epoch; None uses the ranking metric.
    allows_pruning : bool
        Whether trials of a sampled space may stop early.
    splits_by_sample : bool
        Whether the split is one training and one validation set that ignore subjects.
    preprocesses_all_samples : bool
        Whether preprocessing is fitted on all samples, with the label as ComBat's covariate, and
        batches of one sample are dropped.
    log_mode : {"all", "selective"}
        Whether every feature is log-transformed, or only skewed ones.
    loss_scale : {"variance", "features"}
        Whether the reconstruction error is divided by the variance or by the feature count.
    uses_plain_probe : bool
        Whether the label's metrics come from an unweighted probe on the unscaled latent space.
    caveats : tuple of str
        Sentences that every output must include.
    """

    name: str
    default_objective: str = "score"
    epoch_metric: str | None = None
    allows_pruning: bool = True
    splits_by_sample: bool = False
    preprocesses_all_samples: bool = False
    log_mode: Literal["all", "selective"] = "all"
    loss_scale: Literal["variance", "features"] = "variance"
    uses_plain_probe: bool = False
    caveats: tuple[str, ...] = ()


DEFAULT_PROTOCOL = EvaluationProtocol("default")
STUDY_PROTOCOL = EvaluationProtocol(
    "study",
    default_objective="plain_accuracy",
    epoch_metric="total_loss",
    allows_pruning=False,
    splits_by_sample=True,
    preprocesses_all_samples=True,
    log_mode="selective",
    loss_scale="features",
    uses_plain_probe=True,
    caveats=(
        "Study protocol: labels reached the validation set, so these figures reproduce the study "
        "and do not estimate performance on new samples.",
    ),
)
PROTOCOLS = {protocol.name: protocol for protocol in (DEFAULT_PROTOCOL, STUDY_PROTOCOL)}
