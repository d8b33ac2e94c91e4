"""Validation of ``--objective`` against what a run's trials will report."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tune_tae.core.errors import UserError
from tune_tae.core.metrics import EMBEDDING_METRICS, METRICS, TARGET_SEPARATOR, get_metric_spec
from tune_tae.core.search_space import SearchSpace

if TYPE_CHECKING:
    from tune_tae.evaluation.targets import Target

_ALWAYS_REPORTED = (
    *("score", *EMBEDDING_METRICS, "distance_correlation", "effective_rank"),
    *("total_loss", "training_loss"),
)


def normalize_objective(objective: str) -> str:
    """Lowercase the metric of ``metric`` or ``TARGET/metric``; a target's name keeps its case."""
    target_name, separator, metric_name = objective.rpartition(TARGET_SEPARATOR)
    return target_name + separator + metric_name.lower()


def validate_objectives(objectives: Sequence[str], space: SearchSpace) -> None:
    """Raise a `UserError` if an objective is neither a target's metric nor reported by `space`."""
    reported = list(dict.fromkeys([*_ALWAYS_REPORTED, *space.get_metric_names()]))
    for objective in objectives:
        spec = get_metric_spec(objective)
        if objective not in reported and not (spec and spec.target_kind):
            target_metrics = [name for name, each in METRICS.items() if each.target_kind]
            raise UserError(
                f"--objective {objective!r} is not reported by this search space; choose from "
                f"{', '.join([*reported, *target_metrics])}"
            )


def validate_target_objectives(objectives: Sequence[str], targets: Sequence["Target"]) -> None:
    """Raise a `UserError` if an objective is the metric of a target that the run lacks."""
    from tune_tae.evaluation.samples import get_metric_key

    keys = [get_metric_key(targets, t, name) for t in targets for name in t.metric_ranges]
    keys += ["plain_accuracy"] * ("accuracy" in keys)
    for objective in objectives:
        spec = get_metric_spec(objective)
        if spec and spec.target_kind and objective not in keys:
            remedy = (
                f"choose from {', '.join(keys)}" if keys else "add --label, --target or --survival"
            )
            raise UserError(
                f"--objective {objective!r} is a metric of a {spec.target_kind} target, but no "
                f"target of this search reports a metric with that name; {remedy}"
            )
