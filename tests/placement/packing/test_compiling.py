"""Each case is a fresh process, since the disk cache is read at import."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

MODULE = """
from placement.packing.compiling import exported

@exported(int)
def double(number):
    return 2 * number
"""
PROGRAM = "from small import double; print(double(21), len(double.stats.cache_hits))"

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path):
    """Returns the compiled function's answer, and whether it came from the cache."""
    (tmp_path / "small.py").write_text(MODULE)
    env = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    env |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(Path(__file__).parents[3])}

    def run():
        command = [sys.executable, "-c", PROGRAM]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert not done.stderr
        answer, hits = map(int, done.stdout.split())
        return answer, bool(hits)

    return run


def make_unwritable(folder):
    """A file in its place stops root too, as permissions would not."""
    folder.write_text("")


def test_a_read_only_installation_caches_in_the_home_folder(run, tmp_path):
    make_unwritable(tmp_path / "__pycache__")
    assert [run(), run()] == [(42, False), (42, True)]


def test_with_nowhere_to_write_it_compiles_for_this_process(run, tmp_path):
    make_unwritable(tmp_path / "__pycache__")
    make_unwritable(tmp_path / "home")
    assert run() == (42, False)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_replaced(run, tmp_path, pattern):
    run()
    [file] = (tmp_path / "__pycache__").glob(pattern)
    file.write_bytes(file.read_bytes()[:40])
    assert [run(), run()] == [(42, False), (42, True)]
