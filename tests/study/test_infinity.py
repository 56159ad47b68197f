"""Infinite values are reported for all columns at once, or their rows are dropped."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from helpers.study import THREE_GROUPS
from kmeans_fast import analyze
from kmeans_fast.study import InputError


@pytest.mark.parametrize("dtype", [float, str])
def test_infinity_is_reported_for_all_columns_or_dropped(dtype):
    frame = pd.DataFrame({"x": THREE_GROUPS, "y": THREE_GROUPS * 2, "z": -THREE_GROUPS})
    clean_study = analyze(frame, k=3)
    frame.loc[[2, 7], "x"], frame.loc[11, "z"] = np.inf, -np.inf
    frame = frame.astype(dtype)
    for run in analyze, clean_study.predict:
        for missing in "median", "error":
            with pytest.raises(InputError, match=r"row 3, column 'x'.*'x' 2, 'z' 1\)"):
                run(frame, missing=missing)
        assert np.flatnonzero(run(frame, missing="drop").labels < 0).tolist() == [2, 7, 11]
    assert analyze(frame, columns="y", k=3).n_rows == 20


def test_infinity_in_a_vector_is_reported_or_dropped():
    vectors = [[x, np.inf if row == 4 else -x] for row, x in enumerate(THREE_GROUPS)]
    frame = pd.DataFrame({"x": np.where(np.arange(20) == 6, np.inf, THREE_GROUPS), "v": vectors})
    with pytest.raises(InputError, match=r"'x' 1, 'v' 1\)"):
        analyze(frame)
    study = analyze(frame, k=3, missing="drop")
    assert np.flatnonzero(study.labels < 0).tolist() == [4, 6]
    assert_array_equal(study.predict(frame).labels, study.labels)
