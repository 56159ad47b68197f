"""The file format that each suffix denotes. Any other suffix denotes delimited text."""

from pathlib import Path

NPY_SUFFIX = ".npy"
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
UNSUPPORTED_SUFFIXES = (".json", ".npz", ".zip", ".gz", ".bz2", ".xz")

MAX_SHEET_DATA_ROWS = 1_048_575
MAX_SHEET_COLUMNS = 16_384
# The sheets of a written workbook. Only a study's has the last two.
DATA_SHEET, SUMMARY_SHEET, PROFILE_SHEET = OUTPUT_SHEETS = ("clusters", "summary", "profile")


def is_parquet(path: Path) -> bool:
    """Return whether `path` is a Parquet file, or a directory, which is read as partitions."""
    return path.suffix.lower() in PARQUET_SUFFIXES or path.is_dir()
