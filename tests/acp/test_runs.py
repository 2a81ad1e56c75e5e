"""The SDK's client, through a gateway, to agents on the real SDKs."""

import json
from base64 import b64decode, b64encode

import pytest
from acp_sdk import ACPError, CitationMetadata, Message, MessagePart, TrajectoryMetadata

from dragoman.hashing import semantic_hash
from tests.acp.conftest import sdk_client
from tests.acp.reading import answer, gather, run_when, texts, transcript
from tests.contracts.registries import GOOD_ORDER, ORDER
from tests.harness import eventually

OPENING = ["run.created", "run.in-progress"]


async def test_sync(route):
    client, agent = route
    run = await client.run_sync("say héllo 🌍", agent=agent)
    assert (run.status, run.agent_name, texts(run)) == ("completed", agent, ["héllo 🌍"])
    assert run.output[0].role == f"agent/{agent}"
    assert (await client.run_status(run_id=run.run_id)).model_dump() == run.model_dump()


async def test_async(route):
    client, agent = route
    run = await client.run_async("say later", agent=agent)
    assert run.status == "created"
    assert texts(await run_when(client, run, "completed")) == ["later"]


async def test_stream_and_its_event_list(route):
    client, agent = route
    events = await gather(client.run_stream("say hi", agent=agent))
    assert transcript(events) == [*OPENING, "message.created", "hi", "message.completed", "run.completed"]
    assert transcript(await gather(client.run_events(run_id=events[0].run.run_id))) == transcript(events)


@pytest.mark.parametrize("mode", ["sync", "async", "stream"])
async def test_pause_and_answer(route, mode):
    client, agent = route
    paused = await client.run_sync("ask", agent=agent)
    assert (paused.status, paused.output) == ("awaiting", [])
    assert str(paused.await_request.message) == "what is your answer?"

    resumed = getattr(client, f"run_resume_{mode}")(answer("42"), run_id=paused.run_id)
    if mode == "stream":
        ending = ["run.in-progress", "message.created", "42", "message.completed", "run.completed"]
        assert transcript(await gather(resumed)) == ending
        assert transcript(await gather(client.run_events(run_id=paused.run_id))) == [*OPENING, "run.awaiting", *ending]
    else:
        assert (await resumed).status == {"sync": "completed", "async": "in-progress"}[mode]
    run = await run_when(client, paused, "completed")
    assert (texts(run), run.await_request) == (["42"], None)

    with pytest.raises(ACPError) as again:
        await client.run_resume_sync(answer("43"), run_id=paused.run_id)
    assert again.value.error.data.code == "run_not_active"


async def test_two_pauses(route):
    client, agent = route
    run = await client.run_sync("ask", agent=agent)
    assert (await client.run_resume_sync(answer("ask"), run_id=run.run_id)).status == "awaiting"
    assert texts(await client.run_resume_sync(answer("enough"), run_id=run.run_id)) == ["enough"]


@pytest.mark.parametrize("command", ["sleep", "ask"])
async def test_cancel(route, command):
    client, agent = route
    run = await (client.run_sync if command == "ask" else client.run_async)(command, agent=agent)
    assert (await client.run_cancel(run_id=run.run_id)).status == "cancelling"
    await run_when(client, run, "cancelled")
    with pytest.raises(ACPError) as again:
        await client.run_cancel(run_id=run.run_id)
    assert again.value.error.code == "server_error"


async def test_failure(route):
    client, agent = route
    run = await client.run_sync("fail", agent=agent)
    assert (run.status, run.error.code, run.output) == ("failed", "server_error", [])
    assert "failed on request" in run.error.message
    assert transcript(await gather(client.run_stream("fail", agent=agent))) == [*OPENING, "run.failed"]


async def test_rejection(route):
    client, agent = route
    run = await client.run_sync("reject", agent=agent)
    assert (run.status, run.error.code) == ("failed", "invalid_input")
    assert "rejected on request" in run.error.message


@pytest.mark.parametrize("agent", ["a2a", "acp"])
async def test_chunks_come_as_they_are_made(client, agent, marker, request):
    peer = request.getfixturevalue("acp_peer" if agent == "acp" else "a2a10_peer")
    events = []
    async for event in client.run_stream(f"hold {marker}", agent=agent):
        events.append(event)
        if transcript([event]) == ["before "]:
            peer.release(marker)
    assert transcript(events) == [*OPENING, "message.created", "before ", "after", "message.completed", "run.completed"]
    assert texts(events[-1].run) == [str(events[-2].message)] == ["before after"]


async def test_keep_alives_do_not_disturb_the_client(client):
    assert texts((await gather(client.run_stream("sleep 0.5", agent="a2a")))[-1].run) == ["awake"]


