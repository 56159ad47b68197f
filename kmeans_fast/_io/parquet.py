"""Read a Parquet file, or a directory of them, whole or in batches."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kmeans_fast._io.errors import InputError
from kmeans_fast._io.in_memory import convert_arrow
from kmeans_fast._io.table import Table
from kmeans_fast._runtime.extras import require_modules


class ParquetReader:
    """The rows of a file, or of a directory's files with their Hive partition keys as columns."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.n_rows = self.n_columns = self.n_bytes = 0
        self._partition_keys, schemas = _list_files(path), []
        for file_path, keys in self._partition_keys.items():
            with _open_file(file_path) as file:
                metadata, schema = file.metadata, _read_schema(file, file_path)
            row_groups = map(metadata.row_group, range(metadata.num_row_groups))
            self.n_bytes += sum(group.total_byte_size for group in row_groups)
            self.n_rows += metadata.num_rows
            self.n_columns = max(self.n_columns, _count_values_per_row(metadata) + len(keys))
            new_keys = [pa.field(k, v.type) for k, v in keys.items() if k not in schema.names]
            schemas.append(pa.schema([*schema, *new_keys], schema.metadata))
        self.n_bytes += 8 * self.n_rows * self.n_columns  # decoding expands the values
        with _translate_errors(path):
            is_uniform = all(schema == schemas[0] for schema in schemas)
            self._schema = (
                schemas[0]
                if is_uniform
                else pa.unify_schemas(schemas, promote_options="permissive")
            )

    def read_table(self) -> Table:
        parts = []
        for file_path, keys in self._partition_keys.items():
            with _open_file(file_path) as file:
                parts.append(self._apply_schema(file.read(), keys))
        return self._convert(pa.concat_tables(parts), 0)

    def read_batches(self, batch_size: int) -> Iterator[Table]:
        start_index = 0
        for file_path, keys in self._partition_keys.items():
            # With these options Arrow buffers a few pages, not a whole row group.
            with _open_file(file_path, buffer_size=1 << 16, pre_buffer=False) as file:
                for batch in file.iter_batches(batch_size):
                    part = self._apply_schema(pa.Table.from_batches([batch]), keys)
                    yield self._convert(part, start_index)
                    start_index += len(batch)

    def _apply_schema(self, part: Any, keys: dict[str, Any]) -> Any:
        if part.schema == self._schema:
            return part
        columns = [
            part[field.name]
            if field.name in part.column_names
            else pa.repeat(keys.get(field.name, pa.scalar(None, field.type)), len(part))
            for field in self._schema
        ]
        return pa.table(columns, names=self._schema.names).cast(self._schema)

    def _convert(self, part: Any, start_index: int) -> Table:
        """Add a column for a named `RangeIndex`, which pandas stores in the metadata only."""
        metadata = self._schema.pandas_metadata
        match metadata:
            case {
                "index_columns": [{"name": str(name), "start": start, "step": step} as index]
            } if (
                len(range(start, index["stop"], step)) == self.n_rows
                and name not in part.column_names
            ):
                rows = np.arange(start_index, start_index + len(part))
                part = part.append_column(name, pa.array(start + step * rows))
                types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
                metadata["columns"].append({"name": name, "field_name": name, **types})
                metadata["index_columns"] = [name]
        encoded = {"pandas": json.dumps(metadata)} if metadata else None
        return convert_arrow(part.replace_schema_metadata(encoded), str(self.path))


def _list_files(path: Path) -> dict[Path, dict[str, Any]]:
    """Return the partition keys of each file, in natural order: part.2 before part.10."""
    if not path.is_dir():
        return {path: {}}
    import pyarrow.dataset as ds

    with _translate_errors(path):
        dataset = ds.dataset(path, format="parquet", partitioning="hive")
    files = {}
    for fragment in sorted(dataset.get_fragments(), key=lambda each: _split_digits(each.path)):
        keys = ds.get_partition_keys(fragment.partition_expression)
        files[Path(fragment.path)] = {
            field.name: pa.scalar(keys[field.name], field.type)
            for field in dataset.schema
            if field.name in keys
        }
    if not files:
        raise InputError(f"{path}: the directory contains no Parquet files")
    return files


def _count_values_per_row(metadata: Any) -> int:
    """Count the columns, and each component of a list column, from the first row group."""
    if not metadata.num_row_groups or not (group := metadata.row_group(0)).num_rows:
        return metadata.num_columns
    return sum(group.column(i).num_values for i in range(group.num_columns)) // group.num_rows


def _split_digits(text: str) -> list[Any]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", text))]


def _read_schema(file: Any, path: Path) -> Any:
    schema = file.schema_arrow
    if any(b"pandas.period" in (field.metadata or {}).values() for field in schema):
        require_modules("Reading a column of periods", "pandas")
        import pandas as pd

        pa.array(pd.array([], dtype="period[D]"))  # registers pandas' Arrow extension types
        return pq.read_schema(path)
    return schema


@contextmanager
def _open_file(path: Path, **options: Any) -> Iterator[Any]:
    with path.open("rb") as file, _translate_errors(path):
        yield pq.ParquetFile(file, **options)


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: this is not a readable Parquet file ({error})") from None
