"""The fields of faiss's `ClusteringParameters`, with its defaults."""

from dataclasses import asdict, dataclass, fields

from kmeans_fast._validation.parameters import VERBOSE, Constraint, check_parameters
from kmeans_fast._validation.parameters import integer_at_least as at_least

# The values of faiss's ClusteringInitMethod.
INIT_RANDOM = 0
INIT_KMEANS_PLUS_PLUS = 1

_CONSTRAINTS: dict[str, Constraint] = {
    "niter": at_least(0),
    "nredo": at_least(1),
    "verbose": VERBOSE,
    "min_points_per_centroid": at_least(0),
    "max_points_per_centroid": at_least(1),
    "seed": at_least(-(2**31)),
}
_UNSUPPORTED_FIELDS = {
    "gpu",
    "afkmc2_chain_length",
    "early_stop_threshold",
    "use_super_kmeans",
    "progressive_dim_steps",
    "apply_pca",
}


@dataclass(slots=True, kw_only=True)
class ClusteringParameters:
    niter: int = 25
    nredo: int = 1
    verbose: bool = False
    spherical: bool = False
    int_centroids: bool = False
    frozen_centroids: bool = False
    min_points_per_centroid: int = 39
    max_points_per_centroid: int = 256
    seed: int = 1234
    check_input_data_for_NaNs: bool = True
    init_method: int = INIT_RANDOM
    # In faiss too, these do not affect a flat index on float32 rows, except for its random draws.
    update_index: bool = False
    decode_block_size: int = 32768
    use_faster_subsampling: bool = False
    # Only these defaults are supported.
    gpu: bool = False
    afkmc2_chain_length: int = 50
    early_stop_threshold: float = 0.0
    use_super_kmeans: bool = False
    progressive_dim_steps: int | None = None
    apply_pca: bool | None = None

    def validate(self) -> None:
        """Raise for a value that is invalid, or that training would not honor."""
        check_parameters("Kmeans", _CONSTRAINTS, asdict(self))
        unsupported = [
            f"{field.name}={value!r}"
            for field in fields(self)
            if (value := getattr(self, field.name)) != field.default
            and field.name in _UNSUPPORTED_FIELDS
        ]
        if self.init_method not in (INIT_RANDOM, INIT_KMEANS_PLUS_PLUS):
            unsupported.append(f"init_method={self.init_method!r}")
        if self.spherical and self.int_centroids:
            unsupported.append("spherical=True with int_centroids=True")
        if unsupported:
            raise NotImplementedError(
                f"kmeans_fast.faiss.Kmeans does not support {', '.join(unsupported)}."
            )
