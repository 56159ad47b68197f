"""`kmeans-fast fit`, beside a script that makes the same calls. Both times include startup."""

import subprocess
import sys

import numpy as np
import pytest

from .generators import make_mixture
from .harness import compare

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

N_CLUSTERS, N_SHARDS = 200, 4
SCRIPT = f"""
import sys
import numpy as np
import kmeans_fast

directory, *paths = sys.argv[1:]
if paths[0].endswith(".npy"):
    X = np.concatenate([np.load(path) for path in paths])
else:
    import pyarrow.parquet as pq

    X = pq.read_table(paths, columns=["embedding"])
model = kmeans_fast.KMeans({N_CLUSTERS}, random_state=0).fit(X)
distances, labels = model.find_nearest_centers(X)
np.save(directory + "/centers.npy", model.cluster_centers_)
np.save(directory + "/labels.npy", labels[:, 0])
np.save(directory + "/distances.npy", distances[:, 0])
"""


def write_shards(directory, X, suffix):
    directory.mkdir()
    paths = [directory / f"{index}{suffix}" for index in range(N_SHARDS)]
    for path, rows in zip(paths, np.array_split(X, N_SHARDS), strict=True):
        if suffix == ".npy":
            np.save(path, rows)
        else:
            vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
            pq.write_table(pa.table({"embedding": vectors}), path)
    return paths


def run_python(arguments, output_directory):
    """Return the inertia of the output."""
    output_directory.mkdir(exist_ok=True)
    subprocess.run([sys.executable, "-P", *arguments], check=True, capture_output=True)
    return float(np.square(np.load(output_directory / "distances.npy"), dtype=float).sum())


def run_command(paths, directory):
    options = ["--k", str(N_CLUSTERS), "--out", directory / "command"]
    return run_python(["-m", "kmeans_fast", "fit", *paths, *options], directory / "command")


def run_script(paths, directory):
    return run_python(["-c", SCRIPT, directory / "script", *paths], directory / "script")


@compare({"kmeans_fast": run_command, "script": run_script})
@pytest.mark.parametrize("n_rows", [2000, 200_000])
@pytest.mark.parametrize("suffix", [".npy", ".parquet"])
def test_fit_command(run_benchmark, tmp_path, suffix, n_rows):
    """kmeans-fast fit on four shards of 128 float32 columns, k=200"""
    X = make_mixture(n_rows, 128).astype(np.float32)
    run_benchmark(
        write_shards(tmp_path / "data", X, suffix),
        tmp_path,
        warmup=(write_shards(tmp_path / "warmup", X[:400], suffix), tmp_path),
        get_metrics=lambda inertia: {"inertia": inertia},
    )
