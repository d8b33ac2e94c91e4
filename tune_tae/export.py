"""The command `python -m tune_tae.export`."""

from pathlib import Path

from tune_tae.cli.app import print_messages, run_commands
from tune_tae.core.errors import UserError


def run_export_command(
    run: str | None = None,
    /,
    *,
    out: Path,
    trial: int | None = None,
    refit: bool = False,
    seed: int | None = None,
    data: str | None = None,
    samples: str | None = None,
) -> None:
    """Save a trial as a model, retraining it if its weights are not stored.

    Parameters
    ----------
    run
        The run directory. Default: the newest run.
    out
        A new directory for the model.
    trial
        The trial's number in the ranked table. Default: the selected trial.
    refit
        Train on all samples, the test set included. No held-out figure applies to that model.
    seed
        The network's random seed. Default: the trial's own.
    data
        The run's matrix, if it has been moved.
    samples
        The run's sample sheet, if it has been moved.
    """
    from tune_tae.api import open_run

    out = out.expanduser()
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"--out must be a new or empty directory, got the non-empty path {out}")
    result = open_run(run)
    print_messages([f"Run {result.path}"])
    model = result.export(trial, seed=seed, refit=refit, data=data, samples=samples)
    model.save(out)
    print_messages([*model.caveats, f"Wrote trial {model.origin['trial']} to {out}"])


if __name__ == "__main__":
    run_commands("python -m tune_tae.export", run_export_command)
