"""The command ``compare``. The parameters are the parsed arguments."""

import json
from pathlib import Path
from typing import Any

from kmeans_fast._io import read_table
from kmeans_fast._io.atomic import write_atomically
from kmeans_fast._io.writing import write_table
from kmeans_fast._study.model import find_model_file, load_model
from kmeans_fast.cli.output_path import resolve_output_path

_MIGRATION_COLUMNS = ("cluster_before", "cluster_after")


def run_compare(
    model_path: str,
    before: str,
    after: str,
    out: str | None = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    model = load_model(model_path)
    migration = model.compare(before, after, **options)
    if out is not None:
        inputs = [find_model_file(model_path), Path(before).expanduser(), Path(after).expanduser()]
        path = resolve_output_path(out, "migration.csv", inputs, _MIGRATION_COLUMNS)
        labels = migration.labels_before, migration.labels_after
        columns = dict(zip(_MIGRATION_COLUMNS, labels, strict=True))
        if model.names:
            names = {
                n.replace("cluster", "segment"): model.get_names(v) for n, v in columns.items()
            }
            columns = names | columns
        table = read_table({migration.id_column: migration.ids})
        with write_atomically(path.parent) as temporary_directory:
            write_table(temporary_directory / path.name, [(table, columns)])
    if as_json:
        counts = migration.counts.tolist()
        print(json.dumps({"names": migration.names, "counts": counts, "shifts": migration.shifts}))
    else:
        print(migration)
