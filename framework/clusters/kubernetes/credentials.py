"""Where the API server is and who we are, from kubeconfigs or the pod's service account."""

import base64
import json
import math
import os
import ssl
import subprocess
import tempfile
import time
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from urllib.parse import quote

import yaml
from kubernetes.config import ConfigException
from kubernetes.config.kube_config import ConfigNode, FileOrData, KubeConfigLoader, KubeConfigMerger
from yarl import URL

from placement.errors import InputError
from placement.wire.mesos.fields import MALFORMED, Json, describe

IN_CLUSTER = "in-cluster"
SERVICE_ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_TOKEN_FILE_SECONDS = 300  # The kubelet replaces a token well before it expires.
_PLUGIN_SECONDS = 60
_EXPIRY_MARGIN_SECONDS = 10
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"
_TOLD_TO_PLUGINS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")


class Access(NamedTuple):
    server: str
    headers: list[tuple[str, str]]
    connection: dict[str, Any]
    """As aiohttp's requests take it."""
    expires_at: float


class Kubeconfig:
    """Only the files that were named are read, never a default one. Errors are `InputError`s."""

    def __init__(self, source: str, context: str | None) -> None:
        self._source = source
        self._context = context
        try:
            self.server = self.access(with_plugin=False).server
        except InputError as error:
            raise InputError(f"--kubernetes: {error}") from None

    def access(self, *, with_plugin: bool = True) -> Access:
        """Read afresh, since tokens and certificates are replaced."""
        try:
            with tempfile.TemporaryDirectory() as scratch:  # The library writes keys to files.
                return self._read(scratch, with_plugin)
        except ssl.SSLError as error:
            cause = f"a certificate or key cannot be read: {error}"
        except (ConfigException, OSError) as error:
            cause = f"{error}{'; use it only in a pod' if self._source == IN_CLUSTER else ''}"
        except yaml.YAMLError:  # Its message may quote a line with a token.
            cause = "it is not YAML"
        except MALFORMED as error:
            cause = f"not a usable kubeconfig: {describe(error)}"
        raise InputError(f"{self._source}: {cause}")

    def _read(self, scratch: str, with_plugin: bool) -> Access:
        config = _service_account() if self._source == IN_CLUSTER else _merged(self._source)
        loader = KubeConfigLoader(
            config, self._context, config_base_path=None, temp_file_path=scratch
        )
        # Whatever becomes the current context later, its credentials are not for this server.
        self._context, context = loader.current_context["name"], loader.current_context["context"]
        self.namespace: str = context.get("namespace") or "default"
        cluster = config["clusters"].get_with_name(context["cluster"])["cluster"]
        user = ConfigNode("user", {})
        if context.get("user"):
            user = config["users"].get_with_name(context["user"])["user"]
        _check(cluster.value, user.value)
        expires_at = math.inf
        if "tokenFile" in user:
            user.value.pop("token", None)
            expires_at = time.time() + _TOKEN_FILE_SECONDS
        if (plugin := user.value.pop("exec", None)) and with_plugin:
            credentials, expires_at = _ask_plugin(plugin, Path(user.path).parent, cluster)
            user.value.update(credentials)
        found = SimpleNamespace(api_key={}, ssl_ca_cert=None, cert_file=None)
        loader.load_and_set(found)
        headers = [("Authorization", " ".join(token.split())) for token in found.api_key.values()]
        connection = {
            "ssl": _tls(found),
            "proxy": cluster.safe_get("proxy-url") or None,
            "server_hostname": cluster.safe_get("tls-server-name") or None,
        }
        return Access(found.host, headers + _impersonation(user.value), connection, expires_at)


def _merged(source: str) -> ConfigNode:
    files = KubeConfigMerger(source)
    if not files.paths:
        raise ConfigException("not found")
    # kubectl takes the first file's, and the library the last's.
    chosen = (files.config_files[path].get("current-context") for path in files.paths)
    config: ConfigNode = files.config
    config.value["current-context"] = next(filter(None, chosen), None)
    return config


