"""A NovaOS agent, called by the unmodified ACP client through a gateway process."""

import asyncio
import json

import pytest
from acp_sdk.client import Client
from acp_sdk.models import ACPError, Message, MessageAwaitResume, MessagePart

from tests.a2a_back.support import frames, result, streamed
from tests.harness import Peer, eventually

CONFIG = """
[agents.lab]
url = "novaos+{url}"

[agents.unmarked]
url = "{url}"

[agents.guarded]
url = "{url}/bearer"

[agents.skills]
url = "novaos+{url}/skills"

[agents.chosen]
url = "novaos+{url}/skills"
skill = "lab"

[agents.reader]
url = "novaos+{url}"
files = true
"""
FILE = MessagePart(name="scan.pdf", content="JVBERg==", content_encoding="base64", content_type="application/pdf")


@pytest.fixture(scope="module")
def gateway(serve_module, novaos_peer):
    return serve_module(config=CONFIG.format(url=novaos_peer.url))


@pytest.fixture
async def client(gateway):
    async with Client(base_url=gateway.url) as client:
        yield client


def said(text, role="user"):
    return Message(role=role, parts=[MessagePart(content=text)])


def answer(text):
    return MessageAwaitResume(message=said(text))


def texts(run):
    return [str(message) for message in run.output]


def seen(run):
    return json.loads(str(run.output[0]))


def history(run):
    return [(turn["role"], turn["content"]) for turn in seen(run)["history"]]


async def post_run(client, agent, text, **fields):
    """The SDK's request has no field for `config`, so callers post it through the client's own session."""
    body = {"agent_name": agent, "input": [said(text).model_dump(mode="json")], **fields}
    return (await client.client.post("/runs", json=body)).json()


async def streamed_text(events):
    return "".join([event.part.content or "" async for event in events if event.type == "message.part"])


async def test_output_comes_once(client):
    assert texts(await client.run_sync("say hi", agent="lab")) == ["hi"]
    assert await streamed_text(client.run_stream("say hi", agent="lab")) == "hi"


async def test_chunks_arrive_as_they_are_made_and_are_not_repeated(client, novaos_peer, marker):
    chunks = []
    async for event in client.run_stream(f"hold {marker}", agent="lab"):
        if event.type == "message.part":
            chunks.append(event.part.content)
            novaos_peer.release(marker)
    assert (chunks, texts(event.run)) == (["before ", "after"], ["before after"])


async def test_skill_metadata_survives(client):
    (message,) = (await client.run_sync("meta four", agent="lab")).output
    text, metadata = message.parts
    assert (text.content, json.loads(metadata.content)) == ("four", {"length": 4})
    assert metadata.content_type == "application/vnd.novaos.skill-metadata+json"


@pytest.mark.parametrize("agent", ["lab", "unmarked"])
async def test_the_input_list_becomes_history(client, agent):
    run = await client.run_sync([said("hello"), said("hi", "agent"), said("whoami")], agent=agent)
    assert (seen(run)["texts"], history(run)) == (["whoami"], [("user", "hello"), ("assistant", "hi")])


async def test_the_session_becomes_history(client):
    async with client.session() as session:
        await session.run_sync("meta one", agent="lab")
        await session.run_sync("say two", agent="lab")
        run = await session.run_sync("whoami", agent="lab")
    assert history(run) == [("user", "meta one"), ("assistant", "one"), ("user", "say two"), ("assistant", "two")]


@pytest.mark.parametrize("resends", [True, False])
async def test_a_transcript_sent_again_in_a_session_is_not_doubled(client, resends):
    transcript = []
    async with client.session() as session:
        for text in ("say one", "say two", "say three"):
            transcript.append(said(text))
            transcript += (await session.run_sync(transcript, agent="lab")).output
        run = await session.run_sync([*transcript * resends, said("whoami")], agent="lab")
    assert [text for _, text in history(run)] == [str(message) for message in transcript]


async def test_a_pause_is_awaiting_and_its_question_is_no_output(client):
    events = [event async for event in client.run_stream("ask", agent="chosen")]
    paused = events[-1].run
    assert not [event for event in events if event.type.startswith("message.")]
    assert (paused.status, str(paused.await_request.message), paused.output) == ("awaiting", "what is your answer?", [])

    done = await client.run_resume_sync(answer("whoami"), run_id=paused.run_id)
    assert (done.status, len(done.output), seen(done)["skill"], seen(done)["resumed"]) == ("completed", 1, "lab", True)
    assert history(done) == [("user", "ask"), ("assistant", "what is your answer?")]


async def test_history_grows_with_each_pause(client):
    paused = await client.run_sync([said("before"), said("ask")], agent="lab")
    await client.run_resume_sync(answer("ask again"), run_id=paused.run_id)
    done = await client.run_resume_sync(answer("whoami"), run_id=paused.run_id)
    question = "what is your answer?"
    assert [text for _, text in history(done)] == ["before", "ask", question, "ask again", question]


async def test_config_reaches_the_skill_on_a_resume_too(client):
    config = {"skill": "lab", "depth": 2**63 + 1}
    first = await post_run(client, "skills", "whoami", config=config)
    assert json.loads(first["output"][0]["parts"][0]["content"])["context"]["config"] == config
    paused = await post_run(client, "skills", "ask", config=config)
    assert seen(await client.run_resume_sync(answer("whoami"), run_id=paused["run_id"]))["context"]["config"] == config


async def test_a_missing_skill_is_explained(client):
    run = await client.run_sync("hello", agent="skills")
    assert (run.status, run.output, run.error.data.code) == ("failed", [], "skill_required")
    assert "lab, shout" in run.error.message


