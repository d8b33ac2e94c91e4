"""The Ray Tune and Optuna objects that `run_search` accepts in place of option values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tune_tae.core.errors import UserError
from tune_tae.core.options import SearchOptions
from tune_tae.core.search_space import SearchSpace
from tune_tae.core.space_parsing import create_search_space, load_space
from tune_tae.evaluation.protocols import PROTOCOLS
from tune_tae.runs.directory import RunDirectory
from tune_tae.runs.ranking import exclude_replicates

if TYPE_CHECKING:
    from tune_tae.tuning.python_spaces import SpaceFunction

CUSTOM_SPACE = "custom"
"""The stored value of the option ``space`` for a dict or a function."""


@dataclass(frozen=True)
class SearchExtensions:
    """Objects that customize a search. A run stores only their names, as it stores no code."""

    sampler: Any = None
    scheduler: Any = None
    space_function: "SpaceFunction | None" = None
    space_document: Mapping[str, Any] | None = None
    samples_choices: bool = False
    """Whether a space of choices is sampled, and not enumerated as a grid."""

    @property
    def names(self) -> dict[str, str]:
        """What `RunManifest.extensions` stores: the kind of each object that a resume needs."""
        objects = {"sampler": self.sampler, "scheduler": self.scheduler}
        names = {key: type(value).__name__ for key, value in objects.items() if value is not None}
        return names | ({"space": "function"} if self.space_function else {})

    def create_space_from_options(self, options: SearchOptions) -> SearchSpace:
        """Return the search space of a new run, and check the objects against `options`."""
        if self.space_function and options.set:
            raise UserError(
                f"set={options.set!r} cannot be combined with a space function; return these "
                "values from the function"
            )
        if self.scheduler and not (options.prune and PROTOCOLS[options.protocol].allows_pruning):
            raise UserError(
                "scheduler cannot be combined with prune=False or protocol='study', which disable "
                "pruning; omit scheduler or the conflicting option"
            )
        if self.space_document is None:
            return load_space(options.space, options.set, samples_choices=self.samples_choices)
        return create_search_space(
            self.space_document, options.set, samples_choices=self.samples_choices
        )

    def validate_resume(self, run: RunDirectory) -> None:
        """Raise a `UserError` if the objects differ from the run's, or a needed one is absent."""
        stored_names, given_names = run.manifest.extensions, self.names
        for key, name in given_names.items():
            if name != stored_names.get(key):
                raise UserError(
                    f"{run.path} was started with {stored_names.get(key, 'the default')} as its "
                    f"{key}, got {name}; pass the same {key}, or start a run with another name"
                )
        if self.space_document and not self._has_stored_space(run):
            raise UserError(
                f"space differs from the search space stored in {run.path}; pass the same space, "
                "or start a run with another name"
            )
        trials = exclude_replicates(run.load_trials())
        is_pending = len(trials) < (run.options.trials or 0) or any(
            trial.status == "running" or trial.is_retryable for trial in trials
        )
        missing = [f"{k}=<{name}>" for k, name in stored_names.items() if k not in given_names]
        if is_pending and missing:
            raise UserError(
                f"{run.path} was started with Python objects, which are not serialized; resume it "
                f"with run_search(name={run.name!r}, resume=True, {', '.join(missing)})"
            )

    def _has_stored_space(self, run: RunDirectory) -> bool:
        blocks = self.create_space_from_options(run.options).blocks
        # `--supervised` has added its axis to the stored blocks that lacked one.
        added_names = {"supervised_dims"} - set(blocks[0])
        return blocks == [
            {name: axis for name, axis in block.items() if name not in added_names}
            for block in run.manifest.space
        ]


NO_EXTENSIONS = SearchExtensions()


def extract_extensions(values: Mapping[str, Any]) -> tuple[dict[str, Any], SearchExtensions]:
    """Separate the objects from the plain options among the keywords of `run_search`.

    Parameters
    ----------
    values : mapping
        Keywords. ``sampler`` may be an Optuna sampler, ``scheduler`` a Tune scheduler, and
        ``space`` a dict or a define-by-run function.

    Returns
    -------
    options : dict
        Input of `SearchOptions.parse_values`.
    extensions : SearchExtensions
        The validated objects.
    """
    options = dict(values)
    scheduler, space = options.pop("scheduler", None), options.get("space")
    sampler = None if isinstance(options.get("sampler", ""), str) else options.pop("sampler")
    space_function, document, has_domains = None, None, False
    if sampler is not None:
        from optuna.samplers import BaseSampler

        if not isinstance(sampler, BaseSampler):
            raise UserError(
                "sampler must be 'tpe', 'random' or an instance of optuna.samplers.BaseSampler, "
                f"got {sampler!r}"
            )
    if scheduler is not None:
        from tune_tae.tuning.tune_scheduler import validate_scheduler

        validate_scheduler(scheduler)
    if callable(space) or isinstance(space, Mapping):
        from tune_tae.tuning.python_spaces import SpaceFunction, convert_domains

        options["space"] = CUSTOM_SPACE
        if isinstance(space, Mapping):
            document, has_domains = convert_domains(space)
        else:
            space_function = SpaceFunction(space)
            document = space_function.document
    samples_choices = has_domains or space_function is not None or sampler is not None
    return options, SearchExtensions(sampler, scheduler, space_function, document, samples_choices)
