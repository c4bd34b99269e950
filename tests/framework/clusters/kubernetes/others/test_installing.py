"""The README's steps, with the real kubectl. No node runs our image, so the server runs here."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.fixtures.kubernetes import EXAMPLES
from tests.fixtures.server import ROOT

pytestmark = pytest.mark.kubernetes


def test_one_apply_installs_a_scheduler_for_the_readmes_job(tenants, start_server, tmp_path):
    api, namespace = tenants.api, tenants.add("a")
    api_server = Path("/proc", (api.folder / "kube-apiserver.pid").read_text().strip(), "exe")

    def kubectl(*words, stdin=None):
        flags = f"--kubeconfig={api.folder}/kubeconfig", f"--cache-dir={tmp_path}/cache"
        command = api_server.resolve().with_name("kubectl"), *flags, *words
        return subprocess.check_output(command, input=stdin, text=True)

    def installed(kind):
        return yaml.safe_load(kubectl("get", "-n", "offerpack", kind, "offerpack", "-o", "yaml"))

    kubectl("apply", "-k", EXAMPLES)
    for name, text in installed("configmap")["data"].items():
        (tmp_path / name).write_text(re.sub("/(etc|var/lib)/offerpack", str(tmp_path), text))
    spec = installed("deployment")["spec"]["template"]["spec"]
    subprocess.run(spec["initContainers"][0]["command"], cwd=tmp_path, check=True)
    account = spec["serviceAccountName"]
    token = kubectl("create", "token", "-n", "offerpack", account).strip()
    tenants.home.write_kubeconfig({"token": token})
    server = tenants.server = start_server(
        f"--kubernetes={tenants.home.kubeconfig}",
        f"--config={tmp_path}/offerpack.toml",
        "--set=kubernetes.namespace=offerpack",
        "--set=server.host=127.0.0.1",
        *("--tls-cert", tmp_path / "tls.crt"),  # The same one, for the test's client to trust.
    )
    probe = spec["containers"][0]["readinessProbe"]["httpGet"]
    assert server.url.startswith(f"{probe['scheme'].lower()}://")
    assert server.http.get(probe["path"], headers={"Authorization": ""}).is_success

    node = tenants.home.add_node()
    job = re.search(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    kubectl("apply", "-n", namespace, "-f", "-", stdin=job)
    (made,) = server.until(lambda: tenants.pods(namespace))
    assert tenants.until_bound(made) == node
