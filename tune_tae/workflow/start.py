"""Creation of a run directory, and reopening of one under its stored options.

Nothing slow is imported here, so that a run is resumable from its first second.
"""

import platform
from contextlib import suppress
from datetime import datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from tune_tae.core.errors import UserError
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.core.options import (
    DEFAULT_TRIALS,
    FILE_OPTIONS,
    GSE62944,
    IN_MEMORY,
    SearchOptions,
    format_cli_option,
)
from tune_tae.core.search_space import SearchSpace
from tune_tae.core.space_parsing import load_space
from tune_tae.core.supervision import SUPERVISED_CAVEAT, configure_supervised_dims
from tune_tae.evaluation.protocols import PROTOCOLS
from tune_tae.runs.directory import RunDirectory, find_run
from tune_tae.runs.records import SIMULATED, RunManifest
from tune_tae.tuning.extensions import NO_EXTENSIONS, SearchExtensions
from tune_tae.workflow.objectives import normalize_objective, validate_objectives

_PACKAGES = ("tune-tae", "torch", "ray", "optuna", "numpy", "pandas", "scipy", "scikit-learn")
_UNSTORED_OPTIONS = {"results", "name", "resume", "time_budget", "dry_run"}
# Reading options may change too, since the checksums guard what is read.
_CHANGEABLE_OPTIONS = {
    *("trials", "executor", "address", "device", "cpus", "cpus_per_trial", "trials_per_gpu"),
    *LayoutHints.model_fields,
}


def create_manifest(
    options: SearchOptions, extensions: SearchExtensions = NO_EXTENSIONS
) -> RunManifest:
    """Validate the options that need no data, and resolve their defaults."""
    space, protocol = extensions.create_space_from_options(options), PROTOCOLS[options.protocol]
    if options.samples and not options.data:
        raise UserError("--samples requires --data, which is missing; pass both options")
    objectives = options.objectives if options.objective else [protocol.default_objective]
    objectives = [normalize_objective(objective) for objective in objectives]
    validate_objectives(objectives, space)
    resolved = _serialize_options(options) | {
        "epochs": options.epochs or space.model_spec.default_epochs,
        "objective": ",".join(objectives),
    }
    has_targets = options.label or options.target or options.survival
    if not has_targets and resolved["data"] in (None, GSE62944):
        resolved["label"] = "tissue"
    space = _configure_supervised_dims_from_options(space, resolved)
    resolved["trials"] = options.trials or _get_default_trial_count(space)
    if protocol.uses_plain_probe and not resolved["label"]:
        raise UserError(f"--protocol {protocol.name} requires a classification target; add --label")
    if protocol.splits_by_sample and (options.folds or 1) > 1:
        raise UserError(
            f"--protocol {protocol.name} requires a single validation set, but --folds is "
            f"{options.folds}; omit --folds"
        )
    caveats = [SIMULATED] * (options.data is None) + [SUPERVISED_CAVEAT] * options.supervised
    versions = {package: _get_package_version(package) for package in _PACKAGES}
    return RunManifest(
        options=resolved,
        seed=options.seed,
        space=space.blocks,
        samples_choices=space.samples_choices,
        extensions=extensions.names,
        versions={"python": platform.python_version()} | versions,
        created=datetime.now().astimezone().isoformat(timespec="microseconds"),
        caveats=[*caveats, *protocol.caveats],
    )


def create_run(
    options: SearchOptions, extensions: SearchExtensions = NO_EXTENSIONS
) -> RunDirectory:
    """Create the directory of a new run, named by ``--name`` or after the space and the time."""
    manifest = create_manifest(options, extensions)
    if options.name is not None:
        return RunDirectory.create_directory(_get_named_run_path(options), manifest)
    suffix = "-simulated" if options.data is None else ""
    timestamp = datetime.fromisoformat(manifest.created).strftime("%Y%m%d-%H%M%S-%f")[:-3]
    name = f"{Path(options.space).stem}{suffix}-{timestamp}"
    return RunDirectory.create_directory(Path(options.results, name).expanduser(), manifest)


def reopen_run(options: SearchOptions) -> RunDirectory:
    """Open the run that ``--name`` names, or else the newest one in ``--results``."""
    return find_run(_get_named_run_path(options) if options.name else None, options.results)


def merge_resume_options(run: RunDirectory, options: SearchOptions) -> dict[str, Any]:
    """Return the stored options, updated with those of `options` that may change.

    Raises
    ------
    UserError
        If an explicit option would change what the trials mean. Input files may move; their
        content is compared once it is read.
    """
    stored = _serialize_options(SearchOptions()) | run.manifest.options
    changes = {
        name: value
        for name, value in _serialize_options(options).items()
        if name in options.model_fields_set and value is not None and value != stored[name]
    }
    if changes.keys() & {"space", "set"}:
        given = stored | changes
        with suppress(UserError):  # A space that cannot be loaded is reported as a change below.
            space = _configure_supervised_dims_from_options(
                load_space(given["space"], given["set"]), stored
            )
            if space.blocks == run.manifest.space:
                changes = {n: value for n, value in changes.items() if n not in ("space", "set")}
    trial_count = len({trial.number for trial in run.load_trials()})
    if changes.get("trials", trial_count) < trial_count:
        raise UserError(
            "--trials is the total trial count of the run and cannot decrease: expected at least "
            f"{trial_count}, got {changes['trials']}"
        )
    for name, value in changes.items():
        is_moved_file = name in FILE_OPTIONS and stored[name] is not None
        if not (is_moved_file or name in _CHANGEABLE_OPTIONS):
            stored_value = "unset" if stored[name] in (None, []) else stored[name]
            raise UserError(
                f"{run.path} was started with {format_cli_option(name)} {stored_value}, not "
                f"{value}; omit that option to resume, or start a new run under another --name"
            )
    return stored | changes


def _configure_supervised_dims_from_options(
    space: SearchSpace, options: dict[str, Any]
) -> SearchSpace:
    target_count = bool(options["label"]) + len(options["target"]) + len(options["survival"])
    return configure_supervised_dims(space, options["supervised"], target_count)


def _get_default_trial_count(space: SearchSpace) -> int:
    return DEFAULT_TRIALS if space.is_sampled else len(space.expand_grid())


def _serialize_options(options: SearchOptions) -> dict[str, Any]:
    """Make paths absolute, so that a resume works from any directory."""
    values = options.model_dump(exclude=_UNSTORED_OPTIONS)
    if (options.data or "").lower() == GSE62944:
        values["data"] = GSE62944
    for name in (*FILE_OPTIONS, "space"):
        value = values[name]
        if value not in (None, IN_MEMORY, GSE62944) and Path(value).expanduser().is_file():
            values[name] = str(Path(value).expanduser().absolute())
    return values


def _get_named_run_path(options: SearchOptions) -> Path:
    name = options.name or ""
    if not name.strip() or name.startswith(".") or set(name) & set("/\\\0"):
        raise UserError(
            f"--name must be a directory name without path separators, got {name!r}; set the "
            "parent directory with --results"
        )
    return Path(options.results, name).expanduser()


def _get_package_version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"
