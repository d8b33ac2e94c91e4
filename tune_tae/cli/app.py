"""Argument parsing and error handling that all commands share."""

import atexit
import errno
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FrameType
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter
from pydantic import ValidationError

from tune_tae.core.errors import UserError, escape_control_characters, format_validation_error
from tune_tae.core.options import format_cli_option

Command = Callable[..., None]
_EXIT_FAILURE, _EXIT_USAGE = 1, 2
_GC_THRESHOLD = 30_000


def run_commands(
    name: str, commands: Command | Mapping[str, Command], arguments: Sequence[str] | None = None
) -> None:
    """Parse the arguments and run a command; an error exits with one line and no traceback.

    Parameters
    ----------
    name : str
        Program name for the help text.
    commands : callable or mapping
        One command, or subcommands by name.
    arguments : sequence of str, optional
        Defaults to ``sys.argv[1:]``.
    """
    if sys.stdout is None:
        _exit_with_error("standard output is closed; redirect it to a file or to /dev/null")
    # A pipe otherwise takes the locale's encoding, which may lack "−" or a sample's name.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    # Scanning the objects of torch, Ray and pandas, at import and at exit, takes over a second.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    received_signals = [signal.SIGINT]

    def raise_interrupt(signal_number: int, _: FrameType | None) -> None:
        received_signals.append(signal.Signals(signal_number))
        raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGTERM, raise_interrupt)
    try:
        app = create_app(name, commands)
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
        command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except CycloptsError as error:
        _exit_with_error(f"{_format_usage_error(error)} (see --help)", _EXIT_USAGE)
    except UserError as error:
        _exit_with_error(str(error))
    except BrokenPipeError:  # The reader, such as `head`, has all that it needs.
        _discard_standard_output()
    except OSError as error:
        if error.filename is None and error.errno in (errno.ENOSPC, errno.EBADF):
            _discard_standard_output()
            _exit_with_error(f"cannot write to standard output ({error.strerror}); redirect it")
        location = "" if error.filename is None else f"{error.filename}: "
        _exit_with_error(
            f"{location}{error.strerror or error}; check the path, its permissions and free space"
        )
    except MemoryError:
        _exit_with_error("out of memory; close other programs, or use a smaller matrix")
    except KeyboardInterrupt as interrupt:
        print_messages([str(interrupt) or "Interrupted."])
        sys.exit(128 + received_signals[-1])
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def print_messages(messages: Iterable[str]) -> None:
    """Print to standard error, which keeps standard output free for results."""
    for message in messages:
        print(escape_control_characters(message), file=sys.stderr)


def create_app(name: str, commands: Command | Mapping[str, Command]) -> App:
    """Build the argument parser of one command, or of subcommands by name."""
    app = App(
        name=name,
        help_format="markdown",
        default_parameter=Parameter(negative_iterable=(), negative_none=()),
        version=_get_version,
        result_action="return_value",
    )
    if isinstance(commands, Mapping):
        for subcommand, command in commands.items():
            app.command(command, name=subcommand)
    else:
        app.default(commands)
    return app


def _format_usage_error(error: CycloptsError) -> str:
    cause = error.__cause__ or error.__context__
    if isinstance(cause, ValidationError):
        return format_validation_error(cause, "option", (), format_cli_option)
    return str(error)


def _discard_standard_output() -> None:
    """Prevent a second error when Python flushes standard output at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _exit_with_error(message: str, exit_status: int = _EXIT_FAILURE) -> NoReturn:
    print_messages([f"error: {' '.join(message.splitlines())}"])
    sys.exit(exit_status)


def _get_version() -> str:
    from importlib.metadata import version

    return version("tune-tae")
