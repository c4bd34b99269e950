"""The embedded host's downloads, from a server on loopback."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from placement.model.jobs import Uri
from placement.model.lifecycle import Fault, TaskState

LOGIN = b"Basic " + base64.b64encode(b"ann:s3cret/")
REPLIES = {
    "/whole": b"200 OK\r\nContent-Length: 4\r\n\r\ndata",
    "/half": b"200 OK\r\nContent-Length: 8\r\n\r\ndata",
    "/chunks": b"200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\ndata\r\n",
}


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        known = self.headers.get("Authorization", "").encode() == LOGIN
        reply = REPLIES.get(self.path) if known or self.path != "/whole" else None
        self.wfile.write(b"HTTP/1.1 " + (reply or f"403 Not {self.path}\r\n\r\n".encode()))


@pytest.fixture(scope="module")
def address():
    with HTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_file_is_fetched_with_the_login_in_its_uri(probe, address):
    host = probe()
    attempt = host.start("cat whole", uris=(Uri(f"http://ann:s3cret%2F@{address}/whole"),))
    assert host.follow("job.1").state is TaskState.FINISHED
    assert host.output(attempt) == "data"


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/half", "the download was cut off"),
        ("/chunks", "the download was cut off"),
        ("/a?signature=s3cret", "HTTP status 403"),
        ("/a b?signature=s3cret", "see its standard error"),
    ],
)
def test_a_failed_download_fails_the_attempt_and_gives_no_uri_away(probe, address, path, cause):
    host = probe()
    host.start("true", uris=(Uri(f"http://{address}{path}"),))
    update = host.follow("job.1")
    assert (update.fault, update.message) == (Fault.SETUP, f"cannot fetch URI 1: {cause}")
