"""Searches on Ray, in subprocesses. Each start costs seconds, so tests share their searches."""

import ipaddress
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.harness import build_search_command
from benchmarks.kills import read_ended_trials, restore_sigint_handler, stop_process
from tests.support import wait_until
from tune_tae import UserError, open_run
from tune_tae.runs.directory import RunDirectory
from tune_tae.tuning.executors.ray.watchdog import find_ray_processes

UNSHARE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
GRID = ["--space", "mse", "--set", "latent_dim=4", "--set", "widths=32", "--epochs", 60]
GRID += ["--folds", 2]


def can_create_namespace():
    has_tools = all(map(shutil.which, ["unshare", "ip"]))
    return has_tools and not subprocess.run([*UNSHARE, "true"], capture_output=True).returncode


LOOPBACK_NAMESPACE = UNSHARE if can_create_namespace() else []
needs_namespace = pytest.mark.skipif(not LOOPBACK_NAMESPACE, reason="needs unshare and ip")


@pytest.fixture(scope="module")
def grid_options(files):
    return ["--data", files[0], "--samples", files[1], "--label", "kind", "--device", "cpu", *GRID]


@pytest.fixture(scope="module")
def in_process_result(grid_options, tmp_path_factory):
    from tune_tae.__main__ import main

    run_path = tmp_path_factory.mktemp("reference") / "run"
    main(["search", *build_search_command(run_path, *grid_options, "--executor", "in-process")[3:]])
    return open_run(run_path)


