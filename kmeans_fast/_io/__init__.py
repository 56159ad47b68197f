"""Read and write tables, and parse their columns.

A table of NumPy columns needs no optional library; each other format imports its own on first use.
"""

from kmeans_fast._io.errors import InputError, Parameter
from kmeans_fast._io.reading import read_table
from kmeans_fast._io.source import TableSource, open_table
from kmeans_fast._io.table import Table

__all__ = ["InputError", "Parameter", "Table", "TableSource", "open_table", "read_table"]
