import asyncio
import subprocess
import sys

import pytest
from pydantic import ValidationError

from framework.clusters.connect import Target, open_cluster, teardown
from framework.clusters.driver import CallFailedError
from framework.clusters.settings import MesosSettings
from framework.settings import ServiceSettings
from placement.errors import InputError, RefusedError
from placement.model.jobs import Job
from tests.fixtures.drivers import NEEDS_PYMESOS, SMALL
from tests.fixtures.mesos import free_port


@pytest.mark.parametrize(
    ("master", "driver", "settings", "message"),
    [
        (None, "pymesos", {}, "it needs --master"),
        ("https://127.0.0.1", "pymesos", {}, "it has no TLS"),
        ("http://127.0.0.1/mesos", "pymesos", {}, "it takes no path"),
        ("zk://127.0.0.1/mesos", "pymesos", {"tls": {"enabled": True}}, "it has no TLS"),
        ("127.0.0.1", "http", {"principal": "me", "secret_file": "none"}, "secret_file: none: No"),
        ("127.0.0.1", "http", {"tls": {"ca_file": __file__}}, "mesos.tls.ca_file: "),
        ("127.0.0.1", "http", {"tls": {"cert_file": __file__}}, "mesos.tls.cert_file: "),
    ],
)
def test_what_cannot_work_is_refused_before_any_connection(
    tmp_path, master, driver, settings, message
):
    with pytest.raises(InputError, match=message):
        open_cluster(Target(master, driver=driver), ServiceSettings(mesos=settings), tmp_path)


@pytest.mark.parametrize(
    "settings", [{"roles": "a,a"}, {"roles": "-a"}, {"roles": []}, {"secret": "pw"}]
)
def test_settings_that_mesos_would_refuse_are_refused(settings):
    with pytest.raises(ValidationError):
        MesosSettings(**settings)


def test_without_the_extra_one_line_says_how_to_get_pymesos(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pymesos", None)
    monkeypatch.delitem(sys.modules, "framework.clusters.mesos.pymesos_link", raising=False)
    with pytest.raises(InputError, match=r"^--driver pymesos: .*'\.\[pymesos\]'.*$"):
        open_cluster(Target("127.0.0.1", driver="pymesos"), ServiceSettings(), tmp_path)


@NEEDS_PYMESOS
def test_pymesos_loads_on_any_thread_and_leaves_sigint_alone():
    script = """if True:
        import importlib, signal, concurrent.futures as futures
        before = signal.getsignal(signal.SIGINT)
        link = "framework.clusters.mesos.pymesos_link"
        futures.ThreadPoolExecutor().submit(importlib.import_module, link).result()
        assert signal.getsignal(signal.SIGINT) is before
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_teardown_with_no_master_fails_and_says_so():
    with pytest.raises(CallFailedError, match=r"cannot tear the framework down: .*cannot connect"):
        asyncio.run(teardown(f"127.0.0.1:{free_port()}", MesosSettings(), "id"))


def test_two_kinds_of_cluster_cannot_be_asked_for_at_once():
    with pytest.raises(InputError, match="--kubernetes: give it or --master"):
        Target("127.0.0.1", "kubeconfig")


@pytest.mark.parametrize("master", [None, "127.0.0.1"])
def test_a_command_too_large_to_start_is_refused_at_submission(master, tmp_path):
    admit = open_cluster(Target(master), ServiceSettings(), tmp_path).admit
    job = Job("job", SMALL, command="x" * 100_000)
    assert admit(job) == job
    with pytest.raises(RefusedError, match=r"job job: command: .* put the bulk in a file"):
        admit(job._replace(env=(("MORE", "x" * 100_000),)))
