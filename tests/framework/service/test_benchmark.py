import re
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_benchmark_reports_the_server_beside_its_baselines():
    command = [sys.executable, "-m", "framework.service.benchmark", "--batches=2"]
    done = subprocess.run(command, capture_output=True, text=True)  # Its status judges speed.
    assert re.findall(r"\d (jobs|rows)/s", done.stdout) == ["jobs", "rows", "rows"], done.stderr
