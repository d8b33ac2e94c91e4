"""The options of a search: one definition for the command line, Python and run.json."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError

from tune_tae.core.errors import UserError, format_validation_error
from tune_tae.core.layout_hints import LayoutHints

Values = Literal["auto", "counts", "linear", "logged", "betas"]
Device = Literal["auto", "cpu", "cuda"]

GSE62944 = "gse62944"
FILE_OPTIONS = ("data", "samples", "exclude_genes", "split")
IN_MEMORY = "<DataFrame>"
DEFAULT_TRIALS = 30
DEFAULT_RESULTS = "ray_results"
_MAX_SEED = 2**31 - 1


class CommandOptions(LayoutHints):
    """Base of the options of a command that reads a matrix."""

    @classmethod
    def parse_values(cls, values: Mapping[str, Any]) -> Self:
        """Validate option values, or raise a `UserError` that names the first invalid one."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            message = format_validation_error(error, "option", cls.model_fields, format_cli_option)
            raise UserError(message) from None


class SearchOptions(CommandOptions):
    """The options of a search.

    Parameters
    ----------
    space
        A built-in search space (full, coast, coast_cosine, coast_pearson, mse, study, vae), or a
        TOML, YAML or JSON file.
    data
        The matrix file, or gse62944 to download the COAST study's. Default: a simulated cohort.
    samples
        The sample sheet.
    label
        The sheet column with the classes of the first target.
    target
        A sheet column of classes or numbers to predict; repeatable. COL:class or COL:continuous
        sets its kind.
    survival
        TIME,EVENT: the two sheet columns of a survival target; repeatable.
    supervised
        Fit some latent dimensions to the targets of the training samples. The search selects how
        many, zero included. Without this option, no target enters training.
    batch
        The sheet column of batches to remove with ComBat.
    group
        A sheet column whose groups stay in one part of the split, in addition to the detected
        subjects; none disables all grouping.
    trials
        Total number of trials in the run. Default: 30, or the whole grid.
    epochs
        Maximum number of epochs per trial. Default: 100 for the TAE and 50 for the VAE.
    seed
        Random seed of the sampler and the networks.
    set
        KEY=VALUE fixes a hyperparameter, and KEY=A,B sets its choices; repeatable.
    objective
        The metric to rank trials by. A,B searches the Pareto front of several metrics, and selects
        the model by the first. Default: score.
    prune
        Stop unpromising trials of a sampled space early.
    sampler
        The algorithm that draws trials from a sampled space.
    confirm
        Number of top configurations to retrain with more seeds before the selection; 0 selects the
        best trial. Not used with cross-validation, whose folds have their own seeds.
    seeds
        Number of seeds per confirmed configuration, including the search's own.
    components
        Number of principal components to train on; 0 trains on the features. Default: 128, or
        twice the largest latent dimension if that is more.
    test_fraction
        Fraction of samples in the test set. Default: 0.2, or 0 with folds under 150 subjects.
    split
        A predefined split: a sheet column or a file with train, validation and test, or
        COLUMN=VALUE to make those samples the test set.
    folds
        Number of cross-validation folds; 1 uses a single validation set. Default: 5 under 150
        subjects if no split option is given, otherwise 1.
    split_seed
        Random seed of the split.
    protocol
        study follows the published procedure, which lets labels reach the validation set.
    values
        The type of the matrix's values: counts become log CPM, linear values (TPM) become log1p,
        and the others are unchanged.
    exclude_genes
        A file of features to drop, one per line.
    top_features
        Number of features to keep, by median absolute deviation. Default: all for the TAE, and
        100,000 CpGs or 5,000 genes for the VAE.
    positive
        The positive class of a label with two classes.
    cancer_type
        The TCGA project to take from gse62944.
    results
        The directory that holds the runs.
    name
        The name of the run directory. Default: the space and the time.
    resume
        Continue the run of this name, or extend it with --trials.
    dry_run
        Print the layout, targets, groups, value transform and split, and stop. Writes nothing.
    executor
        in-process trains one trial at a time without Ray. Default: the environment variable
        TUNE_TAE_EXECUTOR, or ray.
    address
        The address of an existing Ray cluster.
    device
        auto uses a GPU if there is one and the job is large enough to gain from it.
    cpus
        Maximum number of CPUs. Default: all that are available.
    cpus_per_trial
        Number of threads per trial.
    trials_per_gpu
        Number of trials that share one GPU.
    time_budget
        Minutes after which no new trial starts.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    space: str = "full"
    data: str | None = None
    samples: str | None = None
    label: str | None = None
    target: list[str] = Field(default=[])
    survival: list[str] = Field(default=[])
    supervised: bool = False
    batch: str | None = None
    group: str | None = None
    trials: int | None = Field(default=None, ge=1, le=100_000)
    epochs: int | None = Field(default=None, ge=1, le=100_000)
    seed: int = Field(default=0, ge=0, le=_MAX_SEED)
    set: list[str] = Field(default=[])
    objective: str | None = None
    prune: bool = True
    sampler: Literal["tpe", "random"] = "tpe"
    confirm: int = Field(default=3, ge=0, le=10)
    seeds: int = Field(default=3, ge=1, le=100)
    components: int | None = Field(default=None, ge=0)
    test_fraction: float | None = Field(default=None, ge=0, le=0.6)
    split: str | None = None
    folds: int | None = Field(default=None, ge=1, le=20)
    split_seed: int = Field(default=0, ge=0, le=_MAX_SEED)
    protocol: Literal["default", "study"] = "default"
    values: Values = "auto"
    exclude_genes: str | None = None
    top_features: int | None = Field(default=None, ge=2)
    positive: str | None = None
    cancer_type: str = "BRCA"
    results: str = DEFAULT_RESULTS
    name: str | None = None
    resume: bool = False
    dry_run: bool = False
    executor: Literal["ray", "in-process"] | None = None
    address: str | None = None
    device: Device = "auto"
    cpus: int | None = Field(default=None, ge=1)
    cpus_per_trial: int = Field(default=1, ge=1)
    trials_per_gpu: int = Field(default=4, ge=1)
    time_budget: float | None = Field(default=None, gt=0)

    @property
    def objectives(self) -> list[str]:
        """The distinct metrics of `objective`; more than one in a Pareto search."""
        text = self.objective or "score"
        return list(dict.fromkeys(name.strip() for name in text.split(",")))

    @property
    def ranking_metric(self) -> str:
        """The first objective, which ranks the trials and selects the model."""
        return self.objectives[0]


def format_cli_option(option: str) -> str:
    """Return the command-line flag of an option, such as ``--top-features``."""
    return "--" + option.replace("_", "-")