def _service_account() -> ConfigNode:
    folder = SERVICE_ACCOUNT_FOLDER
    context = {"cluster": "own", "user": "own"}
    context["namespace"] = (folder / "namespace").read_text().strip()
    host, port = (os.environ[f"KUBERNETES_SERVICE_{part}"] for part in ("HOST", "PORT"))
    server = str(URL.build(scheme="https", host=host, port=int(port)))
    parts = {
        "cluster": {"server": server, "certificate-authority": "ca.crt"},
        "user": {"tokenFile": "token"},
        "context": context,
    }
    config = {f"{kind}s": [{"name": "own", kind: part}] for kind, part in parts.items()}
    return ConfigNode(IN_CLUSTER, {**config, "current-context": "own"}, str(folder / "config"))


def _check(cluster: Json, user: Json) -> None:
    if not cluster["server"].startswith(("https://", "http://")):
        raise ConfigException(f"server {cluster['server']!r} does not start with https://")
    if not (cluster.get("proxy-url") or "http://").startswith(("https://", "http://")):
        raise ConfigException("proxy-url must start with http:// or https://")
    if user.get("auth-provider") or user.get("username"):
        raise ConfigException("give its user a token, a client certificate or an exec plugin")


def _tls(found: SimpleNamespace) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=found.ssl_ca_cert)
    # Python 3.13 asks for extensions that the authorities of many clusters lack.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not (found.ssl_ca_cert or getattr(found, "verify_ssl", True)):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if found.cert_file:
        context.load_cert_chain(found.cert_file, found.key_file)
    return context


def _impersonation(user: Json) -> list[tuple[str, str]]:
    """The library leaves this out, and we would act with the rights of the wrong user."""
    extras = user.get("as-user-extra") or {}
    wanted = {
        "User": [user.get("as")],
        "Uid": [user.get("as-uid")],
        "Group": user.get("as-groups") or [],
        **{f"Extra-{quote(name, safe='')}": values for name, values in extras.items()},
    }
    return [(f"Impersonate-{name}", str(v)) for name, values in wanted.items() for v in values if v]


def _ask_plugin(plugin: Json, folder: Path, cluster: ConfigNode) -> tuple[Json, float]:
    """The library's own runner has no time limit, and goes on without credentials if it fails."""
    spec: Json = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    variables = {each["name"]: each["value"] for each in plugin.get("env") or ()}
    name = plugin["command"]
    try:
        answer = subprocess.run(
            [(folder / name).absolute() if "/" in name else name, *(plugin.get("args") or ())],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PLUGIN_SECONDS,
            check=True,
        )
        status = json.loads(answer.stdout)["status"]
        credentials = {"token": status.get("token")}
        for part in ("Certificate", "Key"):
            if text := status.get(f"client{part}Data"):
                credentials[f"client-{part.lower()}-data"] = base64.b64encode(text.encode())
        expiry = status.get("expirationTimestamp")
        expires_at = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
    except subprocess.CalledProcessError as error:
        said = " ".join(error.stderr.decode(errors="replace").split())[-300:]
        raise ConfigException(f"{name} failed: {said or error.returncode}") from None
    except subprocess.TimeoutExpired:
        raise ConfigException(f"{name} gave no answer") from None
    except MALFORMED:
        raise ConfigException(f"{name} printed no ExecCredential") from None
    return credentials, max(expires_at - _EXPIRY_MARGIN_SECONDS, time.time() + 1)


def _cluster_info(cluster: ConfigNode) -> Json:
    folder = str(Path(cluster.path).parent)
    authority = FileOrData(cluster, "certificate-authority", file_base_path=folder).as_data()
    extensions = {each["name"]: each["extension"] for each in cluster.safe_get("extensions") or ()}
    info = {name: cluster.safe_get(name) for name in _TOLD_TO_PLUGINS}
    info |= {"certificate-authority-data": authority, "config": extensions.get(_PLUGIN_EXTENSION)}
    return {name: value for name, value in info.items() if value}
