"""Recognize the files of an earlier study by their content, so that no other file is replaced.

The signatures are a stored format: they match the files of every release.
"""

import re
from pathlib import Path

from kmeans_fast._io.targets import has_added_columns
from kmeans_fast._study.columns import RESULT_COLUMNS

_SIGNATURES = {
    "model.json": r'"format":\s*"kmeans-fast-model"',
    "report.html": r"<h2>What sets each cluster apart</h2>",
    "profiles.csv": r'\A"?cluster(_\d+)?\W+size(_\d+)?\W+share(_\d+)?\W+silhouette',
}
_FIGURE_SIGNATURE = r"Helvetica, Arial, 'Liberation Sans'"
_MAX_SIGNATURE_OFFSET = 1 << 24  # characters; the embedded figures precede the report's signature


def is_study_file(path: Path) -> bool:
    """Whether `path`, which has the name of a study's file, belongs to a study."""
    # A table with these columns alone may be the user's own export of `Study.to_frame`.
    is_in_study = any(_has_signature(path.with_name(n)) for n in ("model.json", "report.html"))
    return is_in_study and _has_signature(path)


def _has_signature(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.stem == "clusters":
        return has_added_columns(path, RESULT_COLUMNS)
    signature = _FIGURE_SIGNATURE if path.suffix == ".svg" else _SIGNATURES[path.name]
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return re.search(signature, file.read(_MAX_SIGNATURE_OFFSET)) is not None
