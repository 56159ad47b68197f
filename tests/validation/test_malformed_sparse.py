"""Index arrays that are out of range must raise ValueError. A subprocess contains any crash."""

from helpers.estimators import run_python

SCRIPT = """
    import sys
    from functools import partial
    from itertools import product

    import numpy as np
    import pytest
    from scipy import sparse

    import kmeans_fast
    from kmeans_fast import BisectingKMeans, KMeans, MiniBatchKMeans

    X, labels = np.random.default_rng(0).integers(1, 9, (60, 5)), np.arange(60) % 3
    calls = [partial(kmeans_fast.kmeans_plusplus, n_clusters=3), MiniBatchKMeans(3).partial_fit]
    for model in KMeans(3), KMeans(3, metric="cosine"), MiniBatchKMeans(3), BisectingKMeans(3):
        calls += [model.fit(X).fit, model.predict, model.transform, model.score]
    for score in kmeans_fast.calinski_harabasz_score, kmeans_fast.davies_bouldin_score:
        calls.append(partial(score, labels=labels))
    for metric, size in product(["euclidean", "sqeuclidean", "cosine", "manhattan"], [None, 30]):
        options = {"labels": labels, "metric": metric, "sample_size": size}
        calls.append(partial(kmeans_fast.silhouette_score, **options))

    arrays = [*product(["csr", "csc"], ["indices", "indptr"]), ("coo", "row"), ("coo", "col")]
    cases = list(product(arrays, [-(10**8), 10**8], ["f8", "f4", "i8"], calls))
    for (format_name, array_name), value, dtype, call in cases:
        matrix = sparse.coo_array(X.astype(dtype)).asformat(format_name)
        getattr(matrix, array_name)[3] = value
        print(format_name, array_name, value, dtype, call, file=sys.stderr)
        with pytest.raises(ValueError):
            call(matrix)
    print(len(cases))
"""


def test_malformed_matrix_is_rejected_by_every_estimator_and_score():
    assert run_python(SCRIPT) == "1008"
