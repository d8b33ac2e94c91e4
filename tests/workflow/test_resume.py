import errno
import json
import os
import shutil

import pytest

from tests.support import create_small_cohort, write_cohort
from tune_tae import UserError, open_run, run_search
from tune_tae.core import storage
from tune_tae.training.trainer import Trainer
from tune_tae.tuning.trial_queue import TrialQueue

GRID = {"space": "mse", "trials": None, "confirm": 1, "seeds": 2}


def resume_run(result, **options):
    location = {"results": result.path.parent, "name": result.path.name}
    return run_search(**location, resume=True, verbose=False, **options)


def read_trial_files(directory):
    return {path: path.read_bytes() for path in directory.glob("trials/*/trial.json")}


def test_failure_at_any_write_resumes_to_the_uninterrupted_result(search, monkeypatch, tmp_path):
    replace, writes, allowed = os.replace, [], [10**6]

    def replace_file_or_raise_error(source, target):
        writes.append(target)
        if len(writes) > allowed[0]:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(storage.os, "replace", replace_file_or_raise_error)
    expected = search(**GRID, name="expected")
    total = len(writes)
    # A run that fails before its first trial is stored is deleted, and has nothing to resume.
    first_count = [path.name for path in writes].index("trial.json") + 1
    for count in [*range(first_count, total - 10, 3), *range(total - 10, total)]:
        writes.clear()
        allowed[0] = count
        with pytest.raises(UserError, match=r"No space left.*--resume"):
            search(**GRID, name=f"interrupted{count}")
        allowed[0] = 10**6
        interrupted = open_run(tmp_path / "runs" / f"interrupted{count}")
        assert len(interrupted.table) <= 3
        resume_run(interrupted)
        assert interrupted.table.equals(expected.table)
        assert interrupted.test_results.equals(expected.test_results)
        assert interrupted.run.manifest.test_evaluation_count == 1
        assert interrupted.run.report_path.exists()


def test_unfinished_trial_resumes_from_its_checkpoint(search, monkeypatch, tmp_path):
    steps, train_until_epoch = [], Trainer.train_until_epoch

    def record_step(trainer, epoch):
        steps.append((trainer.epoch, epoch))
        if len(steps) == 4:
            raise KeyboardInterrupt
        return train_until_epoch(trainer, epoch)

    monkeypatch.setattr(Trainer, "train_until_epoch", record_step)
    with pytest.raises(KeyboardInterrupt, match="--name interrupted --resume"):
        search(name="interrupted", trials=2, confirm=0, prune=False)
    resume_run(open_run(tmp_path / "runs" / "interrupted"))
    assert steps[4:] == [(10, 20)]


def test_moved_run_extends_with_the_earlier_trials_in_the_sampler(search, monkeypatch, tmp_path):
    moved = open_run(shutil.move(search().path, tmp_path / "moved"))
    before, plans, start = read_trial_files(moved.path), [], TrialQueue.start_next_trial
    monkeypatch.setattr(
        TrialQueue, "start_next_trial", lambda plan: (plans.append(plan), start(plan))[1]
    )
    resume_run(moved, trials=6)
    assert before.items() <= read_trial_files(moved.path).items()
    assert sorted(moved.table["trial"]) == list(range(6))
    assert moved.table["multiplier"].is_unique
    assert sorted(t.value for t in plans[0].sampler._study.trials) == sorted(moved.table["score"])
    assert "evaluated 2 times" in moved.verdict
    assert resume_run(moved).run.manifest.test_evaluation_count == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 0}, "started with --seed 1, not 0"),
        ({"batch": "lab"}, "started with --batch unset, not lab"),
        ({"set": {"latent_dim": 8}}, "started with --set"),
        ({"trials": 1}, "cannot decrease"),
    ],
)
def test_resume_rejects_changed_options(search, change, message):
    with pytest.raises(UserError, match=message):
        resume_run(search(seed=1, confirm=0, epochs=1), **change)


def test_resume_rejects_changed_data_and_accepts_moved_data(search, tmp_path):
    matrix, sheet = create_small_cohort()
    data, samples = write_cohort(tmp_path, matrix, sheet)
    result = search(data=data, samples=samples, confirm=0)
    stored = result.run.manifest
    write_cohort(tmp_path, matrix, sheet.assign(kind=sheet["kind"].to_numpy()[::-1]))
    with pytest.raises(UserError, match=r"the label from .*samples.tsv differs"):
        resume_run(result, trials=4)
    write_cohort(tmp_path, matrix * 1.01, sheet)
    with pytest.raises(UserError, match=r"the matrix from .*matrix.tsv differs"):
        resume_run(result, trials=4)
    data.unlink()
    with pytest.raises(UserError, match="pass its new path with --data"):
        resume_run(result, trials=4)
    assert result.run.manifest == stored
    matrix.to_parquet(tmp_path / "elselocation.parquet")
    assert len(resume_run(result, trials=4, data=tmp_path / "elselocation.parquet").table) == 4


def test_existing_or_locked_run_is_not_overwritten(search):
    result = search(name="one", confirm=0)
    before = read_trial_files(result.path)
    with pytest.raises(UserError, match="already exists"):
        search(name="one", seed=5)
    with result.run.acquire_lock(), pytest.raises(UserError, match="is locked by another process"):
        resume_run(result, trials=9)
    assert read_trial_files(result.path) == before


def test_time_budget_finalizes_early_and_resume_completes_the_run(search):
    result = search(time_budget=1e-9, trials=4)
    assert (len(result.table), result.run.is_finished) == (1, True)
    assert len(resume_run(result).table) == 4


def test_newer_format_version_is_rejected(finished_run, tmp_path, cli):
    record = json.loads((finished_run.path / "run.json").read_text()) | {"format_version": 7}
    (tmp_path / "run.json").write_text(json.dumps(record))
    status, _, error = cli("summarize", tmp_path)
    assert (status, f"{tmp_path} has format version 7" in error) == (1, True)


def test_unwritable_results_directory_is_named(cli, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    status, _, error = cli("search", "--results", tmp_path / "file" / "runs")
    assert (status, error.count("\n"), str(tmp_path / "file") in error) == (1, 1, True)
