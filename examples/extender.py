"""A scheduler extender: a host with the attribute `owner` runs that user's jobs only.

    python examples/extender.py --port 8888

    [[extenders]]
    url_prefix = "http://127.0.0.1:8888"
    filter_verb = "filter"
    prioritize_verb = "prioritize"
    preempt_verb = "preempt"

For `node_cache_capable = true`, add `--nodes http://SERVER/v1/nodes` and set OFFERPACK_TOKEN.
"""

import argparse
import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen

owners = {}  # By node name; None for a node that anyone may use.
fetched_at = 0.0


def remember(node_list):
    for node in node_list["items"]:
        owners[node["metadata"]["name"]] = node["metadata"]["labels"].get("owner")


def fetch_nodes():
    global fetched_at
    if not options.nodes:
        raise OSError("start it with --nodes")
    token = {"Authorization": f"Bearer {os.environ.get('OFFERPACK_TOKEN')}"}
    with urlopen(Request(options.nodes, headers=token), timeout=5) as reply:
        remember(json.load(reply))
    fetched_at = time.monotonic()


def node_names(call):
    """A call holds whole nodes, or only names, for which we may have to fetch the node list."""
    if call["Nodes"]:
        remember(call["Nodes"])
        return [node["metadata"]["name"] for node in call["Nodes"]["items"]]
    if time.monotonic() > fetched_at + 60 or not all(name in owners for name in call["NodeNames"]):
        fetch_nodes()
    return call["NodeNames"]


def filter_nodes(call):
    user, names = call["Pod"]["metadata"]["namespace"], node_names(call)
    failed = {name: "another user owns it" for name in names if owners[name] not in (None, user)}
    if call["Nodes"]:
        nodes = [node for node in call["Nodes"]["items"] if node["metadata"]["name"] not in failed]
        return {"Nodes": {"items": nodes}, "FailedNodes": failed}
    return {"NodeNames": [name for name in names if name not in failed], "FailedNodes": failed}


def prioritize(call):
    """Owners fill their own hosts first."""
    user = call["Pod"]["metadata"]["namespace"]
    return [{"Host": name, "Score": 10 * (owners[name] == user)} for name in node_names(call)]


def preempt(call):
    """Nothing is preempted on a host that has an owner."""
    victims = call["NodeNameToMetaVictims"] or {
        name: {"Pods": [{"UID": pod["metadata"]["uid"]} for pod in entry["Pods"]]}
        for name, entry in (call["NodeNameToVictims"] or {}).items()
    }
    return {"NodeNameToMetaVictims": {n: pods for n, pods in victims.items() if not owners.get(n)}}


VERBS = {"/filter": filter_nodes, "/prioritize": prioritize, "/preempt": preempt}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path not in VERBS:
            self.send_error(404)
            return
        try:
            status, reply = 200, VERBS[self.path](call)
        except OSError as error:  # Only a filter's reply has a place for the reason.
            status, reply = 200 if self.path == "/filter" else 503, {"Error": f"no nodes: {error}"}
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # offerpack asks about many jobs at once.


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, default=8888, help="0 picks a free one")
    parser.add_argument("--nodes", metavar="URL", help="the node list, for calls with names only")
    options = parser.parse_args()
    with Server(("127.0.0.1", options.port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
