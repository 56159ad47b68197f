"""`analyze` and the command line, beside the script that an analyst would write instead.

The table has an identifier, a text column and 7 columns of a mixture: a shape that no other
benchmark has.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from .generators import make_mixture
from .harness import compare
from .timing import Implementation

pd = pytest.importorskip("pandas")
pa = pytest.importorskip("pyarrow")
csv = pytest.importorskip("pyarrow.csv")

SIZES = [100, 10_000, 1_000_000]
KMEANS_FAST_COMMAND = [sys.executable, "-P", "-m", "kmeans_fast"]
SKLEARN_COMMAND = [sys.executable, Path(__file__).with_name("sklearn_study.py")]


def make_numeric_table(n_rows, n_columns):
    return pd.DataFrame(make_mixture(n_rows, n_columns).round(6)).add_prefix("x")


def make_customer_table(n_rows, n_columns=7):
    regions = np.resize(["north", "east", "south", "west"], n_rows)
    return make_numeric_table(n_rows, n_columns).assign(id=np.arange(n_rows), region=regions)


def write_csv(path, frame):
    csv.write_csv(pa.table(frame), path, csv.WriteOptions(quoting_style="none"))
    return path


def run_command(*command):
    subprocess.run(command, check=True, capture_output=True)


def run_kmeans_fast_study(data, output_path):
    from kmeans_fast import analyze

    return analyze(data, out=output_path).k


def run_sklearn_study(data, output_path):
    from .sklearn_study import cluster_table

    return cluster_table(data, output_path)


def run_kmeans_fast_command(path, output_path):
    run_command(
        *KMEANS_FAST_COMMAND, "cluster", path, *(["--out", output_path] if output_path else [])
    )


def run_sklearn_command(path, output_path):
    run_command(*SKLEARN_COMMAND, "cluster", path, *([output_path] if output_path else []))


@compare({"kmeans_fast": run_kmeans_fast_study, "scikit-learn": run_sklearn_study})
@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize("output", ["result", "report"])
@pytest.mark.parametrize("source", ["csv", "dataframe"])
def test_analyze(run_benchmark, tmp_path, source, output, n_rows):
    """analyze, with k chosen"""
    tables = make_customer_table(n_rows), make_customer_table(100)
    if source == "csv":
        tables = [write_csv(tmp_path / f"{i}.csv", table) for i, table in enumerate(tables)]
    output_path = tmp_path / "study" if output == "report" else None
    run_benchmark(tables[0], output_path, warmup=(tables[1], output_path))


@compare({"kmeans_fast": run_kmeans_fast_study, "scikit-learn": run_sklearn_study})
@pytest.mark.parametrize(("n_rows", "n_columns"), [(200, 60), (300, 1000), (5000, 300)])
def test_wide_table(run_benchmark, tmp_path, n_rows, n_columns):
    """analyze on a CSV file of many columns"""
    warmup_path = write_csv(tmp_path / "small.csv", make_customer_table(100))
    run_benchmark(
        write_csv(tmp_path / "wide.csv", make_customer_table(n_rows, n_columns)),
        None,
        warmup=(warmup_path, None),
    )


@compare({"kmeans_fast": run_kmeans_fast_command, "scikit-learn": run_sklearn_command})
@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize("output", ["result", "report"])
def test_cluster_command(run_benchmark, tmp_path, output, n_rows):
    """kmeans-fast cluster, startup included"""
    path, warmup_path = (
        write_csv(tmp_path / f"{n}.csv", make_customer_table(n)) for n in (n_rows, 100)
    )
    output_path = tmp_path / "study" if output == "report" else None
    run_benchmark(path, output_path, warmup=(warmup_path, output_path))


def run_sklearn_workbook_study(path, output_path):
    from .sklearn_study import cluster_table

    frame = pd.read_excel(path)
    cluster_table(frame, output_path)
    frame.to_excel(output_path / "clusters.xlsx", index=False)


@compare({"kmeans_fast": run_kmeans_fast_command, "scikit-learn": run_sklearn_workbook_study})
@pytest.mark.parametrize("n_rows", [200_000])
def test_workbook_command(run_benchmark, tmp_path, n_rows):
    """kmeans-fast cluster, from a workbook to a workbook and the report"""
    path, warmup_path = (tmp_path / f"{n}.xlsx" for n in (n_rows, 100))
    for each in path, warmup_path:
        make_customer_table(int(each.stem)).to_excel(each, index=False)
    run_benchmark(path, tmp_path / "study", warmup=(warmup_path, tmp_path / "study"))


def train_model(run_study, path, warmup_path):
    """Store a model beside the table, and return the arguments of its predict command."""
    run_study(warmup_path, path.parent / "study")
    return path.parent / "study", path, path.parent / "labeled.csv"


def run_kmeans_fast_predict(study_directory, path, output_path):
    run_command(*KMEANS_FAST_COMMAND, "predict", study_directory, path, "--out", output_path)


@compare(
    {
        "kmeans_fast": Implementation(
            run_kmeans_fast_predict, partial(train_model, run_kmeans_fast_study)
        ),
        "scikit-learn": Implementation(
            partial(run_command, *SKLEARN_COMMAND, "predict"),
            partial(train_model, run_sklearn_study),
        ),
    }
)
@pytest.mark.parametrize("n_rows", SIZES)
def test_predict_command(run_benchmark, tmp_path, n_rows):
    """kmeans-fast predict, startup included"""
    path, warmup_path = (
        write_csv(tmp_path / f"{n}.csv", make_customer_table(n)) for n in (n_rows, 100)
    )
    run_benchmark(path, warmup_path, warmup=(warmup_path, warmup_path))


@compare(
    {
        "kmeans_fast": partial(run_command, *KMEANS_FAST_COMMAND, "--help"),
        "python": partial(run_command, sys.executable, "-c", "pass"),
    }
)
def test_help(run_benchmark):
    """kmeans-fast --help, against starting Python"""
    run_benchmark()


def read_and_fit_once(path, output_path):
    from sklearn.cluster import KMeans

    KMeans(10, random_state=0).fit(pd.read_csv(path))


@compare({"kmeans_fast": run_kmeans_fast_study, "scikit-learn": read_and_fit_once})
@pytest.mark.parametrize(("n_rows", "n_columns"), [(1_000_000, 16)], ids=["1M x 16"])
def test_csv_to_report(run_benchmark, tmp_path, n_rows, n_columns):
    """From a CSV file to the report with k chosen, against read_csv and one fit at k=10"""
    table, output_path = make_numeric_table(n_rows, n_columns), tmp_path / "study"
    warmup_path = write_csv(tmp_path / "small.csv", table[:500])
    run_benchmark(
        write_csv(tmp_path / "table.csv", table), output_path, warmup=(warmup_path, output_path)
    )
