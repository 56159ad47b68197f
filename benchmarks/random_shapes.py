"""Cases drawn at random, to measure speed on shapes that no tuning has seen."""

from dataclasses import dataclass

import numpy as np

from . import generators

SHAPE_COUNT = 10
SAMPLE_RANGE, FEATURE_RANGE, CLUSTER_RANGE = (10_000, 1_000_000), (1, 1500), (2, 1000)
# Bounds `RandomShape.cost`, so that a default scikit-learn fit takes a few seconds on two cores.
MAX_COST = 3e9
MIN_EMBEDDING_FEATURES = 8


def make_duplicates(n_samples, n_features, dtype, *, seed):
    distinct_rows = generators.make_mixture(n_samples // 5, n_features, dtype, seed=seed)
    return generators.resample_rows(distinct_rows, n_samples)


def make_sorted(n_samples, n_features, dtype, *, seed):
    return generators.sort_rows(generators.make_mixture(n_samples, n_features, dtype, seed=seed))


DISTRIBUTIONS = {
    "mixture": generators.make_mixture,
    "uniform": generators.make_uniform,
    "heavy-tails": generators.make_heavy_tailed,
    "blobs": generators.make_blobs,
    "skewed": generators.make_skewed,
    "embeddings": generators.make_embeddings,
    "duplicates": make_duplicates,
    "sorted": make_sorted,
}


@dataclass(frozen=True)
class RandomShape:
    distribution: str
    n_samples: int
    n_features: int
    n_clusters: int
    dtype: str
    seed: int

    def __str__(self):
        size = f"{self.n_samples}x{self.n_features}"
        return f"random-{self.distribution}-{size}-{self.dtype}-k{self.n_clusters}"

    @property
    def cost(self):
        """The work of one Lloyd iteration; the offsets model overheads per row and per distance."""
        itemsize = np.dtype(self.dtype).itemsize
        return self.n_samples * (self.n_clusters + 10) * (self.n_features + 16) * itemsize

    def make_data(self):
        generate = DISTRIBUTIONS[self.distribution]
        return generate(self.n_samples, self.n_features, self.dtype, seed=self.seed)


def draw_shapes(seed):
    """Draw ``SHAPE_COUNT`` shapes of log-uniform sizes, or none if ``seed`` is None."""
    if seed is None:
        return []
    rng, shapes = np.random.default_rng(seed), []
    log_ranges = np.log([SAMPLE_RANGE, FEATURE_RANGE, CLUSTER_RANGE])
    while len(shapes) < SHAPE_COUNT:
        sizes = map(round, np.exp(rng.uniform(*log_ranges.T)))
        distribution = str(rng.choice(list(DISTRIBUTIONS)))
        shape = RandomShape(distribution, *sizes, str(rng.choice(["float32", "float64"])), seed)
        is_degenerate = distribution == "embeddings" and shape.n_features < MIN_EMBEDDING_FEATURES
        if shape.cost <= MAX_COST and not is_degenerate:
            shapes.append(shape)
    return shapes
