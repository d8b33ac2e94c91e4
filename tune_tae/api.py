"""Searches and saved models from Python. The commands call the same workflow."""

import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tune_tae.core.options import DEFAULT_RESULTS, IN_MEMORY, SearchOptions
from tune_tae.runs.directory import RunDirectory, find_run
from tune_tae.tuning.extensions import extract_extensions
from tune_tae.tuning.progress import SearchCallback
from tune_tae.workflow.search import describe_search, execute_search

if TYPE_CHECKING:
    import pandas as pd

    from tune_tae.inference.latent_model import LatentModel
    from tune_tae.workflow.load import InMemoryInputs


class SearchResult:
    """A run directory. Each access reads it again, so a running search can be followed.

    Parameters
    ----------
    path : Path
        The run directory.
    inputs : mapping, optional
        The objects in memory that the search took as `data` and `samples`, for `export`.
    """

    def __init__(self, path: Path, inputs: "InMemoryInputs | None" = None) -> None:
        self.path, self._inputs = path, inputs or {}

    def __repr__(self) -> str:
        return f"SearchResult({str(self.path)!r})"

    @property
    def run(self) -> RunDirectory:
        """The run's manifest, trial records and file paths."""
        return RunDirectory(self.path)

    @property
    def table(self) -> "pd.DataFrame":
        """One row per trial, ranked, as ``summarize --format csv`` prints them."""
        from tune_tae.reporting.trial_table import build_trial_table

        return build_trial_table(self.run)

    @property
    def test_results(self) -> "pd.DataFrame | None":
        """The selected model and its baselines, one row each; None without test set and folds."""
        from tune_tae.runs.stored_tables import load_test_results

        return load_test_results(self.run)

    @property
    def target_results(self) -> "pd.DataFrame | None":
        """One row per target, metric and method, with 95% intervals; None without targets."""
        from tune_tae.runs.stored_tables import load_target_results

        return load_target_results(self.run)

    @property
    def verdict(self) -> str:
        """The run's caveats and its conclusion, in sentences."""
        manifest = self.run.manifest
        return " ".join(manifest.caveats + manifest.verdict)

    @property
    def study(self) -> Any:
        """The trials as an in-memory `optuna.Study`, with their intermediate values."""
        return self.export_study()

    def export_study(self, storage: str | None = None) -> Any:
        """Write the trials as an `optuna.Study` to a URL such as ``"sqlite:///study.db"``."""
        from tune_tae.tuning.study import load_study

        return load_study(self.run, storage)

    @property
    def model(self) -> "LatentModel":
        """The selected model."""
        return load_model(self.path)

    def export(
        self,
        trial: int | None = None,
        *,
        seed: int | None = None,
        refit: bool = False,
        data: Any = None,
        samples: Any = None,
    ) -> "LatentModel":
        """Return a trial as a model, retraining it if its weights are not stored.

        Parameters
        ----------
        trial : int, optional
            Trial number in `table`; by default the selected trial.
        seed : int, optional
            By default the trial's own.
        refit : bool
            Train on all samples, the test set included. No held-out figure applies to the result.
        data, samples : str, Path, DataFrame or AnnData, optional
            The run's inputs, if they have been moved, or were objects in memory and the run has
            been reopened.
        """
        from tune_tae.workflow.export import export_trial

        run = self.run
        given = {n: v for n, v in {"data": data, "samples": samples}.items() if v is not None}
        paths, inputs = _normalize_options({**self._inputs, **given})
        run.manifest.options |= {name: path for name, path in paths.items() if path}
        return export_trial(run, trial, seed=seed, refit=refit, inputs=inputs)


def run_search(*, verbose: bool = True, **options: Any) -> Any:
    """Run a search.

    Parameters
    ----------
    verbose : bool
        Whether to print the decisions and a progress bar.
    **options
        The options of the search command, with underscores for hyphens. `data` may be a DataFrame
        or an AnnData, and `samples` a DataFrame. `set` may be a dict such as
        ``{"latent_dim": [8, 16]}``, `target` one column or a list, and `survival` a
        ``(time, event)`` pair or a list of pairs. `sampler` may be an Optuna sampler, `scheduler`
        a Ray Tune scheduler that only stops trials, and `space` a dict, also of `ray.tune` domains,
        or a define-by-run function.

    Returns
    -------
    SearchResult
        With ``dry_run=True``, the list of decisions instead, one sentence each.

    Raises
    ------
    UserError
        If an option or an input is invalid.
    """
    from tune_tae.cli.progress import ProgressBarCallback

    values, inputs = _normalize_options(options)
    values, extensions = extract_extensions(values)
    parsed = SearchOptions.parse_values(values)
    with closing(ProgressBarCallback() if verbose else SearchCallback()) as callback:
        if not parsed.dry_run:
            return SearchResult(execute_search(parsed, inputs, callback, extensions).path, inputs)
        decisions = describe_search(parsed, inputs, extensions)
        for decision in decisions:
            callback.on_message(decision)
        return decisions


def open_run(run: str | Path | None = None, results: str | Path = DEFAULT_RESULTS) -> SearchResult:
    """Open a finished or running search.

    Parameters
    ----------
    run : str or Path, optional
        A run directory or a run's name; by default the most recently created run.
    results : str or Path
        The directory that holds the runs.
    """
    return SearchResult(find_run(run, results).path)


def load_model(source: str | Path | None = None) -> "LatentModel":
    """Load a saved model.

    Parameters
    ----------
    source : str or Path, optional
        A model directory or a run directory; by default the most recently created run.
    """
    from tune_tae.runs.model_lookup import find_model

    return find_model(source)[0]


def _normalize_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], "InMemoryInputs"]:
    """Convert Python values to the command's, and separate the objects in memory."""
    values = {n: os.fspath(v) if isinstance(v, os.PathLike) else v for n, v in options.items()}
    inputs = {
        n: values[n] for n in ("data", "samples") if not isinstance(values.get(n), str | None)
    }
    if isinstance(overrides := values.get("set"), Mapping):
        choices = {n: v if isinstance(v, list | tuple) else [v] for n, v in overrides.items()}
        values["set"] = [f"{name}={','.join(map(str, each))}" for name, each in choices.items()]
    if isinstance(values.get("target", []), str | None):
        values["target"] = [values["target"]] if values["target"] else []
    if "survival" in values:
        survival = values["survival"] or []
        is_pair = len(survival) == 2 and all(isinstance(n, str) and "," not in n for n in survival)
        pairs = [survival] if isinstance(survival, str) or is_pair else survival
        values["survival"] = [pair if isinstance(pair, str) else ",".join(pair) for pair in pairs]
    return values | dict.fromkeys(inputs, IN_MEMORY), inputs
