"""Resolve the ``--out`` of a command that writes one table."""

from collections.abc import Sequence
from pathlib import Path

from kmeans_fast._io import InputError, Parameter
from kmeans_fast._io.targets import (
    FILE_SUFFIXES,
    check_directory,
    check_replaceable,
    has_added_columns,
)
from kmeans_fast._io.writing import OUTPUT_SUFFIXES


def resolve_output_path(
    out: str, default_name: str, input_paths: Sequence[Path | None], added_columns: Sequence[str]
) -> Path:
    """Return the file that `out` stands for. An existing one must end in `added_columns`."""
    path = Path(out).expanduser()
    if path.is_dir() or path.suffix.lower() not in FILE_SUFFIXES:
        path /= default_name
    elif path.suffix.lower() not in OUTPUT_SUFFIXES:
        raise InputError(
            t"{path}: {Parameter('out')} cannot write {path.suffix} files; "
            t"use {', '.join(OUTPUT_SUFFIXES)} or a directory"
        )

    def is_earlier_output(path: Path) -> bool:
        """An empty file counts, since scripts reserve an output path with ``mktemp``."""
        return not path.stat().st_size or has_added_columns(path, added_columns)

    check_directory(path.parent, input_paths)
    check_replaceable([path], input_paths, is_earlier_output)
    return path
