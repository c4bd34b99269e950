import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

HERE = Path(__file__).parent

pytest.register_assert_rewrite("tests.fixtures")
pytest_plugins = [f"tests.fixtures.{path.stem}" for path in sorted(HERE.glob("fixtures/*.py"))]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


NEEDS = {
    "mesos": ("MESOS_LOCAL", "needs Mesos: set MESOS_LOCAL"),
    "kubernetes": ("KUBE_LOCAL", "needs Kubernetes: set KUBE_LOCAL"),
    "kubelet": ("KUBE_NODE", "needs a kubelet: run .ci/kubernetes"),
    "slow": ("SLOW", "slow: set SLOW=1"),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("kubelet"):  # They would take room from each other.
            item.add_marker(pytest.mark.xdist_group("the one node"))
        for marker, (variable, reason) in NEEDS.items():
            if item.get_closest_marker(marker) and not os.environ.get(variable):
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(scope="session")
def shared():
    """The folder of real traces and reference programs, which is not part of the project."""
    folder = Path(os.environ.get("OFFERPACK_SHARED", HERE.parent.parent / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip("needs the real traces: set OFFERPACK_SHARED")
    return folder
