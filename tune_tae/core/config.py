"""The groups of search options that each stage receives."""

from dataclasses import dataclass, field, fields
from typing import Any, Self


@dataclass(frozen=True)
class _OptionGroup:
    @classmethod
    def from_options(cls, options: Any) -> Self:
        """Copy the fields of the same names from a `SearchOptions`."""
        return cls(**{each.name: getattr(options, each.name) for each in fields(cls)})


@dataclass(frozen=True)
class TargetConfig(_OptionGroup):
    """The sheet columns that probes predict."""

    label: str | None = None
    positive: str | None = None
    target: list[str] = field(default_factory=list)
    survival: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SplitConfig(_OptionGroup):
    """How samples are grouped and divided; None selects the default for the cohort's size."""

    group: str | None = None
    split: str | None = None
    split_seed: int = 0
    test_fraction: float | None = None
    folds: int | None = None


@dataclass(frozen=True)
class PreprocessingConfig(_OptionGroup):
    """The steps between raw values and network inputs."""

    values: str = "auto"
    top_features: int | None = None
    components: int | None = None
    batch: str | None = None


@dataclass(frozen=True)
class TuningConfig(_OptionGroup):
    """How many configurations are drawn, by which sampler and for which objectives."""

    trials: int | None = None
    epochs: int | None = None
    seed: int = 0
    sampler: str = "tpe"
    objectives: list[str] = field(default_factory=lambda: ["score"])


@dataclass(frozen=True)
class ResourceConfig(_OptionGroup):
    """Where trials run, and the limits on what they use."""

    executor: str | None = None
    address: str | None = None
    cpus: int | None = None
    cpus_per_trial: int = 1
    trials_per_gpu: int = 4
