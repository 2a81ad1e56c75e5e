import re
import subprocess
import sys

import yaml

from tests.deploy.containers import CLOSING_SECONDS, DEPLOY, ENTRYPOINT, settings_in_container
from tests.harness import wait_until
from tests.harness.acp_calls import run, text_of

FILE = DEPLOY / "compose.yaml"
SERVICES = yaml.safe_load(FILE.read_text())["services"]
GATEWAY, AGENT = SERVICES["gateway"], SERVICES["agent"]


def test_it_fits_the_compose_schema():
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec", FILE]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_it_has_no_default_secret_and_publishes_only_on_loopback():
    variables = [pair for service in SERVICES.values() for pair in service.get("environment", {}).items()]
    secrets = [value for name, value in variables if "PASSWORD" in name or "SECRET" in name]
    assert [bool(re.fullmatch(r"\$\{\w+:\?.+\}", value)) for value in secrets] == [True] * 3
    assert [port for service in SERVICES.values() for port in service.get("ports", ())] == ["127.0.0.1:8700:8700"]


def test_the_gateway_may_listen_and_has_time_to_drain():
    settings = settings_in_container(GATEWAY["command"], GATEWAY["environment"])
    assert settings.listen == "0.0.0.0:8700"
    assert int(GATEWAY["stop_grace_period"].removesuffix("s")) >= settings.limits.drain_seconds + CLOSING_SECONDS


def test_its_commands_serve_the_sample_agent(host, postgres):
    env = GATEWAY["environment"] | {"DRAGOMAN_STORE": postgres, "DRAGOMAN_SECRET": "s" * 32}
    health_check = GATEWAY["healthcheck"]["test"][1:]
    assert not host.succeeds(health_check)
    with (
        host.process("agent", AGENT["entrypoint"] + AGENT["command"]),
        host.process("gateway", ENTRYPOINT + GATEWAY["command"], env) as gateway,
    ):
        wait_until(lambda: host.succeeds(health_check), 60)
        answer = wait_until(lambda: (reply := run(host.url(), "hi", agent="sample")).is_success and reply.json())
        assert text_of(answer) == "You said: hi"
        assert gateway.stop() == 0
