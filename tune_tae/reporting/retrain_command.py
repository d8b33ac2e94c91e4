"""The command that trains the selected model of a run again."""

import shlex
from pathlib import PurePath

from tune_tae.core.options import SearchOptions, format_cli_option
from tune_tae.core.trial_config import TrialConfig
from tune_tae.runs.directory import RunDirectory

_SEARCH_ONLY_OPTIONS = {
    *("space", "set", "trials", "prune", "sampler", "seeds", "results", "name", "resume"),
    *("address", "cpus", "trials_per_gpu", "time_budget", "dry_run", "executor", "scheduler"),
}
_PATH_OPTIONS = {"data", "samples", "exclude_genes", "split"}


def build_retrain_command(run: RunDirectory) -> str:
    """Return a search of one trial, which names the input files without their directories."""
    selected, defaults = run.manifest.selected_trial, SearchOptions().model_dump()
    config = TrialConfig.parse_values(selected["settings"])
    options: dict[str, object] = {"space": config.model_spec.default_space}
    for name, value in run.options.model_dump(exclude=_SEARCH_ONLY_OPTIONS).items():
        if name in _PATH_OPTIONS and value and PurePath(value).is_absolute():
            options[name] = PurePath(value).name
        elif value != defaults[name]:
            options[name] = value
    options |= {
        "components": run.manifest.preprocessing["components"],
        "confirm": 0,
        "seed": selected["seed"],
        "epochs": selected["epoch"],
        "set": [f"{name}={value}" for name, value in config.get_active_parameters().items()],
    }
    arguments = [word for name, value in options.items() for word in _format_option(name, value)]
    return f"python -m tune_tae.search {shlex.join(arguments)}"


def _format_option(name: str, value: object) -> list[str]:
    if isinstance(value, bool):
        return [format_cli_option(name if value else f"no_{name}")]
    if isinstance(value, list | tuple):
        return [word for item in value for word in _format_option(name, item)]
    flag, text = format_cli_option(name), str(value)
    return [f"{flag}={text}"] if text.startswith("-") else [flag, text]
