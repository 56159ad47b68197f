"""A study returns data frames in the library of its input."""

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from helpers.study import THREE_GROUPS
from kmeans_fast import analyze


@pytest.mark.parametrize("is_lazy", [False, True])
def test_polars_input_gives_polars_output(is_lazy):
    kinds = pl.Series(["a"] * 21, dtype=pl.Enum(["b", "a"]))
    frame = pl.DataFrame({"x": [*THREE_GROUPS, None], "kind": kinds})
    study = analyze(frame.lazy() if is_lazy else frame, k=3)
    expected_labels = [*study.labels[:-1], None]
    for result in study.to_frame(), study.predict(frame).to_frame():
        assert_frame_equal(result.select(frame.columns), frame)
        assert result["cluster"].to_list() == expected_labels
    assert study.centers_frame().rows() == list(enumerate(study.centers[:, 0]))


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.set_index("shop"),
        lambda frame: frame.astype({"shop": "category"}),
        lambda frame: frame.to_dict("records"),
        pl.from_pandas,
    ],
)
@pytest.mark.parametrize(("label", "statistic"), [("Total", "sum"), ("League Average", "mean")])
def test_summary_rows_of_a_frame_stay_unlabeled(convert, label, statistic):
    numbers = pd.DataFrame({"x": THREE_GROUPS, "y": THREE_GROUPS[::-1] ** 2})
    frame = numbers.assign(shop=[f"shop {i}" for i in numbers.index])
    expected = analyze(frame, k=3)
    frame.loc[len(frame)] = [*numbers.agg(statistic), label]
    study = analyze(convert(frame), k=3)
    assert study.labels.tolist() == [*expected.labels, -1]
    assert study.inertia == pytest.approx(expected.inertia)
    assert study.predict(convert(frame)).labels[-1] == -1
    assert len(study.to_frame()) == len(frame)
    assert analyze(convert(frame), k=3, summary_rows="keep").labels[-1] >= 0
