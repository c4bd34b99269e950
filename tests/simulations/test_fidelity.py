import json

import pytest
from click.testing import CliRunner

from simulations.fidelity import main


@pytest.mark.mesos
def test_a_small_workload_takes_about_as_long_on_mesos_as_in_the_simulator(mesos):
    cluster = mesos("cpus:4;mem:1024", "cpus:4;mem:1024")
    result = CliRunner().invoke(main, ["--master", cluster.address, "--jobs", "8"])
    assert result.exit_code == 0, result.output
    figures = json.loads(result.stdout)
    assert figures["latency"]["offer"] == 0.1
    assert figures["latency"]["launch"] > 0
    # Loose, since tests share the machine: the manual has the figure from a quiet one.
    assert abs(figures["makespan"]["difference"]) < 0.5
    assert not cluster.frameworks()
