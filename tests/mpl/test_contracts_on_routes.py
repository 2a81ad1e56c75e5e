"""What a contract promises, seen by ACP and A2A callers."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from dragoman.hashing import semantic_hash
from tests.contracts.registries import GOOD_ORDER, ORDER
from tests.harness import eventually
from tests.harness.process import http
from tests.mpl.callers import a2a, a2a_rpc, a2a_task, acp_run, events_of
from tests.mpl.peer import send


def test_bad_input_never_reaches_the_agent(gateway, a2a10_peer, marker):
    bad = json.dumps({"customer": marker})
    good_part = {"content": json.dumps(GOOD_ORDER), "content_type": "application/json"}
    two_messages = [{"role": "user", "parts": [{"content": bad}]}, {"role": "user", "parts": [good_part]}]
    responses = [
        *(acp_run(gateway, "shop", {"content": bad}, mode=mode) for mode in ("sync", "async", "stream")),
        http.post(f"{gateway.url}/runs", json={"agent_name": "shop", "input": two_messages}),
        a2a(gateway, "shop", {"text": bad}, method="SendStreamingMessage"),
        a2a(gateway, "shop", {"text": bad}, {"data": GOOD_ORDER}),
        send(gateway, "shop", marker),
    ]
    assert all("E-SCHEMA-FIDELITY" in response.text for response in responses)
    assert "E-HASH-MISMATCH" in a2a(gateway, "lab", {"text": marker}, headers={"X-MPL-Sem-Hash": "b3:0"}).text
    assert a2a10_peer.deliveries(marker) == 0


def reads_of(gateway, task_id):
    return [
        http.get(f"{gateway.url}/runs/{task_id}").text,
        http.get(f"{gateway.url}/runs/{task_id}/events").text,
        a2a_rpc(gateway, "writer", "GetTask", {"id": task_id}).text,
        a2a_rpc(gateway, "writer", "ListTasks", {"includeArtifacts": True}).text,
    ]


async def test_bad_output_shows_in_no_read_and_no_push(gateway, a2a10_peer, marker):
    posts = []

    async def receive(request):
        posts.append(await request.text())
        return web.Response()

    app = web.Application()
    app.router.add_post("/", receive)
    async with TestServer(app) as hook:
        configuration = {"returnImmediately": True, "taskPushNotificationConfig": {"url": str(hook.make_url("/"))}}
        task = a2a_task(gateway, "writer", {"text": f"hold {marker}"}, configuration=configuration)
        await eventually(lambda: a2a10_peer.deliveries(marker))
        await asyncio.sleep(0.2)  # for the first chunk to reach the gateway, where nothing may show that it has
        seen = reads_of(gateway, task["id"])
        a2a10_peer.release(marker)
        await eventually(lambda: any("TASK_STATE_FAILED" in post for post in posts))
    ended = reads_of(gateway, task["id"])
    assert all("E-SCHEMA-FIDELITY" in text for text in ended)
    assert not any("before " in text for text in (*seen, *ended, *posts))


@pytest.mark.parametrize(("command", "output"), [("stream 3", "chunk-"), ("bare", "bare reply")])
def test_bad_output_shows_in_no_stream(gateway, command, output):
    for response in (
        acp_run(gateway, "writer", {"content": command}, mode="stream"),
        a2a(gateway, "writer", {"text": command}, method="SendStreamingMessage"),
    ):
        assert "E-SCHEMA-FIDELITY" in json.dumps(events_of(response)[-1])
        assert output not in response.text


def test_good_output_is_released_to_a_stream(gateway):
    events = events_of(acp_run(gateway, "writer", {"content": f"data {json.dumps(GOOD_ORDER)}"}, mode="stream"))
    parts = [json.loads(event["part"]["content"]) for event in events if event["type"] == "message.part"]
    assert (parts, events[-1]["type"]) == ([GOOD_ORDER], "run.completed")


def test_a_question_is_under_no_contract_but_the_output_after_it_is(gateway):
    task = a2a_task(gateway, "writer", {"text": "ask"})
    assert task["status"]["message"]["parts"] == [{"text": "what is your answer?"}]
    assert a2a_task(gateway, "writer", {"text": "no"}, taskId=task["id"])["status"]["state"] == "TASK_STATE_FAILED"


def test_the_same_content_has_the_same_hash_streamed_or_not(gateway):
    expected = semantic_hash("chunk-0 chunk-1 chunk-2 ")
    for command in ("stream 3", "say chunk-0 chunk-1 chunk-2 "):
        waited = (
            acp_run(gateway, "lab", {"content": command}),
            a2a(gateway, "lab", {"text": command}),
            send(gateway, "lab", command),
        )
        stamps = {(each.headers["X-MPL-Request-Hash"], each.headers["X-MPL-Sem-Hash"]) for each in waited}
        assert stamps == {(semantic_hash(command), expected)}
        for streamed in (
            acp_run(gateway, "lab", {"content": command}, mode="stream"),
            a2a(gateway, "lab", {"text": command}, method="SendStreamingMessage"),
        ):
            assert expected in json.dumps(events_of(streamed)[-1])


def test_a_card_announces_the_contract(gateway):
    card = http.get(f"{gateway.url}/a2a/shop/.well-known/agent-card.json", headers={"A2A-Version": "1.0"}).json()
    extensions = {extension["uri"]: extension for extension in card["capabilities"]["extensions"]}
    assert extensions["urn:dragoman:extension:mpl-contract:v1"]["params"]["input"] == ORDER


def test_novaos_is_held_to_a_contract_on_the_newest_turn(serve, registry, novaos_peer):
    config = f"""
        agents.shop = {{ url = "novaos+{novaos_peer.url}", input = "{ORDER}", output = "{ORDER}" }}
        agents.writer = {{ url = "novaos+{novaos_peer.url}", output = "{ORDER}" }}
    """
    gateway = serve("--registry", registry, config=config)
    turns = [("user", "hello"), ("agent", "hi"), ("user", json.dumps(GOOD_ORDER))]
    messages = [{"role": role, "parts": [{"content": text}]} for role, text in turns]
    assert (
        http.post(f"{gateway.url}/runs", json={"agent_name": "shop", "input": messages}).json()["status"] == "completed"
    )
    assert send(gateway, "writer", f"meta {json.dumps(GOOD_ORDER)}").json()["payload"] == GOOD_ORDER
    # NovaOS repeats its output in the last status, which must be held back too.
    streamed = a2a(gateway, "writer", {"text": "big 20"}, method="SendStreamingMessage").text
    assert "E-SCHEMA-FIDELITY" in streamed
    assert "x" * 20 not in streamed
