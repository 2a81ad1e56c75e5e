import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
import yaml

from dragoman.errors import ConfigError
from tests.deploy.containers import (
    CLOSING_SECONDS,
    DEPLOY,
    ENTRYPOINT,
    new_caller,
    settings_in_container,
    valid_manifests,
)
from tests.harness import ROOT, program, wait_until
from tests.harness.acp_calls import run

CHART = DEPLOY / "helm/dragoman"
AGENT = '[agents.lab]\nurl = "localhost:8000"\n'
OPEN = 'auth = "passthrough"\n' + AGENT
REQUIRED = {"image": {"repository": "registry.example.com/dragoman"}, "existingSecret": "mine", "config": OPEN}
EVERYTHING = {
    "image": {"repository": "registry.example.com/dragoman", "tag": 2, "pullSecrets": [{"name": "pull"}]},
    "grpc": True,
    "preStopSeconds": 0,
    "maxUnavailable": "25%",
    "service": {"type": "LoadBalancer", "annotations": {"a": "b"}},
    "env": [{"name": "OTEL_SERVICE_NAME", "value": "gateway"}],
    "volumes": [{"name": "tls", "secret": {"secretName": "tls"}}],
    "volumeMounts": [{"name": "tls", "mountPath": "/etc/tls"}],
    "podAnnotations": {"a": "b"},
    "nodeSelector": {"a": "b"},
    "tolerations": [{"operator": "Exists"}],
}


def helm(*arguments, **values):
    command = [program("helm"), *arguments, CHART, "--values", "-"]
    return subprocess.run(command, input=yaml.safe_dump(REQUIRED | values), capture_output=True, encoding="utf-8")


def render(**values):
    result = helm("template", "test", **values)
    assert result.returncode == 0, result.stderr
    return result.stdout


def parts(**values):
    """The pod's template, its container, and the configuration file."""
    objects = {document["kind"]: document for document in yaml.safe_load_all(render(**values))}
    template = objects["Deployment"]["spec"]["template"]
    return template, template["spec"]["containers"][0], objects["ConfigMap"]["data"]["dragoman.toml"]


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["least", "everything"])
def test_it_lints_and_fits_the_schemas(values):
    linted = helm("lint", "--strict", **values)
    assert linted.returncode == 0, linted.stdout
    objects = valid_manifests(render(**values))
    assert set(objects) == {"ConfigMap", "Deployment", "PodDisruptionBudget", "Service"}

    pod = objects["Deployment"]["spec"]["template"]
    service, budget = objects["Service"]["spec"], objects["PodDisruptionBudget"]["spec"]
    assert service["selector"] == budget["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert [p["targetPort"] for p in service["ports"]] == [p["name"] for p in pod["spec"]["containers"][0]["ports"]]


def test_it_installs_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert parts()[1]["image"] == f"registry.example.com/dragoman:{version}"


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({"existingSecret": ""}, "existingSecret: name a Secret"),
        ({"image": {"repository": ""}}, "image.repository: say where"),
        ({"config": ""}, "--set-file config=dragoman.toml"),
        ({"config": "listen = :"}, "config: not valid TOML"),
    ],
)
def test_what_has_no_safe_default_is_asked_for(values, advice):
    result = helm("template", "test", **values)
    assert result.returncode != 0
    assert advice in result.stderr


def test_a_gateway_that_checks_nobody_does_not_start(host):
    _, container, config = parts(config=AGENT)
    host.mount_config(config)
    with pytest.raises(ConfigError, match="nothing checks who calls"):
        settings_in_container(container["args"], {}, host.config)


def test_the_file_arrives_as_it_was_saved():
    text = "\ufeff" + (OPEN + "skill = 'résumé \\ {{ .Release.Name }} \"'\n").replace("\n", "\r\n")
    assert parts(config=text)[2] == text


@pytest.mark.parametrize("limits", ["", "[limits]\ndrain_seconds = 99.5", "[limits]\ndrain_seconds = 600"])
def test_the_grace_period_covers_the_pause_and_the_drain(host, limits):
    template, container, config = parts(config=OPEN + limits)
    host.mount_config(config)
    drain = settings_in_container(container["args"], {}, host.config).limits.drain_seconds
    needed = container["lifecycle"]["preStop"]["sleep"]["seconds"] + drain + CLOSING_SECONDS
    assert needed <= template["spec"]["terminationGracePeriodSeconds"] < needed + 1


def test_pods_are_replaced_only_for_what_takes_a_restart():
    assert parts(config=OPEN + 'skill = "other"')[0] == parts()[0]
    assert parts(config="workers = 2\n" + OPEN)[0] != parts()[0]


def test_a_pod_is_probed_reloads_and_drains(host, postgres, a2a10_peer, marker):
    lines, key = new_caller()
    agent = f'url = "a2a+{a2a10_peer.url}/jsonrpc"\n'
    _, container, config = parts(config=f"[agents.lab]\n{agent}{lines}", grpc=True)
    host.mount_config(config)
    secret = {"DRAGOMAN_STORE": postgres, "DRAGOMAN_SECRET": "s" * 32}
    env = {entry["name"]: secret[entry["valueFrom"]["secretKeyRef"]["key"]] for entry in container["env"]}
    settings = settings_in_container(container["args"], env, host.config)
    assert (settings.listen, settings.grpc_listen, settings.store) == ("0.0.0.0:8700", "0.0.0.0:8701", postgres)

    with host.process("gateway", ENTRYPOINT + container["args"], env) as gateway, ThreadPoolExecutor() as threads:
        wait_until(lambda: host.passes(container["startupProbe"]), 60)
        assert host.passes(container["readinessProbe"])
        assert run(host.url(), "say hi").status_code == 401

        host.mount_config(f"{config}[agents.added]\n{agent}")
        wait_until(lambda: run(host.url(), "say hi", agent="added", headers=key).is_success)

        in_flight = threads.submit(run, host.url(), f"hold {marker}", headers=key)
        wait_until(lambda: a2a10_peer.deliveries(marker))
        gateway.popen.terminate()
        wait_until(lambda: not host.passes(container["readinessProbe"]))
        assert host.passes(container["livenessProbe"])
        a2a10_peer.release(marker)
        assert in_flight.result().json()["status"] == "completed"
        assert gateway.wait() == 0


def test_the_probes_follow_tls(host, tmp_path):
    trustme.CA().issue_cert("gateway.example").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "tls.pem")
    _, container, config = parts(config=f"{AGENT}[tls]\ncert = '{pem}'\nkey = '{pem}'\nclient_ca = '{pem}'")
    host.mount_config(config)
    with host.process("gateway", ENTRYPOINT + container["args"]):
        wait_until(lambda: host.passes(container["startupProbe"]), 60)
        assert host.passes(container["readinessProbe"])
        assert host.passes(container["livenessProbe"])
