"""``--out`` replaces only earlier output, and does so completely or not at all."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kmeans_fast import analyze
from kmeans_fast._report import figures, output_directory
from kmeans_fast.study import InputError

STUDY_FILES = ["clusters.csv", "profiles.csv", "model.json", "report.html", "scatter.svg"]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def study(shoppers_path, monkeypatch):
    """A study whose figures are rendered once, however often it is saved."""
    study = analyze(shoppers_path, k=2)
    rendered = figures.render_figures(study)

    def get_rendered(study):
        return {name: rendered[name] for name in figures.list_figures(study)}

    monkeypatch.setattr(figures, "render_figures", get_rendered)
    return study


def read_tree(directory):
    return {str(path): path.is_file() and path.read_bytes() for path in Path(directory).rglob("*")}


def test_unrelated_files_are_never_replaced(study):
    for name in STUDY_FILES:
        study.save("out")
        Path("out", name).write_text("unrelated")
        expected = read_tree("out")
        with pytest.raises(InputError, match=f"would overwrite {name}, not recognized"):
            study.save("out")
        assert read_tree("out") == expected
        Path("out", name).unlink()


def test_an_export_of_the_labeled_frame_is_not_a_study(study, shoppers_path):
    study.to_frame().to_csv("clusters.csv")
    with pytest.raises(InputError, match=r"would overwrite clusters\.csv"):
        analyze(shoppers_path, out=".")


def test_unrelated_files_with_a_study_name_are_not_deleted(study):
    study.save("out")
    for name in "elbow.svg", "clusters.xlsx", "clusters.parquet", "clusters.tsv", "notes.txt":
        Path("out", name).write_text("unrelated")
    expected = read_tree("out")
    study.save("out")
    assert read_tree("out") == expected


def test_the_table_of_an_earlier_study_is_removed_in_any_format(study, shoppers_path):
    frame = pd.read_csv(shoppers_path)[["age", "visits"]]
    frame[['size\n"cm"', "cluster", "distance"]] = 1
    frame.to_excel("table.xlsx", index=False)
    frame.to_parquet("table.parquet")
    frame.to_csv("table.tsv", sep="\t", index=False)
    frame.to_csv("table.csv", sep=";", index=False)
    for suffix in ".xlsx", ".parquet", ".tsv", ".csv", ".xlsx":
        analyze(f"table{suffix}", k=2, out="out")
        assert [path.name for path in Path("out").glob("clusters.*")] == [f"clusters{suffix}"]


@pytest.mark.parametrize("name", ["result.csv", "result.XLSX", "result.json", "report.html"])
def test_a_file_suffix_never_becomes_a_directory(run_cli, study, shoppers_path, name):
    with pytest.raises(InputError, match="is a file suffix"):
        study.save(name)
    assert run_cli("cluster", shoppers_path, "--out", name)[0] == 1
    assert not Path(name).exists()
    Path("model.json").write_text(study.model.to_json())
    run_cli("predict", "model.json", shoppers_path, "--out", name)
    assert not Path(name).is_dir()


@pytest.mark.parametrize("name", ["result.csv", "result.xlsx", "result.parquet"])
def test_predict_replaces_only_earlier_predictions(run_cli, study, shoppers_path, name):
    Path("model.json").write_text(study.model.to_json())
    arguments = "predict", "model.json", shoppers_path, "--out", name
    Path(name).write_text("unrelated")
    assert "not recognized" in run_cli(*arguments)[2]
    assert Path(name).read_text() == "unrelated"
    Path(name).write_text("")
    assert [run_cli(*arguments)[0] for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("directory", ["out", "new/nested"])
def test_a_write_error_changes_nothing(study, monkeypatch, directory):
    def write_partially(path, *arguments):
        path.write_text("partial")
        raise OSError("disk full")

    study.save("out")
    expected = read_tree(".")
    monkeypatch.setattr(output_directory, "write_table", write_partially)
    with pytest.raises(OSError, match="disk full"):
        study.save(directory)
    assert read_tree(".") == expected


def test_writing_works_outside_the_main_thread(study):
    with ThreadPoolExecutor(1) as pool:
        paths = pool.submit(study.save, "out").result()
    assert sorted(paths) == sorted(Path("out").iterdir())


def test_output_directory_holds_all_files(shoppers_path, tmp_path):
    out = tmp_path / "a/b"
    study = analyze(shoppers_path, k_range="2:4", out=out)
    rendered = {"scatter", "radar", "silhouettes", "elbow", "silhouette_curve"}
    others = {"clusters.csv", "profiles.csv", "model.json", "report.html"}
    assert {path.name for path in out.iterdir()} == others | {f"{name}.svg" for name in rendered}
    before, after = (pd.read_csv(path, dtype=str) for path in (shoppers_path, out / "clusters.csv"))
    pd.testing.assert_frame_equal(after.iloc[:, :-3], before)
    assert list(after.columns[-3:]) == ["cluster", "distance", "silhouette"]
    assert_array_equal(after["cluster"].astype(int), study.labels)
    assert_allclose(pd.read_csv(out / "profiles.csv")[study.columns], study.centers)
    html = (out / "report.html").read_text("utf-8")
    assert all(source.startswith("data:") for source in re.findall('(?:src|href)="(.*?)"', html))
    assert f"<li>{study.get_row_name(study.profiles[2].typical[0])}</li>" in html

    second_study = analyze(out / "clusters.csv", k=2)
    assert second_study.columns == study.columns
    assert "cluster_2" in second_study.to_frame()
    analyze(shoppers_path, k=2, out=out)
    assert not (out / "elbow.svg").exists()


def test_the_input_is_never_overwritten(shoppers_path, tmp_path):
    text = shoppers_path.read_text()
    (tmp_path / "clusters.csv").hardlink_to(shoppers_path)
    with pytest.raises(InputError, match="would overwrite this input"):
        analyze(shoppers_path, out=tmp_path)
    assert (tmp_path / "clusters.csv").read_text() == text
