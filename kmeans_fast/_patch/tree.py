"""Conversions between scikit-learn's linked bisecting tree and the arrays of `BisectingTree`."""

from typing import Any

import numpy as np
from sklearn.cluster._bisect_k_means import _BisectingTree

from kmeans_fast._algorithms.bisecting_tree import BisectingTree
from kmeans_fast._runtime.types import Floats


def build_sklearn_tree(
    tree: BisectingTree, scores: Floats, root_center: np.ndarray, offset: np.ndarray | float
) -> Any:
    """Return the root node. Each node's `center` is relative to `offset`."""
    split_centers, children = tree
    root = _BisectingTree(root_center - offset, None, 0)
    if len(children) == 0:
        root.label = 0
    relative_centers = (split_centers - offset).astype(root_center.dtype)
    nodes = {0: root}
    for split, pair in enumerate(children.tolist()):
        parent = nodes.pop(split)
        # Subtracting `offset` rounds, which could make `predict` disagree with `labels_`.
        parent.exact_split_centers = split_centers[split]
        parent.left, parent.right = (
            _BisectingTree(center, None, score)
            for center, score in zip(relative_centers[split], scores[split], strict=True)
        )
        for node, child in zip((parent.left, parent.right), pair, strict=True):
            if child < 0:
                node.label = ~child
            else:
                nodes[child] = node
    return root


def flatten_sklearn_tree(root: Any, offset: np.ndarray | float) -> BisectingTree:
    """Return the arrays of the tree at `root`, whose centers are relative to `offset`."""
    splits = [] if root.left is None else [root]
    split_centers, children = [], []
    for parent in splits:  # breadth-first: the list grows during the loop
        centers = getattr(parent, "exact_split_centers", None)
        if centers is None:
            centers = np.array([parent.left.center, parent.right.center]) + offset
        split_centers.append(centers)
        for node in (parent.left, parent.right):
            if node.left is None:
                children.append(~node.label)
            else:
                children.append(len(splits))
                splits.append(node)
    return BisectingTree(
        np.array(split_centers, np.float64), np.array(children, np.int32).reshape(-1, 2)
    )
