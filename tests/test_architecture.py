"""Imports point one way, and the engine touches nothing outside itself."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def sources(folder):
    return [(path, ast.parse(path.read_text())) for path in (ROOT / folder).rglob("*.py")]


def imports(folder):
    """Each file of the folder, with each top-level module that it imports."""
    found = set()
    for path, tree in sources(folder):
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [n.name for n in node.names]
                found |= {(path.relative_to(ROOT).as_posix(), n.split(".")[0]) for n in names}
    assert found
    return found


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [("placement", {"framework", "simulations"}), ("simulations", {"framework"})],
)
def test_no_package_imports_one_above_it(folder, forbidden):
    assert not [(path, module) for path, module in imports(folder) if module in forbidden]


LAYERS = {
    "placement": """errors model settings plugins actions events teams alarms effects packing
        cluster rules queue planning lifecycle explain wire engine""",
    "framework": """tls addresses store broker clusters extenders settings service api cook
        dashboard server client cli""",
    "simulations": """garbage workers settings traces workloads cluster faults results lulls
        capacity autoscaler shell simulate fidelity report study benchmarks""",
}


@pytest.mark.parametrize("package", LAYERS)
def test_each_folder_imports_only_those_before_it(package):
    rank = {name: number for number, name in enumerate(LAYERS[package].split())}
    wrong = []
    for path, tree in sources(package):
        own = path.relative_to(ROOT / package).parts[0].removesuffix(".py")
        for node in ast.walk(tree) if own != "__init__" else ():
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == package:
                named = node.module.split(".")[1:2] or [name.name for name in node.names]
                wrong += [(path, name) for name in named if rank.get(name, 0) > rank[own]]
    assert not wrong


@pytest.mark.parametrize("package", LAYERS)
def test_no_files_import_each_other_in_a_circle_even_for_types(package):
    graph = {}
    for path, tree in sources(package):
        found = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        modules = {f"{node.module}.{name.name}" for node in found for name in node.names}
        own = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        graph[own] = modules | {node.module for node in found}
    assert set(TopologicalSorter(graph).static_order()) > set(graph)


@pytest.mark.parametrize(
    ("names", "owners"),
    [
        ({"entry", "head", "claimant", "victim", "account"}, {"queue"}),
        ({"agent", "task", "offers", "claim", "fleet"}, {"cluster"}),
    ],
)
def test_jobs_and_hosts_are_written_to_only_by_their_owners(names, owners):
    writers = {
        path.parent.name
        for path, tree in sources("placement")
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if getattr(node.value, "id", None) in names
    }
    assert writers == owners


def test_in_the_framework_only_the_command_line_imports_the_simulator():
    importers = {path for path, module in imports("framework") if module == "simulations"}
    assert all(path.startswith("framework/cli/") for path in importers)


def test_the_engine_has_no_io_clock_thread_or_randomness():
    impure = {"asyncio", "datetime", "httpx", "logging", "os", "pathlib", "random", "secrets"}
    impure |= {"socket", "subprocess", "tempfile", "threading", "time", "uuid"}
    found = {(path, module) for path, module in imports("placement") if module in impure}
    # Compiled code is cached on disk, which changes no decision.
    assert {path for path, _ in found} <= {"placement/packing/compiling.py"}
