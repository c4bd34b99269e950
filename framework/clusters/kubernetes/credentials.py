"""Where the API server is and who we are, from a kubeconfig or the pod's service account."""

import base64
import json
import math
import os
import ssl
import subprocess
import time
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import yaml
from lightkube import ConfigError, KubeConfig, SingleConfig
from lightkube.config.client_adapter import verify_cluster
from lightkube.config.models import User, UserExec

from placement.errors import InputError
from placement.wire.mesos.fields import MALFORMED, describe

IN_CLUSTER = "in-cluster"
SERVICE_ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_TOKEN_FILE_SECONDS = 300  # The kubelet replaces a token well before it expires.
_PLUGIN_SECONDS = 60
_EXPIRY_MARGIN_SECONDS = 10


class Access(NamedTuple):
    server: str
    tls: ssl.SSLContext
    headers: dict[str, str]
    expires_at: float


class Kubeconfig:
    """Only the file that was named is read, never a default one. Errors are `InputError`s."""

    def __init__(self, source: str, context: str | None) -> None:
        self._source = source
        self._context = context
        try:
            config = self._read()
            self._tls(config, config.user or User())
        except InputError as error:
            raise InputError(f"--kubernetes: {error}") from None
        self.namespace = config.namespace.strip()
        self.server = config.cluster.server.rstrip("/")

    def access(self) -> Access:
        """Read afresh, since tokens and certificates are replaced. It may run a plugin."""
        config = self._read()
        user, expires_at = config.user or User(), math.inf
        if user.exec:
            user, expires_at = self._ask_plugin(config, user.exec)
        token = user.token
        if user.token_file:
            path = Path(config.abs_file(user.token_file))
            try:
                token, expires_at = path.read_text(), time.time() + _TOKEN_FILE_SECONDS
            except OSError as error:
                raise self._error(f"{path}: {error.strerror}") from None
        headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        return Access(self.server, self._tls(config, user), headers, expires_at)

    def _read(self) -> SingleConfig:
        try:
            if self._source == IN_CLUSTER:
                config = KubeConfig.from_service_account(SERVICE_ACCOUNT_FOLDER).get()
            else:
                config = KubeConfig.from_file(self._source).get(self._context)
        except (ConfigError, OSError) as error:
            hint = "; use it only in a pod" if self._source == IN_CLUSTER else ""
            raise self._error(f"{error}{hint}") from None
        except yaml.YAMLError:  # Its message may quote a line with a token.
            raise self._error("it is not YAML") from None
        except MALFORMED as error:
            raise self._error(f"not a usable kubeconfig: {describe(error)}") from None
        assert config is not None
        if not config.cluster.server.startswith(("https://", "http://")):
            raise self._error(f"server {config.cluster.server!r} does not start with https://")
        if config.user and (config.user.auth_provider or config.user.username):
            raise self._error("give its user a token, a client certificate or an exec plugin")
        return config

    def _tls(self, config: SingleConfig, user: User) -> ssl.SSLContext:
        try:
            context = verify_cluster(config.cluster, user, config.abs_file, trust_env=False)
        except (OSError, *MALFORMED) as error:
            raise self._error(f"a certificate or key cannot be read: {error}") from None
        # Python 3.13 asks for extensions that the authorities of many clusters lack.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context

    def _ask_plugin(self, config: SingleConfig, plugin: UserExec) -> tuple[User, float]:
        """lightkube's own knows neither `client.authentication.k8s.io/v1` nor expiry."""
        request = {
            "apiVersion": plugin.apiVersion,
            "kind": "ExecCredential",
            "spec": {"interactive": False},
        }
        variables = {each.name: each.value for each in plugin.env or ()}
        program = config.abs_file(plugin.command) if "/" in plugin.command else plugin.command
        try:
            answer = subprocess.run(
                [program, *(plugin.args or ())],
                env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PLUGIN_SECONDS,
                check=True,
            )
            status = json.loads(answer.stdout)["status"]
            certificate, key = (
                base64.b64encode(status.get(field, "").encode()).decode() or None
                for field in ("clientCertificateData", "clientKeyData")
            )
            expiry = status.get("expirationTimestamp")
            expires_at = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
        except subprocess.CalledProcessError as error:
            said = " ".join(error.stderr.decode(errors="replace").split())[-300:]
            raise self._error(f"{plugin.command} failed: {said or error.returncode}") from None
        except subprocess.TimeoutExpired:
            raise self._error(f"{plugin.command} gave no answer") from None
        except OSError as error:
            raise self._error(f"{plugin.command}: {error.strerror}") from None
        except MALFORMED:
            raise self._error(f"{plugin.command} printed no ExecCredential") from None
        user = User(token=status.get("token"), client_cert_data=certificate, client_key_data=key)
        return user, max(expires_at - _EXPIRY_MARGIN_SECONDS, time.time() + 1)

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self._source}: {cause}")
