"""A script that terminates a local Ray node when its search ends, even by SIGKILL.

It waits for a line or the end of its standard input. It then kills the processes that have the
node's temporary directory in `SESSION_ENV_VAR`, and deletes that directory.
"""

import contextlib
import shutil
import sys

import psutil

SESSION_ENV_VAR = "TUNE_TAE_RAY_DIRECTORY"


def find_ray_processes(directory: str) -> list[psutil.Process]:
    """Return the processes of the node whose temporary directory is `directory`."""
    return [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get(SESSION_ENV_VAR) == directory
    ]


def kill_ray_processes(directory: str) -> None:
    """Kill the processes of the node, including any that it starts in the meantime."""
    while processes := find_ray_processes(directory):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


if __name__ == "__main__":
    sys.stdin.readline()
    kill_ray_processes(sys.argv[1])
    shutil.rmtree(sys.argv[1], ignore_errors=True)