@pytest.fixture(scope="module")
def plugin_directory(files, tmp_path_factory):
    """Runs of search_with_plugins.py, which has a home directory of its own, and their trace."""
    directory = tmp_path_factory.mktemp("plugins")
    (directory / "home").mkdir()
    calls = "trace=connect,sendto,sendmsg,sendmmsg,bind,listen"
    strace = ["strace", "-f", "--seccomp-bpf", "-yy", "-e", calls, "-o", directory / "trace"]
    script = [sys.executable, "-m", "tests.tuning.plugins.search_with_plugins", files[0], directory]
    process = subprocess.run(
        [*LOOPBACK_NAMESPACE, *(strace if shutil.which("strace") else []), *script],
        env=os.environ | {"HOME": str(directory / "home")},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (process.returncode, process.stderr) == (0, "")
    return directory


@pytest.fixture
def start_search():
    restore_sigint_handler()
    processes = []

    def start(run_path, *options):
        command = build_search_command(run_path, *options, "--executor", "ray", "--cpus", 1)
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        processes.append(psutil.Popen([*LOOPBACK_NAMESPACE, *command], **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            if process.poll() is None:
                process.kill()


def count_epochs(run_path):
    return sum(t.history[-1]["epoch"] for t in RunDirectory(run_path).load_trials() if t.history)


def get_histories(run_path):
    return [trial.history for trial in RunDirectory(run_path).load_trials() if trial.has_result]


@pytest.mark.parametrize(("kind", "trial_count"), [("loss", 1), ("model", 2)])
def test_plugin_gives_equal_results_on_both_executors(plugin_directory, kind, trial_count):
    histories = get_histories(plugin_directory / f"{kind}-ray")
    assert histories == get_histories(plugin_directory / f"{kind}-in-process")
    assert len(histories) == trial_count


def test_failures_are_recorded_and_a_cuda_error_replaces_the_worker(plugin_directory):
    outcomes = {
        (
            trial.hyperparameters["simulate_fault"],
            trial.status,
            trial.is_retryable,
            trial.error[:22],
        )
        for trial in RunDirectory(plugin_directory / "loss-ray").load_trials()
    }
    assert outcomes == {
        (True, "failed", True, "RuntimeError: CUDA err"),
        (False, "failed", False, "the loss is non-finite"),
        (False, "finished", False, ""),
    }


def test_local_node_stores_no_token_in_the_home_directory(plugin_directory):
    assert not (plugin_directory / "home" / ".ray").exists()


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_local_node_uses_only_loopback_sockets(plugin_directory):
    lines = (plugin_directory / "trace").read_text().splitlines()
    # Ray binds the wildcard address to test whether a port is free, without listening there.
    trace = "\n".join(line for line in lines if " bind(" not in line)
    destinations = re.findall(r'inet_addr\("(.+?)"\)|inet_pton\(AF_INET6, "(.+?)"', trace)
    listeners = re.findall(r"listen\(\d+<TCP(?:v6)?:\[\[?(.+?)\]?:\d+\]>", trace)
    assert len(destinations) > 10
    assert len(listeners) == len(re.findall(r"listen\(\d+<TCP", trace)) > 2
    for address in {*map("".join, destinations), *listeners}:
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback, address


def test_invalid_input_leaves_no_process_or_directory(search, tmp_path, monkeypatch):
    node_directories, create_directory = [], tempfile.mkdtemp

    def record_directory(*args, **kwargs):
        node_directories.append(create_directory(*args, **kwargs))
        return node_directories[-1]

    monkeypatch.setattr(tempfile, "mkdtemp", record_directory)
    search(executor="ray", dry_run=True)
    assert node_directories == []
    with pytest.raises(UserError, match="absent"):
        search(executor="ray", label="absent")
    (node_directory,) = node_directories
    assert find_ray_processes(node_directory) == []
    assert not Path(node_directory).exists()
    assert not any((tmp_path / "runs").iterdir())


def test_signals_and_a_killed_worker_lose_no_result(
    grid_options, in_process_result, start_search, cli, tmp_path
):
    run_path = tmp_path / "run"
    process = start_search(run_path, *grid_options)
    wait_until((run_path / "ray.log").exists, process)
    assert stop_process(process, signal.SIGINT) == []
    assert process.returncode == 128 + signal.SIGINT
    assert "--name run --resume" in process.stderr.read()

    process = start_search(run_path, "--resume")
    wait_until(lambda: count_epochs(run_path) >= 20, process)
    assert stop_process(process, signal.SIGKILL) == []

    process = start_search(run_path, "--resume")
    wait_until(lambda: count_epochs(run_path) >= 70, process)
    children = process.children(recursive=True)
    (worker,) = (child for child in children if re.search("^ray::.*[Tt]rain", child.cmdline()[0]))
    worker.kill()
    ended_trials = read_ended_trials(run_path)
    wait_until(lambda: count_epochs(run_path) >= 120, process)
    assert stop_process(process, signal.SIGTERM) == []
    assert (process.returncode, process.stderr.read().count("\n")) == (128 + signal.SIGTERM, 1)
    assert "died" in (run_path / "ray.log").read_text()
    assert " of 3 trials" in cli("summarize", run_path)[1]

    resume_options = ["--name", "run", "--resume", "--executor", "in-process"]
    assert cli("search", "--results", tmp_path, *resume_options)[0] == 0
    assert ended_trials
    assert ended_trials.items() <= read_ended_trials(run_path).items()
    assert open_run(run_path).table.equals(in_process_result.table)
    assert open_run(run_path).test_results.equals(in_process_result.test_results)
    curve = EventAccumulator(str(run_path / "tensorboard" / "0001")).Reload().Scalars("score")
    assert [point.step for point in curve] == list(range(10, 61, 10))


@needs_namespace
def test_two_node_search_recovers_from_node_failure(grid_options, in_process_result, tmp_path):
    # Each node has one CPU, so a request for two must be capped or it would never be scheduled.
    options = [*grid_options, "--cpus-per-trial", 2]
    script = [sys.executable, "-m", "benchmarks.two_nodes", tmp_path / "run", *map(str, options)]
    output = subprocess.check_output([*LOOPBACK_NAMESPACE, *script], text=True, timeout=300)
    outcome = json.loads(output.splitlines()[-1])
    assert outcome["exit_status"] == 0
    assert outcome["killed_during_training"]
    assert outcome["ended_trials_unchanged"]
    assert outcome["code_uploaded"]
    assert open_run(tmp_path / "run").table.equals(in_process_result.table)
