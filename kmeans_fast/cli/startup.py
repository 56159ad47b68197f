"""Settings of the whole process that shorten a command. Only its own process may apply them."""

import atexit
import gc
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_GC_THRESHOLD = 200_000
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")


class _PandasBlocker:
    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError(fullname)


def defer_garbage_collection() -> None:
    """Most of a short process is imports, whose objects are never garbage."""
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)


def hide_pandas_from_arrow(table_paths: Iterable[str]) -> None:
    """Arrow imports pandas on its first conversion, although only typed files need it."""
    suffixes = {Path(path).suffix.lower() for path in table_paths}
    if not suffixes or not suffixes.issubset(_TEXT_SUFFIXES):
        return
    sys.meta_path.insert(0, blocker := _PandasBlocker())
    try:
        with suppress(ImportError):  # the reader reports a missing extra
            import pyarrow as pa

            pa.array([0])  # Arrow remembers that the import failed
    finally:
        sys.meta_path.remove(blocker)
