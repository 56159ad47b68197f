"""The `reason` of a sweep's result."""

from collections.abc import Mapping, Sequence

from kmeans_fast._model_selection.selection import Selection

_NO_STRUCTURE = "the rows cluster no better than structureless data"


def explain_selection(
    selection: Selection, silhouette_by_k: Mapping[int, float], structure_k: int | None
) -> str:
    """Return one sentence. At `structure_k`, if any, the data exceeded the reference."""
    k, runner_up_k, ks = selection.best_k, selection.runner_up_k, list(silhouette_by_k)
    if len(ks) == 1:
        parts = [f"k={k} is the only number of clusters tried"]
        parts += [] if structure_k else [_NO_STRUCTURE]
    elif structure_k is None:
        parts = [f"No k is clear: {_NO_STRUCTURE}, so k={k} is only a convenient split"]
    else:
        parts = [_describe_criteria(selection), *_list_range_warnings(selection, ks, structure_k)]
    if runner_up_k is not None:
        parts.append(
            f"the runner-up is k={runner_up_k} (silhouette {silhouette_by_k[runner_up_k]:.2f} "
            f"against {silhouette_by_k[k]:.2f})"
        )
    return "; ".join(parts) + "."


def _describe_criteria(selection: Selection) -> str:
    k, elbow_k, silhouette_k = selection.best_k, selection.elbow_k, selection.silhouette_k
    if k != selection.product_k:
        return f"k={k} is the most clusters with a clear gap between every two"
    if k == elbow_k == silhouette_k:
        return f"k={k} has both the sharpest elbow and the best silhouette"
    if k == elbow_k:
        text = f"k={k} has the sharpest elbow, after which more clusters gain less"
    elif k == silhouette_k:
        text = f"k={k} has the best silhouette, which measures how distinct the clusters are"
    else:
        text = (
            f"k={k} has the highest silhouette times elbow sharpness, "
            "but is not the best on either alone"
        )
    if fragmented_ks := {elbow_k, silhouette_k}.intersection(selection.fragmented_ks):
        text += f"; k={min(fragmented_ks)} was passed over for its single-row clusters"
    return text


def _list_range_warnings(
    selection: Selection, ks: Sequence[int], structure_k: int | None
) -> list[str]:
    if selection.best_k == ks[-1]:
        return ["it is at the upper end of the range, so a larger k may be better"]
    if selection.best_k == ks[0]:
        advice = ", so a smaller k may be better" if ks[0] > 2 else ""
        return [f"it is at the lower end of the range{advice}"]
    if structure_k is not None and structure_k > ks[-1]:
        return [f"the rows beat structureless data only beyond the range, at k={structure_k}"]
    if structure_k is not None and selection.silhouette_k == ks[-1]:
        return ["the silhouette is still rising, so try a wider range"]
    return []
