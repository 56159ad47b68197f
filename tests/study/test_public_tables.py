"""Known results on public data sets."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kmeans_fast import analyze


@pytest.mark.parametrize("name", ["wine.data", "wine.xlsx"])
def test_wine_reference(data_directory, name):
    study = analyze(data_directory / "tables" / name, exclude=1)
    assert study.sizes == [65, 62, 51]
    assert (round(study.inertia, 2), round(study.silhouette, 4)) == (1277.93, 0.2849)
    study = analyze(data_directory / "tables" / name, exclude=1, pca=2)
    assert (study.k, round(study.inertia, 3)) == (3, 259.509)


def test_nba_reference(data_directory):
    columns = "得分,罚球命中率,命中率,三分命中率"
    path = data_directory / "tables/players.csv"
    study = analyze(path, columns=columns, scale="minmax", k_range="2:15")
    assert study.sizes == [155, 77, 54]
    assert (round(study.inertia, 4), round(study.silhouette, 4)) == (17.0352, 0.3083)
    assert_allclose(study.centers[2], [7.617, 0.639, 0.559, 0.095], atol=5e-4)


@pytest.mark.parametrize(
    ("name", "n_rows", "n_columns", "name_column"),
    [
        ("players.csv", 286, 6, "球员"),
        ("Mall_Customers.csv", 200, 3, None),
        ("penguins.csv", 344, 5, None),
        ("world-data-2023.csv", 193, 28, "Country"),
        ("winequality-red.csv", 1599, 12, None),
        ("EastWestAirlines.xlsx", 3999, 11, None),
    ],
)
def test_public_tables(data_directory, name, n_rows, n_columns, name_column):
    path = data_directory / "tables" / name
    study = analyze(path, k=3)
    assert (study.n_rows, len(study.columns)) == (n_rows, n_columns)
    assert study.data.name_column == (name_column and study.table.find_column(name_column))
    assert_array_equal(study.predict(path).labels, study.labels)
