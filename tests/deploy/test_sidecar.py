import pytest

from dragoman.errors import ConfigError
from tests.deploy.containers import (
    CLOSING_SECONDS,
    DEPLOY,
    ENTRYPOINT,
    IMAGE,
    new_caller,
    settings_in_container,
    valid_manifests,
)
from tests.harness import wait_until
from tests.harness.acp_calls import read, run, text_of

CONFIG = DEPLOY / "kubernetes/dragoman.toml"


@pytest.fixture(scope="module")
def pod():
    return valid_manifests((DEPLOY / "kubernetes/sidecar.yaml").read_text())["StatefulSet"]["spec"]["template"]["spec"]


def test_it_does_not_start_until_a_caller_is_added(pod):
    with pytest.raises(ConfigError, match="nothing checks who calls"):
        settings_in_container(pod["initContainers"][0]["args"], {}, CONFIG)


def test_a_pod_from_start_to_restart(pod, host):
    [sidecar], [agent] = pod["initContainers"], pod["containers"]
    lines, key = new_caller()
    host.mount_config(CONFIG.read_text() + lines)

    settings = settings_in_container(sidecar["args"], {}, host.config)
    stopping = agent["lifecycle"]["preStop"]["sleep"]["seconds"] + settings.limits.drain_seconds + CLOSING_SECONDS
    assert (sidecar["restartPolicy"], settings.listen) == ("Always", "0.0.0.0:8700")
    assert pod["terminationGracePeriodSeconds"] > stopping
    assert {"name": "store", "mountPath": IMAGE["VOLUME"]} in sidecar["volumeMounts"]

    with host.process("gateway", ENTRYPOINT + sidecar["args"]) as gateway:
        wait_until(lambda: host.passes(sidecar["startupProbe"]), 60)  # before the agent is started
        assert host.passes(sidecar["readinessProbe"])
        assert host.passes(sidecar["livenessProbe"])
        assert not host.passes(agent["readinessProbe"])

        with host.process("agent", agent["command"]):
            wait_until(lambda: host.passes(agent["readinessProbe"]), 60)
            assert run(host.url(), "hi", agent="sample").status_code == 401
            answer = run(host.url(), "hi", agent="sample", headers=key).json()
            assert text_of(answer) == "You said: hi"

        assert gateway.stop() == 0
        gateway.start()
        wait_until(lambda: host.passes(sidecar["startupProbe"]), 60)
        assert text_of(read(host.url(), answer["run_id"], key)) == "You said: hi"
    assert (host.root / "data/dragoman/store.db.secret").is_file()
