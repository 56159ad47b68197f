"""The layering of the kernel sources, and the interface of the built packages."""

import ast
import re
import sys
from graphlib import TopologicalSorter
from inspect import ismodule
from pathlib import Path

import pytest

SOURCE_DIRECTORY = Path(__file__).parents[2] / "src"
# A component may cimport from itself and from earlier layers.
LAYERS = [
    {"runtime", "simd"},
    {"lists", "matrix", "accumulator", "sorting_network"},
    {"distance", "gather", "normalize"},
    {"approximate", "centers", "cluster_sums", "proximity", "sampling", "seeding"},
    {"constrained", "kdtree", "mixed", "quantized", "sparse", "trimmed"},
    {"incomplete", "pairwise", "top_n"},
    {"bisecting", "local_search", "univariate"},
]
LAYER_INDICES = {component: index for index, layer in enumerate(LAYERS) for component in layer}


def read_sources():
    """Map each dotted module name to the text of its .pyx and .pxd files."""
    sources = {}
    for path in sorted(SOURCE_DIRECTORY.rglob("*.p[xy][dx]")):
        module = ".".join(path.relative_to(SOURCE_DIRECTORY).with_suffix("").parts)
        sources[module] = sources.get(module, "") + path.read_text(encoding="utf-8")
    return sources


def find_dependencies(source):
    return set(re.findall(r"^\s*(?:from|c?import) _kmeans_fast\.([\w.]+)", source, re.M))


def get_component(module):
    return module.removeprefix("kernels.").partition(".")[0]


SOURCES = read_sources()


def test_every_component_has_a_layer():
    assert {get_component(module) for module in SOURCES} == set(LAYER_INDICES)


@pytest.mark.parametrize("module", SOURCES)
def test_cimports_follow_the_layers(module):
    component = get_component(module)
    # `include` and relative imports would hide a dependency from this test.
    assert not re.search(r"""^\s*(include ["']|from \.)""", SOURCES[module], re.M)
    for other in map(get_component, find_dependencies(SOURCES[module])):
        assert other == component or LAYER_INDICES[other] < LAYER_INDICES[component], other


def test_cimports_have_no_cycle():
    graph = {module: find_dependencies(source) - {module} for module, source in SOURCES.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(SOURCES)


def test_the_stub_declares_exactly_the_exported_names(kernels):
    stub = ast.parse((SOURCE_DIRECTORY / "stubs/_kmeans_fast/kernels.pyi").read_text())
    declared = {node.target.id for node in stub.body if isinstance(node, ast.AnnAssign)}
    for node in stub.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            declared.add(node.name)
        if isinstance(node, ast.ClassDef):
            members = {getattr(member, "name", None) or member.target.id for member in node.body}
            assert members <= set(dir(getattr(kernels, node.name)))
    exported = {name for name, value in vars(kernels).items() if not ismodule(value)}
    assert declared == {name for name in exported if not name.startswith("_")}


def test_cimports_resolve_within_the_instruction_set(kernels):
    seeding = sys.modules[f"{kernels.__name__}.seeding"]
    assert kernels.SparseSeedingState.__base__ is seeding.SeedingState
