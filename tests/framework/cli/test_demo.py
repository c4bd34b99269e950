import os
import subprocess
import sys

import pytest

# A machine so slow that a cycle passes before each submission.
SLOW_DEMO = """
import time
from framework.cli.demo import demo
from framework.client import Client
submit = Client.submit
Client.submit = lambda *arguments: time.sleep(1.2) or submit(*arguments)
demo()
"""


@pytest.mark.parametrize(
    "program",
    [("-m", "framework.cli", "demo"), pytest.param(("-c", SLOW_DEMO), marks=pytest.mark.slow)],
    ids=["quick", "slow"],
)
def test_the_demo_shows_each_rule_in_order_and_leaves_nothing_behind(tmp_path, program):
    env = os.environ | {"TMPDIR": str(tmp_path), "OFFERPACK_DB": "postgresql://127.0.0.1:1/none"}
    run = subprocess.run([sys.executable, *program], capture_output=True, text=True, env=env)
    assert run.returncode == 0, run.stderr
    story = [
        "window halves, 8 -> 4",
        "small  launched out of turn: backfilled",
        "window halves, 2 -> 1",
        "big    launched in turn",
        "small  upgraded",
        "big    finished",
        "late   finished, and printed 'I ran as process",
    ]
    places = [run.stdout.index(line) for line in story]
    assert places == sorted(places)
    assert "window resets, 1 -> 8" in run.stdout
    assert not list(tmp_path.glob("offerpack-demo-*"))
