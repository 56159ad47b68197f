"""Exact k-means for the CPU: a fast drop-in for scikit-learn's that helps to choose k."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import _kmeans_fast.cpu  # noqa: F401 (threadpoolctl can only limit an OpenMP that is loaded)

__version__ = "0.2.0"

# Names load on first use: scikit-learn takes a second to import, and `--help` needs none of it.
_MODULE_BY_NAME = {
    "KMeans": "_kmeans",
    "k_means": "_kmeans",
    "kmeans_plusplus": "_kmeans",
    "train_codebook": "_codebook",
    "MiniBatchKMeans": "_minibatch",
    "BisectingKMeans": "_bisecting",
    "ConstrainedKMeans": "_constrained",
    "TrimmedKMeans": "_trimmed",
    "KPrototypes": "_prototypes",
    "silhouette_samples": "_scores.silhouette",
    "silhouette_score": "_scores.silhouette",
    "calinski_harabasz_score": "_scores.dispersion",
    "davies_bouldin_score": "_scores.dispersion",
    "sweep": "_model_selection.sweep",
    "SweepResult": "_model_selection.sweep",
    "analyze": "study",
    "Study": "study",
    "patch_sklearn": "_patch",
    "unpatch_sklearn": "_patch",
    "instruction_set": "_runtime.kernels",
}
__all__ = list(_MODULE_BY_NAME)

if TYPE_CHECKING:
    from kmeans_fast._bisecting import BisectingKMeans as BisectingKMeans
    from kmeans_fast._codebook import train_codebook as train_codebook
    from kmeans_fast._constrained import ConstrainedKMeans as ConstrainedKMeans
    from kmeans_fast._kmeans import KMeans as KMeans
    from kmeans_fast._kmeans import k_means as k_means
    from kmeans_fast._kmeans import kmeans_plusplus as kmeans_plusplus
    from kmeans_fast._minibatch import MiniBatchKMeans as MiniBatchKMeans
    from kmeans_fast._model_selection.sweep import SweepResult as SweepResult
    from kmeans_fast._model_selection.sweep import sweep as sweep
    from kmeans_fast._patch import patch_sklearn as patch_sklearn
    from kmeans_fast._patch import unpatch_sklearn as unpatch_sklearn
    from kmeans_fast._prototypes import KPrototypes as KPrototypes
    from kmeans_fast._runtime.kernels import instruction_set as instruction_set
    from kmeans_fast._scores.dispersion import calinski_harabasz_score as calinski_harabasz_score
    from kmeans_fast._scores.dispersion import davies_bouldin_score as davies_bouldin_score
    from kmeans_fast._scores.silhouette import silhouette_samples as silhouette_samples
    from kmeans_fast._scores.silhouette import silhouette_score as silhouette_score
    from kmeans_fast._trimmed import TrimmedKMeans as TrimmedKMeans
    from kmeans_fast.study import Study as Study
    from kmeans_fast.study import analyze as analyze


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
