import socket
from unittest.mock import Mock

import pytest

from framework.server.listening import listen, url_of
from framework.settings import ServerSettings
from placement.errors import InputError


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_plain_http_beyond_loopback_needs_the_explicit_flag(host, monkeypatch):
    monkeypatch.setattr(socket, "socket", opened := Mock())  # Tests open nothing to the network.
    with pytest.raises(InputError, match="tokens would travel in the clear"):
        listen(ServerSettings(host=host))
    opened.assert_not_called()
    assert listen(ServerSettings(host=host, insecure=True)).bind.call_args.args[0][0] == host


@pytest.mark.parametrize(
    ("host", "bound", "url"),
    [
        ("localhost", "127.0.0.1", "http://localhost:80"),
        ("::1", "::1", "http://[::1]:80"),
        ("0.0.0.0", "0.0.0.0", "http://localhost:80"),
    ],
)
def test_clients_get_an_address_that_they_can_connect_to(host, bound, url):
    assert url_of(Mock(getsockname=lambda: (bound, 80)), ServerSettings(host=host)) == url
