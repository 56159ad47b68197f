"""scikit-learn's own checks and tests, from the installed release, run on kmeans_fast."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn
from sklearn.utils import estimator_checks

from helpers.estimators import ESTIMATORS
from kmeans_fast import KMeans, KPrototypes, TrimmedKMeans

# scikit-learn's own three estimators fail these too.
SEEDING_DIFFERS = "a weight and a repeated row are drawn differently"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": SEEDING_DIFFERS,
    "check_sample_weight_equivalence_on_sparse_data": SEEDING_DIFFERS,
}
VARIANTS = [KMeans(2, metric="nan_euclidean"), TrimmedKMeans(2), KPrototypes(2, n_init=2)]
SKLEARN_DIRECTORY = Path(sklearn.__file__).parent
SKLEARN_TESTS = [
    "cluster/tests/test_k_means.py",
    "cluster/tests/test_bisect_k_means.py",
    "metrics/cluster/tests/test_unsupervised.py",
]


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks(
    [Estimator(2, n_init=2) for Estimator in ESTIMATORS] + VARIANTS,
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("Estimator", [*ESTIMATORS, TrimmedKMeans, KPrototypes])
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_global_output_transform_pandas",
        "check_global_set_output_transform_polars",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
def test_checks_of_names_and_output(Estimator, check):
    getattr(estimator_checks, check)(Estimator.__name__, Estimator(2))


def test_sklearn_test_suite_passes_under_the_patch(tmp_path):
    files = [SKLEARN_DIRECTORY / name for name in SKLEARN_TESTS]
    if not all(file.exists() for file in files):
        pytest.skip("this scikit-learn was installed without its tests")
    (tmp_path / "pytest.ini").touch()
    path = os.pathsep.join([str(Path(__file__).parent), *map(os.path.abspath, sys.path)])
    options = ["-q", "-rf", "-p", "helpers.sklearn_suite_plugin", "-p", "no:cacheprovider"]
    result = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            *options,
            "-c",
            "pytest.ini",
            "--confcutdir",
            SKLEARN_DIRECTORY,
            *files,
        ],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    print(result.stdout, result.stderr)
    assert result.returncode == 0
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 350
