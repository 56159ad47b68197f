"""The documentation's examples run, its links resolve, and its signatures match the code."""

import doctest
import inspect
import pkgutil
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kmeans_fast
from helpers.customers import make_addresses, make_customers, make_next_period
from kmeans_fast.cli import main

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
API_PAGE = ROOT / "docs" / "api.md"
MANUAL_PAGES = sorted((ROOT / "docs").glob("*.md"))
PAGES = [README, ROOT / "CHANGELOG.md", *MANUAL_PAGES]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def find_commands(page):
    lines = "".join(find_code_blocks(page, "sh")).splitlines()
    return [line for line in lines if line.startswith("kmeans-fast ")]


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"\]\(.*\)|[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def find_signatures():
    text = "".join(find_code_blocks(API_PAGE, "text"))
    return dict(re.findall(r"^([\w.]+)\((.*?)\)(?: -> \w+)?$", text, re.M | re.S))


def get_page_name(page):
    return page.name


def describe_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [(each.name, each.kind, each.default) for each in parameters if each.name != "self"]


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    """Change to a directory with synthetic versions of the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 4)) + 5 * rng.integers(3, size=(200, 1))
    table = pd.DataFrame(values, columns=["得分", "罚球命中率", "命中率", "三分命中率"])
    for name in ("customers", "new_customers", "players"):
        table.to_csv(f"{name}.csv", index=False)
    make_customers().to_csv("may.csv", index=False)
    make_next_period().to_csv("june.csv", index=False)
    make_addresses().to_csv("addresses.csv", index=False)
    table.to_parquet("rows.parquet")
    np.save("rows.npy", values)
    Path("script.py").write_text("from sklearn.cluster import KMeans\n")
    yield
    kmeans_fast.unpatch_sklearn()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```py" in page.read_text("utf-8")], ids=get_page_name
)
def test_python_examples_run(page, example_directory):
    """An example fails by raising, as its own `assert` statements do."""
    blocks = find_code_blocks(page, "python")
    # An indented or differently tagged code block would otherwise be skipped.
    assert len(blocks) == page.read_text("utf-8").count("```py")
    namespace = {"__name__": "__main__"}
    for block in blocks:
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", list(filter(find_commands, PAGES)), ids=get_page_name)
def test_commands_succeed(page, example_directory):
    for command in find_commands(page):
        assert main(shlex.split(command, comments=True)[1:]) == 0, command


@pytest.mark.parametrize("page", PAGES, ids=get_page_name)
def test_relative_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            assert anchor in find_anchors(path)


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=get_page_name)
def test_readme_links_to_page(page):
    assert f"(docs/{page.name})" in README.read_text("utf-8")


@pytest.mark.parametrize("name", kmeans_fast.__all__)
def test_api_page_has_public_name(name):
    assert re.search(rf"(^|`|-> ){name}\b", API_PAGE.read_text("utf-8"), re.M)


@pytest.mark.parametrize(("name", "parameters"), find_signatures().items(), ids=find_signatures())
def test_api_page_signature_matches_code(name, parameters):
    documented = eval(f"lambda {' '.join(parameters.split())}: None")
    actual = pkgutil.resolve_name(f"kmeans_fast.{name}")
    assert describe_parameters(documented) == describe_parameters(actual)


@pytest.mark.parametrize("name", kmeans_fast.__all__)
def test_docstring_examples_pass(name):
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(getattr(kmeans_fast, name), name):
        runner.run(example)
    assert runner.failures == 0
