"""Check output paths, so that a write replaces only what an earlier run wrote."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from kmeans_fast._io.errors import InputError, Parameter
from kmeans_fast._io.file_formats import OUTPUT_SHEETS
from kmeans_fast._runtime.extras import require_modules

# A path with one of these suffixes is meant as a file, and is never created as a directory.
FILE_SUFFIXES = frozenset(
    {".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".json", ".jsonl"}
    | {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
    | {".parquet", ".pq", ".feather", ".arrow", ".npy", ".npz", ".h5", ".pkl"}
    | {".html", ".htm", ".pdf", ".svg", ".png", ".zip", ".gz", ".bz2", ".xz"}
)
_OUT = Parameter("out")


def check_directory(directory: Path, input_paths: Iterable[Path | None]) -> None:
    """Raise an `InputError` unless `directory` is, or may become, an output directory."""
    if not directory.is_dir():
        if os.path.lexists(directory):
            raise InputError(t"{directory}: this is a file, but {_OUT} needs a directory")
        if directory.suffix.lower() in FILE_SUFFIXES:
            raise InputError(
                t"{directory}: {_OUT} needs a directory, but {directory.suffix} is a file suffix"
            )
    for path in input_paths:
        if path and path.is_dir() and directory.resolve().is_relative_to(path.resolve()):
            raise InputError(t"{directory}: {_OUT} is inside the input dataset {path}")


def check_replaceable(
    paths: Iterable[Path],
    input_paths: Sequence[Path | None],
    is_earlier_output: Callable[[Path], bool],
) -> None:
    """Raise an `InputError` if one of `paths` exists and is an input or not an earlier output."""
    existing = [path for path in paths if os.path.lexists(path)]
    for path in existing:
        if is_input(path, input_paths):
            raise InputError(t"{path}: the output would overwrite this input; change {_OUT}")
    if unrelated := [path for path in existing if not (path.is_file() and is_earlier_output(path))]:
        raise InputError(
            t"{unrelated[0].parent}: {_OUT} would overwrite "
            t"{', '.join(path.name for path in unrelated)}, not recognized as earlier output of "
            t"this command; change {_OUT}, or move the files"
        )


def is_input(path: Path, input_paths: Iterable[Path | None]) -> bool:
    return path.exists() and any(
        other and other.exists() and path.samefile(other) for other in input_paths
    )


def has_added_columns(path: Path, names: Sequence[str]) -> bool:
    """Whether `path` is a table whose last columns are `names`, or numbered repeats of them."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".parquet"):
        require_modules(f"Reading {path.name}", "openpyxl" if suffix == ".xlsx" else "pyarrow")
    try:
        header = _read_header(path)
    except Exception:  # each library has its own errors for a file of another format
        return False
    header = [re.sub(r"_\d+$", "", name) for name in header]
    if header[-1:] == ["outlier"]:  # an optional last column
        header.pop()
    return header[-len(names) :] == list(names)


def _read_header(path: Path) -> list[str]:
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet as pq

        return list(pq.read_schema(path).names)
    if path.suffix.lower() == ".xlsx":
        import openpyxl

        with path.open("rb") as file:
            workbook = openpyxl.load_workbook(file, read_only=True)
            if len(workbook.sheetnames) > 1 and tuple(workbook.sheetnames) != OUTPUT_SHEETS:
                return []  # the user added a sheet
            return [str(value) for value in next(workbook.worksheets[0].values)]
    with path.open(encoding="utf-8-sig") as text:
        header = text.readline()
        while header.count('"') % 2 and (line := text.readline()):  # a quoted line break
            header += line
    return re.split("[,;\t]", header.replace('"', "").rstrip("\n"))