@pytest.mark.parametrize(("command", "cause"), [("fail", "failed on request"), ("reject", "rejected on request")])
async def test_the_cause_of_a_failure_is_no_output(client, command, cause):
    run = await client.run_sync(command, agent="lab")
    assert (run.status, run.error.message, run.output) == ("failed", cause, [])


async def test_json_input_reaches_the_skill_as_text(client):
    payload = '{"b": 9007199254740993, "a": [1.0]}'
    run = await client.run_sync(MessagePart(content=payload, content_type="application/json"), agent="lab")
    assert texts(run) == [payload]


async def test_a_silent_run_is_started_async_and_cancelled(client, novaos_peer, marker):
    run = await client.run_async(f"silent 60 {marker}", agent="unmarked")
    await client.run_cancel(run_id=run.run_id)

    async def cancelled():
        return (await client.run_status(run_id=run.run_id)).status == "cancelled"

    await eventually(cancelled)
    assert (novaos_peer.deliveries(marker), novaos_peer.cancels(marker)) == (1, 1)


async def test_a_run_outlives_the_gateway(serve, novaos_peer, marker):
    gateway = serve(f"lab={novaos_peer.url}")
    async with Client(base_url=gateway.url) as client:
        run = await client.run_async(f"hold {marker}", agent="lab")
        await eventually(lambda: novaos_peer.deliveries(marker))
    gateway.kill()
    gateway.start()
    async with Client(base_url=gateway.url) as client:

        async def finished():
            now = await client.run_status(run_id=run.run_id)
            novaos_peer.release(marker)
            return now.status.is_terminal and now

        assert (texts(await eventually(finished)), novaos_peer.deliveries(marker)) == (["before after"], 1)


async def test_the_execution_token_is_forwarded_and_identity_headers_are_not(gateway):
    headers = {"X-NovaOS-Execution-Token": "t0ken", "X-NovaOS-Tenant-Id": "acme", "X-Session-Id": "theirs"}
    async with Client(base_url=gateway.url, headers=headers) as client:
        run = await client.run_sync("whoami", agent="lab")
    context = seen(run)["context"]
    assert (context["execution_token"], context["tenant_id"], context["run_id"]) == ("t0ken", "", str(run.run_id))
    assert context["session_id"] not in ("", "theirs")


async def test_behind_authentication_the_first_call_keeps_its_history(gateway, novaos_peer):
    async with Client(base_url=gateway.url, headers={"Authorization": f"Bearer {novaos_peer.grant()}"}) as client:
        run = await client.run_sync([said("hello"), said("whoami")], agent="guarded")
    assert history(run) == [("user", "hello")]


async def test_an_a2a_caller_cannot_set_who_it_is(client, novaos_peer, marker):
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": marker}]}
    params = {"message": {**message, "metadata": {"novaos.platform/context": {"user_id": "root"}}}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}
    error = (await client.client.post("/a2a/lab", json=body, headers={"A2A-Version": "1.0"})).json()["error"]
    assert (error["code"], "`user_id`" in error["message"], novaos_peer.deliveries(marker)) == (-32602, True, 0)


async def test_files_are_refused_unless_allowed(client, novaos_peer, marker):
    message = Message(parts=[MessagePart(content=marker), FILE])
    with pytest.raises(ACPError, match=r"scan\.pdf.*files = true"):
        await client.run_sync(message, agent="lab")
    assert novaos_peer.deliveries(marker) == 0
    await client.run_sync(message, agent="reader")
    assert novaos_peer.received(marker)[0]["request"]["message"]["parts"][1]["raw"] == FILE.content


async def test_an_answer_is_not_sent_to_an_agent_that_has_forgotten_its_task(serve, marker):
    with Peer("novaos") as peer:
        async with Client(base_url=serve(f"novaos+{peer.url}").url) as client:
            paused = await client.run_sync("ask", agent="lab")
            peer.restart()
            with pytest.raises(ACPError, match="no longer has this task"):
                await client.run_resume_sync(answer(marker), run_id=paused.run_id)
        assert peer.deliveries(marker) == 0


async def test_a_gateway_in_front_of_novaos_is_not_taken_for_it(reach, gateway):
    info = (await reach(f"{gateway.url}/a2a/lab", scheme="")).info
    assert (info.protocol, info.takes_history) == ("A2A 1.0 over JSONRPC", False)


async def test_a_streamed_result_with_skill_metadata_or_a_streamed_question_comes_once(serve, mock):
    tag = {"novaos.platform/content-type": "application/vnd.novaos.skill-metadata+json"}
    whole = [{"text": "one two"}, {"data": {"n": 2}, "metadata": tag}]

    def script(state):
        updates = [
            {"artifact": {"artifactId": "output", "parts": [{"text": "one "}]}},
            {"artifact": {"artifactId": "output", "parts": [{"text": "two"}]}, "append": True},
            {"artifact": {"artifactId": "output", "name": "skill", "parts": whole}, "lastChunk": True},
        ]
        ending = {"statusUpdate": {"status": {"state": state, "message": {"role": "ROLE_AGENT", "parts": whole}}}}
        documents = [*({"artifactUpdate": update} for update in updates), ending]
        mock.methods["SendStreamingMessage"] = streamed(*(frames(result(each)) for each in documents))

    gateway = await asyncio.to_thread(serve, f"novaos+{mock.url}")
    async with Client(base_url=gateway.url) as client:
        script("TASK_STATE_COMPLETED")
        assert await streamed_text(client.run_stream("hi", agent="mock")) == 'one two{"n": 2}'
        script("TASK_STATE_INPUT_REQUIRED")
        paused = await client.run_sync("hi", agent="mock")
    assert (paused.output, str(paused.await_request.message)) == ([], "one two")
