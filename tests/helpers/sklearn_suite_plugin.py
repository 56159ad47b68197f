"""A pytest plugin that runs scikit-learn's own tests under the patch."""

from sklearn.cluster import KMeans

from helpers.patching import record_kmeans_fast_calls
from kmeans_fast import patch_sklearn

patch_sklearn()


def pytest_collection_finish():
    with record_kmeans_fast_calls() as calls:
        KMeans(2).fit([[0], [1]])
    assert calls, "scikit-learn is not patched"
