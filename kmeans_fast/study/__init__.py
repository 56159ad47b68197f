"""The public names of a study: `analyze`, its result, and the stored model."""

from kmeans_fast._io import InputError
from kmeans_fast._study.migration import Migration
from kmeans_fast._study.model import Model, Prediction, load_model
from kmeans_fast._study.similar_rows import SimilarRows
from kmeans_fast.study._analyze import analyze
from kmeans_fast.study._result import Study

__all__ = [
    "InputError",
    "Migration",
    "Model",
    "Prediction",
    "SimilarRows",
    "Study",
    "analyze",
    "load_model",
]
