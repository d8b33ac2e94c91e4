"""What a latent space is asked to predict: classes, numbers and survival times."""

from tune_tae.evaluation.targets.base import TARGET_KINDS, StoredTarget, Target, register_target
from tune_tae.evaluation.targets.classification import ClassificationTarget
from tune_tae.evaluation.targets.creation import create_targets
from tune_tae.evaluation.targets.regression import RegressionTarget
from tune_tae.evaluation.targets.survival import SurvivalTarget

__all__ = [
    "TARGET_KINDS",
    "ClassificationTarget",
    "RegressionTarget",
    "StoredTarget",
    "SurvivalTarget",
    "Target",
    "create_targets",
    "register_target",
]
