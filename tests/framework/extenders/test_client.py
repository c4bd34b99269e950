import asyncio
import base64
import gzip
import socket
import ssl
import threading
from contextlib import aclosing
from itertools import chain, repeat

import pytest

from framework.extenders.client import (
    ExtenderClient,
    SimulationClient,
    ask_blocking,
    check_extenders,
)
from placement.errors import InputError
from tests.fixtures.extenders import extender_call

OK = b"HTTP/1.1 200 OK\r\n"


def pass_all(request):
    return {"Nodes": request["Nodes"], "NodeNames": request["NodeNames"]}


@pytest.fixture
def test_over():
    """An event for a server to hang on."""
    event = threading.Event()
    yield event
    event.set()


def test_a_call_is_one_post_of_json_straight_to_the_extender(start_extender, monkeypatch):
    server, proxy = start_extender(pass_all), start_extender(pass_all)
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    answer = ask_blocking(extender_call(url=f"{server.url}/scheduler/"))
    assert (answer.call_id, answer.error, answer.passed) == (7, None, {"a", "b"})
    [(path, headers, _)] = server.received
    assert (path, headers["Content-Type"]) == ("/scheduler/filter", "application/json")


def test_a_password_in_the_url_goes_as_basic_authentication(start_extender):
    server = start_extender(pass_all)
    ask_blocking(extender_call(url=server.url.replace("//", "//ann:secret@")))
    expected = f"Basic {base64.b64encode(b'ann:secret').decode()}"
    assert server.received[0].headers["Authorization"] == expected


@pytest.mark.parametrize(
    ("response", "error"),
    [
        (b"HTTP/1.1 500 Oops\r\n\r\n{}", "it answered with status 500"),
        (b"HTTP/1.1 201 Created\r\n\r\n{}", "it answered with status 201"),
        (b"HTTP/1.1 307 Moved\r\nLocation: /other\r\n\r\n", "it answered with status 307"),
        (OK + b"\r\n<html>", "the reply is not JSON"),
        (OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"{}", mtime=0), "not JSON"),
        (OK + b'\r\n{"FailedNodes": {"c": ""}}', "node 'c', which it was not asked about"),
        (OK + b"Content-Length: 100\r\n\r\n{}", "the reply was cut off"),
        (b"SSH-2.0\r\n\r\n", "the reply is not HTTP"),
        (b"", "Server disconnected"),
    ],
)
def test_a_bad_response_is_an_error_and_is_not_asked_for_again(start_extender, response, error):
    server = start_extender(lambda _: [response], raw=True)
    assert error in ask_blocking(extender_call(url=server.url)).error
    assert len(server.received) == 1


def test_an_endless_reply_is_cut_off(start_extender):
    server = start_extender(lambda _: chain([OK + b"\r\n"], repeat(b" " * 2**16)), raw=True)
    answer = ask_blocking(extender_call(url=server.url, http_timeout=120))
    assert answer.error == "the reply is over 16 MB"


def test_a_closed_port_is_an_error():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        answer = ask_blocking(extender_call(url=f"http://127.0.0.1:{unheard.getsockname()[1]}"))
    assert answer.error.startswith("it cannot be reached: ")


def test_the_timeout_covers_a_reply_that_trickles(start_extender, test_over):
    def trickle(_):
        yield OK + b"\r\n"
        while not test_over.wait(0.01):
            yield b" "

    call = extender_call(url=start_extender(trickle, raw=True).url, http_timeout=0.3)
    assert ask_blocking(call).error == "no reply within 0.3 s"


@pytest.mark.anyio
async def test_calls_that_hang_hold_up_no_other(start_extender, test_over):
    hung = extender_call(url=start_extender(lambda _: test_over.wait()).url, http_timeout=600)
    sound = extender_call(url=start_extender(pass_all).url, http_timeout=60)
    async with aclosing(ExtenderClient()) as client:
        waiting = [asyncio.create_task(client.ask(hung)) for _ in range(32)]
        for _ in range(3):
            assert (await client.ask(sound)).passed == {"a", "b"}
        assert not any(task.done() for task in waiting)
        test_over.set()
        await asyncio.gather(*waiting)


def test_a_simulation_gives_up_on_an_extender_that_stays_silent(start_extender, test_over):
    hung = start_extender(lambda _: test_over.wait())
    broken = start_extender(lambda _: {"Error": "not now"})
    warnings = []
    ask, url = SimulationClient(warnings.append), hung.url.replace("//", "//ann:secret@")
    for _ in range(8):
        assert ask(extender_call(url=url, http_timeout=0.05)).error == "no reply within 0.05 s"
        assert ask(extender_call(url=broken.url)).error == "it reported: not now"
    assert len(hung.received) <= 5 < len(broken.received)
    [warning] = warnings
    assert f"extender {hung.url}/filter is not called again" in warning


@pytest.fixture
def ask_over_tls(start_extender, loopback_certificate):
    """Returns the error. The one certificate serves the server, the client and as authority."""

    def ask(wants_client_certificate=False, **tls_config):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*loopback_certificate)
        if wants_client_certificate:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(loopback_certificate[0])
        url = start_extender(pass_all, tls=context).url
        return ask_blocking(extender_call(url=url, tls_config=tls_config)).error

    return ask


def test_the_servers_certificate_is_checked_unless_insecure(ask_over_tls, loopback_certificate):
    authority = str(loopback_certificate[0])
    assert ask_over_tls(ca_file=authority) is None
    assert ask_over_tls(insecure=True) is None
    assert "CERTIFICATE_VERIFY_FAILED" in ask_over_tls()
    assert ask_over_tls(ca_file=authority, server_name="loopback") is None
    assert "not valid for 'other'" in ask_over_tls(ca_file=authority, server_name="other")


def test_a_client_certificate_is_presented(ask_over_tls, loopback_certificate):
    certificate, key = map(str, loopback_certificate)
    assert ask_over_tls(True, ca_file=certificate, cert_file=certificate, key_file=key) is None
    assert ask_over_tls(True, ca_file=certificate)


@pytest.mark.parametrize(
    ("url", "settings", "message"),
    [
        ("http://:80", {}, "url_prefix: it needs a host"),
        ("http://x:99999", {}, "url_prefix: it needs a host"),
        ("http://x:0", {}, "url_prefix: it needs a host"),
        ("http://x:port", {}, "url_prefix: it needs a host"),
        ("http://x/api?key=1", {}, "url_prefix: the verb goes at its end"),
        ("http://x/#top", {}, "url_prefix: the verb goes at its end"),
        ("http://x", {"enable_https": True}, "url_prefix: TLS is asked for"),
        ("http://x", {"tls_config": {"ca_file": "ca"}}, "url_prefix: TLS is asked for"),
        ("https://x", {"tls_config": {"ca_file": "absent"}}, "tls_config.ca_file: absent: No such"),
        ("https://x", {"tls_config": {"ca_file": __file__}}, "tls_config.ca_file: "),
        ("https://x", {"tls_config": {"cert_file": "absent"}}, "tls_config.cert_file: absent: "),
        ("https://x", {"tls_config": {"key_file": "key"}}, "tls_config.key_file: "),
    ],
)
def test_bad_settings_are_refused_before_any_call(url, settings, message):
    extenders = [extender_call().extender, extender_call(url=url, **settings).extender]
    with pytest.raises(InputError) as refused:
        check_extenders(extenders)
    assert str(refused.value).startswith(f"extenders[1].{message}")
