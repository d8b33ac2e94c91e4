"""The layout of a run directory. All paths are relative to it, so it can be moved."""

import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from tune_tae.core.errors import UserError, format_names
from tune_tae.core.options import DEFAULT_RESULTS, SearchOptions
from tune_tae.core.serialization import deserialize_record, serialize_record
from tune_tae.core.storage import (
    PARTIAL_SUFFIX,
    create_temporary_path,
    read_json,
    read_versioned_json,
    write_json,
)
from tune_tae.evaluation.protocols import PROTOCOLS, EvaluationProtocol
from tune_tae.runs.migrations import migrate_manifest
from tune_tae.runs.records import FORMAT_VERSION, RunManifest, TrialRecord

_MANIFEST_NAME = "run.json"


class RunDirectory:
    """An existing run: its manifest, its trials and the paths of its files.

    Parameters
    ----------
    path : Path
        Directory that holds ``run.json``.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = _load_manifest(path)
        self.model_directory = path / "model"
        self.split_path = path / "split.tsv"
        self.groups_path = path / "groups.tsv"
        self.sheet_path = path / "sheet.parquet"
        self.latent_path = path / "latent.tsv"
        self.test_results_path = path / "test_results.csv"
        self.target_results_path = path / "target_results.csv"
        self.held_out_path = path / "held_out.safetensors"
        self.report_path = path / "report.html"
        self.interpretations_directory = path / "interpretations"
        self.tensorboard_directory = path / "tensorboard"
        self.ray_log_path = path / "ray.log"
        self.scratch_directory = path / ".scratch"

    @classmethod
    def create_directory(cls, path: Path, manifest: RunManifest) -> "RunDirectory":
        """Create the directory atomically, or raise a `UserError` if `path` exists."""
        exists_error = UserError(
            f"{path} already exists; choose another --name, or resume the run with --resume"
        )
        if path.exists():
            raise exists_error
        staging_directory = create_temporary_path(path)
        staging_directory.mkdir(parents=True)
        try:
            write_json(staging_directory / _MANIFEST_NAME, serialize_record(manifest))
            staging_directory.rename(path)
        except OSError:
            if path.exists():
                raise exists_error from None
            raise
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
        return cls(path)

    @property
    def name(self) -> str:
        """The directory's name, which is the run's ``--name``."""
        return self.path.resolve().name

    @property
    def options(self) -> SearchOptions:
        """The stored options, with every default resolved."""
        return SearchOptions.parse_values(self.manifest.options)

    @property
    def protocol(self) -> EvaluationProtocol:
        """The run's evaluation protocol."""
        return PROTOCOLS[self.manifest.options["protocol"]]

    @property
    def is_finished(self) -> bool:
        """Whether a model has been selected and all outputs are written."""
        return self.manifest.status == "finished"

    @property
    def resume_command(self) -> str:
        """The shell command that resumes this run from the working directory."""
        results_directory = self.path.resolve().parent
        is_default = results_directory == Path(DEFAULT_RESULTS).resolve()
        results_option = "" if is_default else f" --results {shlex.quote(str(results_directory))}"
        return f"python -m tune_tae.search{results_option} --name {shlex.quote(self.name)} --resume"

    def require_finished_run(self) -> None:
        """Raise a `UserError` unless the run is finished."""
        if not self.is_finished:
            raise UserError(
                f"{self.path} has no selected model yet; wait for its search to finish, or resume "
                f"it with: {self.resume_command}"
            )

    def save_manifest(self) -> None:
        """Write `manifest` to ``run.json``."""
        write_json(self.path / _MANIFEST_NAME, serialize_record(self.manifest))

    def get_trial_directory(self, trial: TrialRecord) -> Path:
        """Return the directory of a trial's record, weights and checkpoint."""
        return self.path / "trials" / trial.name

    def load_trials(self) -> list[TrialRecord]:
        """Read all trials and their replicates, ordered by trial number."""
        paths = self.path.glob("trials/*/trial.json")
        trials = [deserialize_record(TrialRecord, read_json(path), path) for path in paths]
        return sorted(trials, key=lambda trial: (trial.number, trial.is_replicate, trial.seed))

    def save_trial(self, trial: TrialRecord) -> None:
        """Write a trial's ``trial.json``."""
        directory = self.get_trial_directory(trial)
        directory.mkdir(parents=True, exist_ok=True)
        write_json(directory / "trial.json", serialize_record(trial))

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Acquire the exclusive file lock of the run directory, and reload the manifest.

        The operating system releases the lock on process exit.

        Raises
        ------
        UserError
            If another process holds the lock.
        """
        import filelock  # Deferred: reading a run needs no lock, and this imports asyncio.

        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise UserError(
                f"{self.path} is locked by another process; wait for that process to exit, or use "
                "another --name"
            ) from None
        try:
            self.manifest = _load_manifest(self.path)
            for partial_path in self.path.rglob(f".*{PARTIAL_SUFFIX}"):
                partial_path.unlink(missing_ok=True)
            yield
        finally:
            lock.release()


def find_run(run: str | Path | None = None, results: str | Path = DEFAULT_RESULTS) -> RunDirectory:
    """Open a run by path or name, or the most recently created run of a directory.

    Parameters
    ----------
    run : str or Path, optional
        A run directory, a directory of runs, or the name of a run in `results`.
    results : str or Path
        Directory of runs to search by default.

    Raises
    ------
    UserError
        If no run is found.
    """
    results = Path(results).expanduser()
    for path in [results] if run is None else [Path(run).expanduser(), results / run]:
        if (path / _MANIFEST_NAME).is_file():
            return RunDirectory(path)
        if run_paths := _list_runs(path):
            return RunDirectory(max(run_paths, key=_get_creation_time))
    if run is None:
        raise UserError(
            f"no run directory found in {results}; pass one as DIR/NAME, or create one with python "
            "-m tune_tae.search"
        )
    known_names = format_names(path.name for path in _list_runs(results))
    raise UserError(f"{run} is not a run directory; the runs in {results} are: {known_names}")


def validate_output_path(output_path: Path) -> None:
    """Raise a `UserError` if `output_path` is, or links to, a run's own ``latent.tsv``."""
    resolved_path = output_path.resolve()
    if resolved_path.name == "latent.tsv" and (resolved_path.parent / _MANIFEST_NAME).is_file():
        raise UserError(
            f"--out {output_path} would overwrite the latent.tsv of a run; choose another --out"
        )


def _load_manifest(run_path: Path) -> RunManifest:
    path = run_path / _MANIFEST_NAME
    content = migrate_manifest(read_versioned_json(path, FORMAT_VERSION))
    return deserialize_record(RunManifest, content, path)


def _list_runs(directory: Path) -> list[Path]:
    return sorted(path.parent for path in directory.glob(f"[!.]*/{_MANIFEST_NAME}"))


def _get_creation_time(run_path: Path) -> datetime:
    return datetime.fromisoformat(_load_manifest(run_path).created)
