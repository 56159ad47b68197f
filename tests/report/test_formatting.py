"""The one-line summaries of clusters."""

import numpy as np
import pandas as pd

from kmeans_fast import analyze
from kmeans_fast._report.formatting import summarize_clusters


def test_summaries_are_distinct():
    corners = np.repeat([[0, 0, 0, 0.9], [0, 0, 0, 1.1], [9, 9, 9, 1]], [6, 5, 30], axis=0)
    corners[-30:, 3] += np.resize([-0.3, 0.3], 30)
    lines = summarize_clusters(analyze(pd.DataFrame(corners, columns=[*"abcd"]), k=4, scale="none"))
    assert lines[2].endswith("; lower d than cluster 3")
    assert lines[3].endswith("; higher d than cluster 2")


def test_a_summary_names_the_category_that_a_cluster_has(shoppers_path):
    line = summarize_clusters(analyze(shoppers_path, columns=["age", "city"], k=3))[0]
    assert line == "high city=Oslo; low age"
