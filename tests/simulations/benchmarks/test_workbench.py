from simulations.benchmarks.workbench import Workbench

SCRIPT = """
import json, sys
held = b"x" * int(sys.argv[1]) * 2**20
print(json.dumps({"bytes": len(held)}))
"""


def test_the_memory_of_a_run_is_its_own_however_large_the_caller(tmp_path):
    (tmp_path / "hold.py").write_text(SCRIPT)
    bench = Workbench((), tmp_path, tmp_path, tmp_path, repeats=1, seeds=1)
    ballast = b"x" * 100 * 2**20
    small, large = bench.script("hold.py", 0), bench.script("hold.py", 100)
    assert (small.output, large.output) == ({"bytes": 0}, {"bytes": len(ballast)})
    assert small.megabytes < 50 < 100 < large.megabytes
