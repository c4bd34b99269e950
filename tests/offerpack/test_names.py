import subprocess
import sys

import pytest

import offerpack
import placement
from tests.fixtures.server import ROOT


def test_it_gives_the_librarys_own_names_and_no_others():
    for name in placement.__all__:
        assert getattr(offerpack, name) is getattr(placement, name)
    assert offerpack.events.JobsSubmitted.__module__ == "placement.events"
    with pytest.raises(AttributeError, match="no attribute 'model'"):
        _ = offerpack.model


def test_numpy_is_loaded_only_when_asked_for():
    script = """if True:
        import sys
        from offerpack import Client, Executor, Job, JobSpec
        assert not {"numpy", "numba", "fastapi", "sqlalchemy"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
