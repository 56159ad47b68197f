"""The commands ``cluster``, ``demo`` and ``predict``."""

import io
import json
import subprocess
import sys

import pandas as pd
import pytest

from helpers.estimators import run_python
from kmeans_fast import analyze
from kmeans_fast._io.names import get_display_width

OPTIONAL_MODULES = ["pandas", "pyarrow", "matplotlib", "jinja2", "openpyxl"]


def run_without_modules(modules, *arguments):
    """Run ``python -m kmeans_fast`` where `modules` cannot be imported."""
    code = (
        "import runpy, sys\n"
        "class Absent:\n"
        "    def find_spec(self, name, *_):\n"
        f"        if name in {modules}: raise ModuleNotFoundError(name, name=name)\n"
        "sys.meta_path.insert(0, Absent())\n"
        "runpy.run_module('kmeans_fast', run_name='__main__')"
    )
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_help_imports_no_large_library():
    result = run_without_modules(["numpy", "sklearn", *OPTIONAL_MODULES], "cluster", "--help")
    assert (result.returncode, result.stderr) == (0, "")
    assert "--k-range" in result.stdout


def test_demo_needs_no_extra():
    result = run_without_modules(OPTIONAL_MODULES, "demo")
    assert (result.returncode, result.stderr) == (0, "")
    assert all(text in result.stdout for text in ("1277.93", "Choice: k=3", "proline"))


def test_cluster_does_not_import_sklearn(tmp_path):
    table = tmp_path / "points.csv"
    table.write_text("x,y\n" + "".join(f"{i % 3 * 9 + i / 50},{i % 3}\n" for i in range(30)))
    result = run_without_modules(["sklearn"], "cluster", str(table), "--k", "3", "--json")
    assert (result.stderr, json.loads(result.stdout)["sizes"]) == ("", [10, 10, 10])


def test_demo_json(run_cli):
    status, out, _ = run_cli("demo", "--json")
    result = json.loads(out)
    assert list(result) == ["k", "n_rows", "columns", "inertia", "silhouette", "sizes", "centers"]
    assert (status, result["sizes"], round(result["inertia"], 2)) == (0, [65, 62, 51], 1277.93)


@pytest.mark.parametrize(
    ("absent", "arguments", "extra"),
    [
        ("pyarrow", ["cluster", "x.csv"], "tables"),
        ("openpyxl", ["cluster", "x.xlsx"], "excel"),
        ("jinja2", ["demo", "--out", "x"], "tables"),
    ],
)
def test_missing_extra_reports_the_install_command(run_cli, monkeypatch, absent, arguments, extra):
    monkeypatch.setitem(sys.modules, absent, None)
    status, _, error = run_cli(*arguments)
    assert status == 1
    assert error.endswith(f'needs {absent}: pip install "kmeans-fast[{extra}]"\n')


def test_cluster_then_predict(run_cli, shoppers_path, tmp_path):
    out = tmp_path / "study"
    status, text, error = run_cli(
        "cluster", shoppers_path, "--k-range", "2:5", "--json", "--out", out
    )
    assert (status, json.loads(text)["sizes"], error) == (0, [30, 20, 10], "")
    expected = pd.read_csv(out / "clusters.csv", dtype=str).drop(columns="silhouette")
    printed = run_cli("predict", out / "model.json", shoppers_path)[1]
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed), dtype=str), expected)
    labels = json.loads(run_cli("predict", out, shoppers_path, "--json", "--out", out)[1])["labels"]
    assert labels == expected["cluster"].astype(int).tolist()
    assert (out / "predictions.csv").read_text() == printed
    assert "would overwrite" in run_cli("predict", out, shoppers_path, "--out", shoppers_path)[2]


def test_repeated_column_options_accumulate(run_cli, shoppers_path):
    text = run_cli("cluster", shoppers_path, "--exclude", "age", "--exclude", "spend", "--json")[1]
    assert json.loads(text)["columns"] == ["visits"]


def test_predict_imports_neither_the_sweep_nor_the_report(shoppers_path, tmp_path):
    (model := tmp_path / "model.json").write_text(analyze(shoppers_path, k=3).model.to_json())
    unused = [
        "kmeans_fast._model_selection",
        "kmeans_fast._kmeans",
        "kmeans_fast._report",
        "matplotlib",
    ]
    result = run_without_modules(unused, "predict", model, shoppers_path, "--json")
    assert json.loads(result.stdout)["sizes"] == [30, 20, 10]


def test_wide_characters_are_aligned(run_cli, write_text):
    text = run_cli("cluster", write_text("得分,rate\n1.5,2\n2,1\n9,8\n8,9\n"), "--k", 2)[1]
    centers = next(block for block in text.split("\n\n") if block.startswith("cluster"))
    assert get_display_width("得分a") == 5
    assert len({get_display_width(line) for line in centers.splitlines()}) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cluster", "absent.csv"], "absent.csv: No such file"),
        (["cluster", "shoppers.csv", "--columns", "agee"], "did you mean 'age'"),
        (["cluster", "shoppers.csv", "--k", "100"], "shoppers.csv: too few rows for k=100"),
        (["cluster", "shoppers.csv", "--k", "many"], "--k"),
        (["cluster", "shoppers.csv", "--k-range", "5:2"], "--k-range must be A:B"),
        (["cluster", "shoppers.csv", "--init", "best"], "init"),
        (["cluster", "shoppers.csv", "--encoding", "rot13"], "unknown encoding"),
        (["cluster", "shoppers.csv", "--out", "shoppers.csv"], "needs a directory"),
        (["predict", "shoppers.csv", "shoppers.csv"], "model file is damaged"),
        (["run", "absent.py"], "absent.py: No such file"),
    ],
)
def test_invalid_input_prints_one_line(run_cli, shoppers_path, monkeypatch, arguments, message):
    monkeypatch.chdir(shoppers_path.parent)
    status, out, error = run_cli(*arguments)
    assert (bool(status), out, error.count("\n")) == (True, "", 1)
    assert message in error


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_own_process_writes_the_same_files_without_pandas(run_cli, shoppers_path, tmp_path, suffix):
    frame, path = pd.read_csv(shoppers_path), tmp_path / f"table{suffix}"
    frame["joined"] = pd.date_range("2024-01-01", periods=len(frame), freq="37h")
    (frame.to_csv if suffix == ".csv" else frame.to_excel)(path, index=False)
    options = ["--columns", "age,spend,city,joined", "--k", "3", "--workbook", "--out"]
    code = """
        import sys
        from kmeans_fast.cli import main
        print(main(), "pandas" in sys.modules)
    """
    assert run_python(code, "cluster", path, *options, tmp_path / "actual").endswith("0 False")
    assert run_cli("cluster", path, *options, tmp_path / "expected")[0] == 0
    actual, expected = tmp_path / "actual", tmp_path / "expected"
    for name in "model.json", "report.html":
        assert (actual / name).read_bytes() == (expected / name).read_bytes()
    sheets = (pd.read_excel(out / "clusters.xlsx", engine="openpyxl") for out in (actual, expected))
    pd.testing.assert_frame_equal(*sheets)
