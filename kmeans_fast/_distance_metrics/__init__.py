"""Geometry, independent of storage: what a distance and a cluster's center are."""

from kmeans_fast._distance_metrics.base import Metric
from kmeans_fast._distance_metrics.cosine import CosineMetric
from kmeans_fast._distance_metrics.nan_euclidean import NanEuclideanMetric

__all__ = ["COSINE", "EUCLIDEAN", "METRICS", "NAN_EUCLIDEAN", "Metric"]

EUCLIDEAN = Metric()
COSINE = CosineMetric()
NAN_EUCLIDEAN = NanEuclideanMetric()
METRICS = {metric.name: metric for metric in (EUCLIDEAN, COSINE, NAN_EUCLIDEAN)}