async def test_a_replaced_artifact(client):
    events = await gather(client.run_stream("replace", agent="a2a"))
    assert [str(event.message) for event in events if event.type == "message.completed"] == ["draft", "final"]
    assert texts(events[-1].run) == ["final"]


async def test_interleaved_artifacts(client):
    events = await gather(client.run_stream("interleave", agent="a2a"))
    assert [str(event.message) for event in events if event.type == "message.completed"] == ["a1 ", "b1 ", "a2 ", "b2 "]
    assert texts(events[-1].run) == ["a1 a2 ", "b1 b2 "]


async def test_an_acp_agents_messages_keep_their_boundaries(client):
    assert texts(await client.run_sync("interleave", agent="acp")) == ["a1 ", "b1 ", "a2 ", "b2 "]


async def test_a_bare_reply(client):
    assert texts(await client.run_sync("bare", agent="a2a")) == ["bare reply"]
    run = await client.run_async("bare", agent="a2a")
    assert texts(await run_when(client, run, "completed")) == ["bare reply"]
    events = await gather(client.run_stream("bare", agent="a2a"))
    assert transcript(events) == [*OPENING, "message.created", "bare reply", "message.completed", "run.completed"]


async def test_progress_is_generic_and_no_output(client):
    async def notes(agent):
        events = await gather(client.run_stream("progress", agent=agent))
        assert texts(events[-1].run) == ["done"]
        return [event.generic.model_dump() for event in events if event.type == "generic"]

    assert [str(Message(**note["message"])) for note in await notes("a2a")] == ["step 1", "step 2", "step 3"]
    assert await notes("acp") == [{"progress": f"step {number}"} for number in (1, 2, 3)]


@pytest.mark.parametrize("agent", ["a2a", "polled", "acp"])
async def test_every_kind_of_part_comes_back(client, agent):
    parts = [
        MessagePart(content="echo"),
        MessagePart(content="# Title", content_type="text/markdown", name="notes.md", serial=9007199254740993),
        MessagePart(content=b64encode(bytes(range(256))).decode(), content_encoding="base64", content_type="image/png"),
        MessagePart(content_url="https://example.org/a.pdf", content_type="application/pdf"),
        MessagePart(content='["a"]', content_type="application/json"),
        MessagePart(metadata=CitationMetadata(start_index=1, end_index=3, url="https://example.org/")),
        MessagePart(metadata=TrajectoryMetadata(tool_name="add", tool_input={"a": 9007199254740993})),
    ]
    run = await client.run_sync(parts, agent=agent)
    assert [part.model_dump() for part in run.output[0].parts] == [part.model_dump() for part in parts]


async def test_json_reaches_an_a2a_agent_as_data(client):
    parts = [MessagePart(content="whoami"), MessagePart(content='{"a": [true]}', content_type="application/json")]
    seen = json.loads(texts(await client.run_sync(parts, agent="a2a"))[0])
    assert {"data": {"a": [True]}} in next(iter(_values_of("parts", seen["request"])))


def _values_of(key, tree):
    for name, value in tree.items():
        if name == key:
            yield value
        elif isinstance(value, dict):
            yield from _values_of(key, value)


async def test_an_acp_agent_gets_the_messages_as_they_were_sent(client):
    messages = [
        Message(parts=[MessagePart(content="whoami")]),
        Message(
            role="agent/earlier", parts=[MessagePart(content='{\n  "n": 1.10\n}', content_type="application/json")]
        ),
    ]
    seen = json.loads(texts(await client.run_sync(messages, agent="acp"))[0])
    assert seen["request"]["input"] == [message.model_dump(mode="json", exclude_none=True) for message in messages]


async def test_a_file_and_a_large_answer(client):
    [part] = (await client.run_sync("file", agent="a2a")).output[0].parts
    assert (part.name, part.content_type) == ("bytes.bin", "application/octet-stream")
    assert b64decode(part.content) == bytes(range(256))
    assert texts(await client.run_sync("big 1000000", agent="a2a")) == ["x" * 1_000_000]


@pytest.mark.parametrize("choice", [{"config": {"skill": "shout"}}, {"skill": "shout"}])
def test_the_request_names_the_skill(http, choice):
    run = http.post("/runs", json={"agent_name": "skills", "input": [{"parts": [{"content": "hi"}]}], **choice}).json()
    assert run["output"][0]["parts"][0]["content"] == "HI"


async def test_a_resume_keeps_the_skill(http, client):
    body = {"agent_name": "skills", "skill": "lab", "input": [{"parts": [{"content": "ask"}]}]}
    run = await client.run_resume_sync(answer("42"), run_id=http.post("/runs", json=body).json()["run_id"])
    assert texts(run) == ["42"]


