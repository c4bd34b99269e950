"""Imports point one way, and the engine touches nothing outside itself."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def imports(folder):
    """Each file of the folder, with each top-level module that it imports."""
    found = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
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


def test_in_the_framework_only_the_command_line_imports_the_simulator():
    importers = {path for path, module in imports("framework") if module == "simulations"}
    assert all(path.startswith("framework/cli/") for path in importers)


def test_the_engine_has_no_io_clock_thread_or_randomness():
    impure = {"asyncio", "datetime", "httpx", "logging", "os", "pathlib", "random", "secrets"}
    impure |= {"socket", "subprocess", "tempfile", "threading", "time", "uuid"}
    found = {(path, module) for path, module in imports("placement") if module in impure}
    # Compiled code is cached on disk, which changes no decision.
    assert {path for path, _ in found} <= {"placement/packing/compiling.py"}
