"""Calls into libraries that have no scikit-learn interface or need another interpreter.

Another interpreter imports only this module, ``timing`` and ``worker``. All three must therefore
run on Python 3.13, with only NumPy, joblib and the peer installed.
"""

import numpy as np

EQUAL_WORK_ITERATIONS = 20
CODEBOOK_ITERATIONS = 10
RABITQ_MIN_FEATURES = 64
FAISS_SUPER_MIN_FEATURES = 32


def convert_to_float32(*arrays):
    return [None if array is None else np.ascontiguousarray(array, np.float32) for array in arrays]


def fit_faiss(X, sample_weight, initial_centers):
    import faiss

    model = faiss.Kmeans(
        X.shape[1],
        len(initial_centers),
        niter=EQUAL_WORK_ITERATIONS,
        min_points_per_centroid=1,
        max_points_per_centroid=len(X),
    )
    model.train(X, sample_weight, initial_centers)
    return model.centroids, len(model.obj)


def fit_superkmeans(X, sample_weight, initial_centers):
    from superkmeans import SuperKMeans

    if sample_weight is not None:
        raise NotImplementedError("SuperKMeans does not support sample_weight")
    model = SuperKMeans(
        len(initial_centers),
        X.shape[1],
        hierarchical=False,
        iters=EQUAL_WORK_ITERATIONS,
        sampling_fraction=1.0,
        max_points_per_cluster=len(X),
        early_termination=False,
    )
    return model.train(X), len(model.iteration_stats)


def fit_rabitq(X, sample_weight, initial_centers):
    from rabitqlib import RaBitQKMeans

    if sample_weight is not None or X.shape[1] < RABITQ_MIN_FEATURES:
        raise NotImplementedError(
            f"rabitqlib requires n_features >= {RABITQ_MIN_FEATURES} and no sample_weight"
        )
    model = RaBitQKMeans(
        X.shape[1], len(initial_centers), niter=EQUAL_WORK_ITERATIONS, min_points_per_centroid=1
    )
    model.train(X)
    return model.centroids, len(model.obj)


def train_faiss_codebook(class_name, X, n_clusters):
    import faiss

    if class_name == "SuperKmeans" and X.shape[1] < FAISS_SUPER_MIN_FEATURES:
        raise NotImplementedError(f"SuperKmeans requires n_features >= {FAISS_SUPER_MIN_FEATURES}")
    options = {"niter": CODEBOOK_ITERATIONS, "min_points_per_centroid": 1}
    model = getattr(faiss, class_name)(X.shape[1], n_clusters, **options)
    model.train(X)
    return model.centroids


def train_qg_codebook(X, n_clusters):
    from rabitqlib import QGKMeans

    if X.shape[1] < RABITQ_MIN_FEATURES or n_clusters <= 32:
        raise NotImplementedError(f"QGKMeans requires n_features >= {RABITQ_MIN_FEATURES}")
    options = {"min_points_per_centroid": 1, "max_points_per_centroid": 256}
    model = QGKMeans(X.shape[1], n_clusters, niter=CODEBOOK_ITERATIONS, **options)
    model.train(X)
    return model.centroids


def train_superkmeans_codebook(X, n_clusters, **options):
    from superkmeans import SuperKMeans

    return SuperKMeans(n_clusters, X.shape[1], **options).train(X)


def fit_k_means_constrained(X, n_clusters, seed):
    from k_means_constrained import KMeansConstrained

    size_min, size_max = len(X) // n_clusters, -(-len(X) // n_clusters)
    model = KMeansConstrained(n_clusters, size_min, size_max, n_init=1, random_state=seed).fit(X)
    return model.cluster_centers_, model.labels_
