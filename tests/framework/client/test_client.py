import socket
import threading

import httpx
import pytest

from framework.client import ApiError, Client, JobSpec, UnreachableError
from placement.errors import InputError
from tests.fixtures.api import NOWHERE


@pytest.fixture
def environment(monkeypatch, tmp_path):
    for name in ("URL", "TOKEN", "STATE"):
        monkeypatch.delenv(f"OFFERPACK_{name}", raising=False)
    monkeypatch.chdir(tmp_path)
    return monkeypatch


def test_variables_come_before_the_state_folder(api, alice, environment, tmp_path):
    with pytest.raises(InputError, match=r"OFFERPACK_URL is not set, and \.offerpack/url"):
        Client()
    (tmp_path / ".offerpack").symlink_to(api.state)
    assert Client().whoami().operator
    environment.setenv("OFFERPACK_TOKEN", alice.token)
    assert Client().whoami().user == alice.name
    environment.setenv("OFFERPACK_STATE", "elsewhere")
    environment.setenv("OFFERPACK_URL", api.url.removeprefix("http://") + "/")
    assert Client().whoami().user == alice.name


def test_a_server_that_has_stopped_is_away_and_not_bad_input(environment, tmp_path):
    (tmp_path / ".offerpack").mkdir()
    (tmp_path / ".offerpack/token").write_text("left-behind")
    with pytest.raises(UnreachableError, match=r"the server of \.offerpack has stopped"):
        Client()


@pytest.mark.parametrize("url", ["ftp://host", "http://", "http://host:port", "http://host:99999"])
def test_a_bad_url_is_bad_input(url):
    with pytest.raises(InputError, match="is not a server's URL"):
        Client(url, "token")


def test_a_server_that_was_never_there_is_not_waited_for():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = Client(f"127.0.0.1:{closed.getsockname()[1]}", "token")
        with pytest.raises(UnreachableError):
            client.wait(["job"])


def test_a_submission_whose_reply_is_lost_is_stored_once(operator, alice, monkeypatch):
    send, lost = httpx.HTTPTransport.handle_request, []

    def losing_the_first_reply(transport, request):
        response = send(transport, request)
        if not lost:
            lost.append(response.status_code)
            raise httpx.ReadError("connection reset")
        return response

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", losing_the_first_reply)
    stored = operator.submit([JobSpec(command="true", user=alice.name, constraints=[NOWHERE])])
    assert lost == [201]
    assert [job.id for job in operator.jobs(user=alice.name)] == stored.ids


def test_waiting_times_out_and_refuses_an_unknown_job(operator, alice):
    with pytest.raises(TimeoutError, match="1 of 1"):
        operator.wait([alice.waiting_job()], timeout=0)
    with pytest.raises(ApiError, match="no job absent"):
        operator.wait(["absent"])


@pytest.mark.slow
def test_waiting_outlasts_a_restart_on_another_port(server, environment):
    environment.setenv("OFFERPACK_STATE", str(server.state))
    client = Client(patience=0)
    client.pause()
    ids = client.submit([JobSpec(command="true")]).ids

    def restart_and_resume():
        server.kill()
        server.start()
        server.http.delete("/v1/pools/default/pause")

    restart = threading.Thread(target=restart_and_resume)
    ended = client.wait(ids, timeout=120, progress=lambda _: restart.ident or restart.start())
    restart.join()
    assert ended == {ids[0]: "succeeded"}
