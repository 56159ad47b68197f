"""The command ``predict``. The parameters are the parsed arguments."""

import json
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from typing import IO, Any

from kmeans_fast._io import writing
from kmeans_fast._io.atomic import write_atomically
from kmeans_fast._study.columns import PREDICTION_COLUMNS
from kmeans_fast._study.infinity import report_infinity_in
from kmeans_fast._study.model import find_model_file, load_model
from kmeans_fast._study.prediction_summary import PredictionSummary
from kmeans_fast._study.shift import format_shift_notes
from kmeans_fast.cli.messages import print_message
from kmeans_fast.cli.output_path import resolve_output_path

# The JSON labels follow the totals, so they are buffered: in memory up to this many characters.
_MAX_BUFFER_SIZE = 1 << 24


def run_predict(
    model_path: str,
    data: str,
    out: str | None = None,
    as_json: bool = False,
    missing: str | None = None,
    **read_options: Any,
) -> None:
    model = load_model(model_path)
    source = model.open_table(data, **read_options)
    summary = PredictionSummary(model, source.n_rows)

    def label_batches(json_labels: IO[str]) -> Iterator[writing.OutputBatch]:
        for table in source:
            summary.add_batch(assignment := model.assign_table(table, missing))
            columns = assignment.get_result_columns()
            if as_json:
                text = json.dumps(columns["cluster"].tolist())[1:-1].replace("-1", "null")
                json_labels.write(f", {text}" if json_labels.tell() else text)
            yield table, model.add_name_column(columns)
        for note in table.notes + summary.counts.format_notes():
            print(note, file=sys.stderr)

    with (
        tempfile.SpooledTemporaryFile(_MAX_BUFFER_SIZE, "w+") as json_labels,
        report_infinity_in(source),
    ):
        batches = label_batches(json_labels)
        if out is not None:
            name = f"predictions{writing.get_output_suffix(source.first_batch)}"
            inputs = [source.path, find_model_file(model_path)]
            path = resolve_output_path(out, name, inputs, PREDICTION_COLUMNS)
            with write_atomically(path.parent) as temporary_directory:
                writing.write_table(temporary_directory / path.name, batches)
        elif as_json:
            deque(batches, maxlen=0)
        else:
            writing.write_delimited(sys.stdout.buffer, batches)
        counts, sizes = summary.counts, summary.sizes
        if as_json:
            totals = {"k": len(sizes), "n_rows": counts.n_clustered, "sizes": sizes.tolist()}
            totals |= {"names": model.names} if model.names else {}
            print(f'{json.dumps(totals)[:-1]}, "labels": [', end="")
            json_labels.seek(0)
            shutil.copyfileobj(json_labels, sys.stdout)
            print("]}")
        elif out is not None:
            print(f"Labeled {counts.n_clustered:,} of {counts.n_rows:,} rows: {path}")
    if not as_json:
        sys.stdout.flush()
        print(summary.format_table(), file=sys.stderr if out is None else sys.stdout)
    for note in format_shift_notes(summary.detect_shifts()):
        print_message("warning", note)