async def test_no_skill_is_guessed(client):
    with pytest.raises(ACPError, match="shout"):
        (await client.run_sync("hi", agent="skills")).raise_for_status()


@pytest.mark.parametrize("agent", ["a2a", "acp"])
def test_stamps(http, agent, marker, request):
    peer = request.getfixturevalue("acp_peer" if agent == "acp" else "a2a10_peer")
    body = {"agent_name": agent, "input": [{"parts": [{"content": f"say {marker}"}]}]}
    hashes = {"input_hash": semantic_hash(f"say {marker}"), "output_hash": semantic_hash(marker)}

    response = http.post("/runs", json=body)
    assert response.headers["Run-ID"] == response.json()["run_id"]
    assert [response.headers["X-MPL-Request-Hash"], response.headers["X-MPL-Sem-Hash"]] == list(hashes.values())
    [seen] = peer.received(marker)
    assert seen["headers"]["x-mpl-sem-hash"] == hashes["input_hash"]
    assert seen["headers"]["x-request-id"] == response.headers["X-Request-Id"]

    stream = http.post("/runs", json=body | {"mode": "stream"})
    last = json.loads(stream.text.rstrip().rpartition("data: ")[2])["run"]
    assert (stream.headers["Run-ID"], last["dragoman"]) == (last["run_id"], hashes)


async def test_a_name_that_acp_does_not_allow(client):
    assert (await client.agent(name="Odd.Name")).name == "Odd.Name"
    assert (await client.run_sync("hi", agent="Odd.Name")).output[0].role == "agent/Odd-Name"


async def test_manifests(client, http):
    await client.ping()
    manifests = {manifest.name: manifest async for manifest in client.agents()}
    assert manifests["acp"].description == "Does what the first word says."
    assert [capability.name for capability in manifests["skills"].metadata.capabilities] == ["lab", "shout"]
    page = http.get("/agents", params={"limit": 2, "offset": 1}).json()["agents"]
    assert [manifest["name"] for manifest in page] == list(manifests)[1:3]


async def test_a_contract_is_announced_and_reported(client, http):
    contract = (await client.agent(name="shop")).metadata.annotations.dragoman["contract"]
    assert (contract["input"], contract["input_schema"]["required"]) == (ORDER, ["customer", "lines"])

    body = {"agent_name": "shop", "mode": "stream", "input": [{"parts": [{"content": json.dumps(GOOD_ORDER)}]}]}
    report = json.loads(http.post("/runs", json=body).text.rpartition("data: ")[2])["run"]["dragoman"]["qom_report"]
    assert (report["meets_profile"], [check["subject"] for check in report["checks"]]) == (True, ["input", "output"])


async def test_a_skill_of_the_sole_agent_stands_for_an_agent(serve, a2a10_peer):
    async with sdk_client(serve(f"{a2a10_peer.url}/skills").url) as client:
        assert texts(await client.run_sync("hi", agent="shout")) == ["HI"]
        assert (await client.agent(name="shout")).name == "shout"


async def test_a_task_begun_over_a2a_is_read_and_answered_here(http, client):
    message = {"messageId": "1", "contextId": "no uuid", "role": "ROLE_USER", "parts": [{"text": "ask"}]}
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    task = http.post("/a2a/acp", json=call, headers={"A2A-Version": "1.0"}).json()["result"]["task"]
    run = await client.run_status(run_id=task["id"])
    assert (run.status, run.session_id) == ("awaiting", None)
    assert texts(await client.run_resume_sync(answer("42"), run_id=task["id"])) == ["42"]


async def test_runs_outlive_a_kill(serve, a2a10_peer, acp_peer):
    gateway = serve(f"a2a=a2a+{a2a10_peer.url}/jsonrpc", acp_peer.url)
    async with sdk_client(gateway.url) as client:
        assert {manifest.name async for manifest in client.agents()} == {"a2a", "lab", "shout"}
        finished = await client.run_sync("stream 3", agent="a2a")
        paused = await client.run_sync("ask", agent="lab")
    gateway.kill()
    gateway.start()
    async with sdk_client(gateway.url) as client:
        assert await client.run_status(run_id=finished.run_id) == finished
        assert texts(await client.run_resume_sync(answer("42"), run_id=paused.run_id)) == ["42"]


async def test_a_caller_that_leaves_does_not_stop_its_run(client, acp_peer, marker):
    events = client.run_stream(f"hold {marker}", agent="acp")
    run = (await anext(events)).run
    await events.aclose()
    await eventually(lambda: acp_peer.deliveries(marker))
    acp_peer.release(marker)
    assert texts(await run_when(client, run, "completed")) == ["before after"]
