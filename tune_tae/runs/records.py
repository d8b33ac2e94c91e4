"""The contents of ``run.json`` and of each ``trial.json``, with their stored keys."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from tune_tae.core.metrics import EpochMetrics
from tune_tae.core.search_space import SearchSpace

FORMAT_VERSION = 2

SIMULATED = "The data is simulated."

TrialStatus = Literal["running", "finished", "pruned", "failed"]
RunStatus = Literal["preparing", "searching", "finished"]
JsonObject = dict[str, Any]


@dataclass
class TrialRecord:
    """One configuration trained from one seed.

    Attributes
    ----------
    number : int
        Index of the configuration in the search.
    hyperparameters : dict
        The active hyperparameters of its `TrialConfig`.
    epochs : int
        Maximum number of epochs.
    is_replicate : bool
        Whether this repeats trial `number` with another seed, for the confirmation.
    history : list of dict
        Validation metrics of each reported epoch.
    is_retryable : bool
        Whether the machine, and not the configuration, caused the failure; a resume retries it.
    sampler : str
        The sampler that drew the configuration.
    sampler_parameters : dict
        The parameters as the sampler named them, where they differ from `hyperparameters`.
    """

    number: Annotated[int, Field(alias="number")]
    hyperparameters: Annotated[JsonObject, Field(alias="settings")]
    seed: Annotated[int, Field(alias="seed")]
    epochs: Annotated[int, Field(alias="epochs")]
    is_replicate: Annotated[bool, Field(alias="repeat")] = False
    status: Annotated[TrialStatus, Field(alias="status")] = "running"
    history: Annotated[list[EpochMetrics], Field(alias="history")] = field(default_factory=list)
    best_epoch: Annotated[int | None, Field(alias="best_epoch")] = None
    error: Annotated[str, Field(alias="error")] = ""
    is_retryable: Annotated[bool, Field(alias="retry")] = False
    sampler: Annotated[str, Field(alias="sampler")] = ""
    sampler_parameters: Annotated[JsonObject, Field(alias="sampler_parameters")] = field(
        default_factory=dict
    )

    @property
    def name(self) -> str:
        """The name of the trial's directory."""
        return f"{self.number:04d}" + (f"-seed{self.seed}" if self.is_replicate else "")

    @property
    def best_metrics(self) -> EpochMetrics:
        """The metrics of the best epoch; empty before the first report."""
        return next((entry for entry in self.history if entry["epoch"] == self.best_epoch), {})

    @property
    def has_result(self) -> bool:
        """Whether the trial has ended without an error."""
        return self.status in ("finished", "pruned")


@dataclass
class RunManifest:
    """The options, decisions and outcome of a run.

    Attributes
    ----------
    options : dict
        `SearchOptions` with resolved defaults and absolute paths.
    space : list of dict
        Blocks of the `SearchSpace`.
    created : str
        ISO 8601 timestamp.
    caveats : list of str
        Sentences that every output of the run must include.
    checksums : dict
        SHA-256 of the matrix, of each sheet column in use, and of the split.
    notes : list of str
        What was read and decided, as sentences.
    preprocessing : dict
        The same decisions as values.
    pca_metrics : dict
        PCA's validation metrics by latent dimension.
    selected_trial : dict
        Trial number, seed, epoch and hyperparameters of the saved model.
    test_evaluation_count : int
        How many times the test set has been evaluated.
    evaluated_trial_count : int
        Number of ended trials at that evaluation, so that repeating an interrupted finalization
        does not count as another one.
    created_format_version : int
        The format version under which the run made its decisions.
    fingerprint : list of float
        Identifies the fitted preprocessing; see `workflow.checksums.compute_fingerprint`.
    table_row_counts : dict
        Number of rows of each result table that the run has written, by file name.
    samples_choices : bool
        Whether a space of choices alone is sampled, and not enumerated as a grid.
    extensions : dict
        The kind of each Python object that the search was given, under the keys ``sampler``,
        ``scheduler`` and ``space``.
    """

    options: Annotated[JsonObject, Field(alias="options")]
    seed: Annotated[int, Field(alias="seed")]
    space: Annotated[list[JsonObject], Field(alias="space")]
    versions: Annotated[dict[str, str], Field(alias="versions")]
    created: Annotated[str, Field(alias="created")]
    caveats: Annotated[list[str], Field(alias="caveats")]
    format_version: Annotated[int, Field(alias="format_version")] = FORMAT_VERSION
    status: Annotated[RunStatus, Field(alias="status")] = "preparing"
    checksums: Annotated[dict[str, str], Field(alias="checksums")] = field(default_factory=dict)
    notes: Annotated[list[str], Field(alias="notes")] = field(default_factory=list)
    preprocessing: Annotated[JsonObject, Field(alias="preprocessing")] = field(default_factory=dict)
    pca_metrics: Annotated[dict[str, dict[str, float]], Field(alias="pca")] = field(
        default_factory=dict
    )
    selected_trial: Annotated[JsonObject, Field(alias="chosen")] = field(default_factory=dict)
    batch_effects: Annotated[dict[str, float], Field(alias="batch_effects")] = field(
        default_factory=dict
    )
    verdict: Annotated[list[str], Field(alias="verdict")] = field(default_factory=list)
    test_evaluation_count: Annotated[int, Field(alias="test_scorings")] = 0
    evaluated_trial_count: Annotated[int, Field(alias="trials_when_scored")] = 0
    created_format_version: Annotated[int, Field(alias="created_format_version")] = FORMAT_VERSION
    fingerprint: Annotated[list[float], Field(alias="fingerprint")] = field(default_factory=list)
    table_row_counts: Annotated[dict[str, int], Field(alias="table_row_counts")] = field(
        default_factory=dict
    )
    samples_choices: Annotated[bool, Field(alias="samples_choices")] = False
    extensions: Annotated[dict[str, str], Field(alias="extensions")] = field(default_factory=dict)

    @property
    def search_space(self) -> SearchSpace:
        """The space that the run was started with."""
        return SearchSpace(self.space, self.samples_choices)
