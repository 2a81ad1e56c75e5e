"""A gateway in front of another one gives what the inner one gives, over ACP or A2A between them."""

import json

import pytest
from acp_sdk import Message, MessagePart

from tests.acp.conftest import sdk_client
from tests.acp.reading import answer, gather, run_when, texts, transcript


@pytest.fixture(scope="module")
def outer_gateway(serve_module, gateway):
    inner = f"acp+{gateway.url}"
    return serve_module(f"a2a={inner}", f"acp={inner}", f"acp-over-a2a=a2a+{gateway.url}/a2a/acp")


@pytest.fixture
async def outer(outer_gateway):
    async with sdk_client(outer_gateway.url) as opened:
        yield opened


def parts_of(run):
    return [[part.model_dump() for part in message.parts] for message in run.output]


@pytest.mark.parametrize(("agent", "inner"), [("a2a", "a2a"), ("acp", "acp"), ("acp-over-a2a", "acp")])
@pytest.mark.parametrize("command", ["stream", "replace", "interleave", "progress", "bare", "cite", "file", "reject"])
async def test_the_same_stream(outer, client, agent, inner, command):
    near, far = (
        await gather(client.run_stream(command, agent=inner)),
        await gather(outer.run_stream(command, agent=agent)),
    )
    assert transcript(far) == transcript(near)
    assert parts_of(far[-1].run) == parts_of(near[-1].run)
    assert getattr(far[-1].run.error, "code", None) == getattr(near[-1].run.error, "code", None)


@pytest.mark.parametrize("agent", ["acp", "acp-over-a2a"])
async def test_the_agent_gets_what_was_sent(outer, agent):
    exact = '{\n  "id": 9007199254740993,\n  "price": 1.10\n}\n'
    messages = [
        Message(parts=[MessagePart(content="whoami", tag={"n": 9007199254740993})]),
        Message(role="agent/earlier", parts=[MessagePart(content=exact, content_type="application/json")]),
    ]
    seen = json.loads(texts(await outer.run_sync(messages, agent=agent))[0])
    assert seen["request"]["input"] == [message.model_dump(mode="json", exclude_none=True) for message in messages]


@pytest.mark.parametrize("agent", ["a2a", "acp", "acp-over-a2a"])
async def test_pause_answer_and_cancel(outer, agent):
    run = await outer.run_sync("ask", agent=agent)
    assert (await outer.run_resume_sync(answer("ask"), run_id=run.run_id)).status == "awaiting"
    await outer.run_resume_async(answer("sleep"), run_id=run.run_id)
    await outer.run_cancel(run_id=run.run_id)
    assert (await run_when(outer, run, "cancelled")).output == []
