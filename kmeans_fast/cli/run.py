"""The ``run`` command: execute a script or a module with scikit-learn patched."""

import argparse
import importlib.util
import os
import runpy
import sys

import kmeans_fast
from kmeans_fast.cli.messages import report_error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of ``kmeans-fast run``."""
    parser.usage = "%(prog)s [-h] (script | -m module) [argument ...]"
    parser.add_argument(
        "-m",
        dest="is_module",
        action="store_true",
        default=False,
        help="run a module, as python -m does",
    )
    # A single REMAINDER, because argparse drops a "--" that follows another positional.
    parser.add_argument(
        "command_line",
        nargs=argparse.REMAINDER,
        default=[],
        metavar="script",
        help="the script or module, followed by its arguments",
    )


def run_script(arguments: argparse.Namespace) -> int:
    """Run the target as ``python`` would, and return the exit status. Its exceptions propagate."""
    if not arguments.command_line:
        return report_error("run requires a script or -m module", status=2)
    target = arguments.command_line[0]
    if not (arguments.is_module or os.path.exists(target)):
        return report_error(f"{target}: No such file or directory")

    sys.argv = list(arguments.command_line)
    if not sys.flags.safe_path:
        script_directory = os.path.dirname(os.path.realpath(target))
        sys.path[0] = os.getcwd() if arguments.is_module else script_directory
    kmeans_fast.patch_sklearn()
    if not arguments.is_module:
        runpy.run_path(target, run_name="__main__")
    elif _is_importable(target):
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        return report_error(f"No module named {target!r}")
    return 0


def _is_importable(module_name: str) -> bool:
    try:
        return importlib.util.find_spec(module_name) is not None
    except ModuleNotFoundError as error:
        if f"{module_name}.".startswith(f"{error.name}."):
            return False
        raise  # from an import inside a parent package
