"""The ``kmeans-fast`` command. No large library is imported until the arguments are parsed."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from kmeans_fast.cli import startup
from kmeans_fast.cli.arguments import build_parser, format_option
from kmeans_fast.cli.messages import print_message, report_error
from kmeans_fast.cli.run import run_script

_MODULE_BY_COMMAND = {
    "cluster": "cluster",
    "demo": "cluster",
    "predict": "predict",
    "compare": "compare",
    "fit": "fit",
}
_TABLE_ARGUMENTS = ("data", "before", "after")
# As a shell reports death by SIGINT and SIGPIPE.
_INTERRUPTED_STATUS = 130
_BROKEN_PIPE_STATUS = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    namespace = build_parser().parse_args(argv)
    if namespace.command == "run":
        return run_script(namespace)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for code pages other than UTF-8
    arguments = vars(namespace)
    command = arguments.pop("command")
    try:
        if argv is None:
            startup.defer_garbage_collection()
            startup.hide_pandas_from_arrow(arguments[n] for n in _TABLE_ARGUMENTS if n in arguments)
        _run_command(command, arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit flushes again
        return _BROKEN_PIPE_STATUS
    except KeyboardInterrupt:
        return _INTERRUPTED_STATUS
    except OSError as error:
        path = error.filename or arguments.get("out")
        return report_error(f"{path}: {error.strerror}" if path and error.strerror else error)
    except MemoryError:
        return report_error(f"{arguments.get('data', command)}: not enough memory")
    except ImportError as error:
        return report_error(error)
    except ValueError as error:
        from kmeans_fast._io import InputError

        return report_error(
            error.format_message(format_option) if isinstance(error, InputError) else error
        )
    return 0


def _run_command(command: str, arguments: dict[str, Any]) -> None:
    module = import_module(f"{__name__}.{_MODULE_BY_COMMAND[command]}")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *args, **kwargs: print_message("warning", message)
        getattr(module, f"run_{command}")(**arguments)
    sys.stdout.flush()
