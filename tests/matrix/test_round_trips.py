"""Through two gateways and the other protocol, an agent gets what was sent, and its caller gets it back.

The agents here mirror JSON without an SDK, since the SDKs round numbers and fill in defaults.
"""

import json
import threading
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import acp_sdk
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.acp import strategies as some
from tests.harness import Gateway, free_port
from tests.harness.process import http
from tests.matrix.callers import BINDINGS

DIALECTS = {
    f"v{version}-{name}".replace(".", ""): (version, binding)
    for version in ("1.0", "0.3")
    for name, binding in BINDINGS.items()
}


def examples(count):
    return settings(
        max_examples=count, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
    )


class Mirror(BaseHTTPRequestHandler):
    """An ACP agent at /acp and an A2A agent at /a2a. Each keeps its last request, and returns its content."""

    def do_GET(self):
        interface = {"url": "http://localhost/a2a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        card = {"name": "mirror", "supportedInterfaces": [interface], "capabilities": {}, "skills": [{"id": "mirror"}]}
        self.answer(json.dumps({"agents": [{"name": "mirror"}]} if self.path.startswith("/acp") else card))

    def do_POST(self):
        request = self.server.request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.startswith("/acp"):
            output = [message | {"role": "agent/mirror"} for message in request["input"]]
            run = {"run_id": str(uuid4()), "agent_name": "mirror", "status": "completed", "output": output}
            self.answer(f"data: {json.dumps({'type': 'run.completed', 'run': run})}\n\n", "text/event-stream")
        else:
            message = request["params"]["message"]
            artifact = {"artifactId": "a", "name": "mirrored"} | pick(message, "parts", "metadata", "extensions")
            task = {"id": str(uuid4()), "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": [artifact]}
            self.answer(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": {"task": task}}))

    def answer(self, text, content_type="application/json"):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def pick(document, *keys):
    return {key: document[key] for key in keys if key in document}


@pytest.fixture(scope="module")
def mirror():
    with ThreadingHTTPServer(("127.0.0.1", free_port()), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def outer(mirror):
    url = f"http://127.0.0.1:{mirror.server_port}"
    with Gateway(
        f"mirror=acp+{url}/acp", f"a2a-mirror=a2a+{url}/a2a", config='default_agent = "mirror"', grpc=True
    ) as inner:
        table = '[agents.{}]\nurl = "a2a+{}/a2a/mirror"\na2a_version = "{}"\nbinding = "{}"\n'
        tables = [table.format(name, inner.url, *dialect) for name, dialect in DIALECTS.items()]
        with Gateway(f"a2a-mirror=acp+{inner.url}", config="".join(tables)) as gateway:
            yield gateway


def as_the_sdk_reads(messages, between):
    """As JSON text, so that 1 is not 1.0."""
    read = [acp_sdk.Message(**message).model_dump(mode="json") for message in messages]
    for part in (part for message in read for part in message["parts"]):
        if between.endswith("grpc") and (part["content_type"] or "").endswith("json"):
            with suppress(ValueError, TypeError):  # a Struct keeps values, but not their spelling
                part["content"] = json.dumps(json.loads(part["content"]))
    return json.dumps(read, sort_keys=True)


@pytest.mark.parametrize("between", DIALECTS)
@examples(25)
@given(messages=st.lists(some.acp_messages.filter(lambda message: message["parts"]), min_size=1, max_size=2))
def test_acp_to_a2a_to_acp(outer, mirror, between, messages):
    run = http.post(f"{outer.url}/runs", json={"agent_name": between, "input": messages}).raise_for_status().json()
    assert as_the_sdk_reads(mirror.request["input"], between) == as_the_sdk_reads(messages, between)
    mirrored = [message | {"role": f"agent/{between}"} for message in messages]
    assert as_the_sdk_reads(run["output"], between) == as_the_sdk_reads(mirrored, between)


a2a_parts = st.builds(
    lambda content, rest: content | rest,
    st.one_of(
        st.fixed_dictionaries({"text": some.texts | some.json_texts}),
        st.fixed_dictionaries({"raw": st.binary(max_size=8).map(lambda raw: b64encode(raw).decode())}),
        st.fixed_dictionaries({"url": st.sampled_from(["https://example.org/a?b=c", "urn:x:1", "/relative"])}),
        st.fixed_dictionaries({"data": some.values}),
    ),
    st.fixed_dictionaries(
        {}, optional={"mediaType": some.media_types, "filename": some.words, "metadata": some.objects}
    ),
)
a2a_messages = st.fixed_dictionaries(
    {"messageId": some.words, "role": st.just("ROLE_USER"), "parts": st.lists(a2a_parts, min_size=1, max_size=3)},
    optional={"metadata": some.objects, "extensions": st.lists(some.words, min_size=1, max_size=2)},
)


def exactly(message, *keys):
    """As JSON text, so that numbers and the order of keys count, except for A2A's own fields."""
    parts = [sorted(part.items()) for part in message["parts"]]
    return json.dumps([parts, pick(message, "metadata", "extensions", *keys)])


@examples(100)
@given(sent=st.fixed_dictionaries({"message": a2a_messages}, optional={"metadata": some.objects}))
def test_a2a_to_acp_to_a2a(outer, mirror, sent):
    url = f"{outer.url}/a2a/a2a-mirror/message:send"
    task = http.post(url, json=sent, headers={"A2A-Version": "1.0"}).raise_for_status().json()["task"]
    received, (artifact,) = mirror.request["params"], task["artifacts"]
    assert exactly(received["message"], "messageId", "role") == exactly(sent["message"], "messageId", "role")
    assert json.dumps(received["metadata"]) == json.dumps(sent.get("metadata", {}) | {"skillId": "mirror"})
    assert (exactly(artifact), artifact["artifactId"], artifact["name"]) == (exactly(sent["message"]), "a", "mirrored")
