"""Streams as networks and careless agents deliver them, and whether a failed send may have arrived."""

import json

import pytest

from dragoman.adapter import RemoteTask
from dragoman.config.settings import Limits
from dragoman.errors import GatewayError
from tests.a2a_back.support import (
    CARD_PATH,
    Heard,
    card,
    chunk,
    delivery,
    fault,
    frames,
    result,
    run,
    status,
    streamed,
    task,
)

STREAM = "SendStreamingMessage"
TEXT = "ü 😀 \u2028 end"
WHOLE = frames(result({"task": task(TEXT)}))
INDENTED = json.dumps(result({"task": task(TEXT)}), indent=1).encode()
REMOTE = RemoteTask("mock", "t", "c", {})


async def hang_up(request):
    request.transport.abort()
    return await status(200)(request)


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(streamed(*(bytes([byte]) for byte in WHOLE.replace(b"\n", b"\r\n"))), id="CRLF, byte by byte"),
        pytest.param(streamed(b"".join(b"data:%b\n" % line for line in INDENTED.splitlines()), b"\n"), id="many lines"),
        pytest.param(streamed(b": ping\n\n", b"event: message\nid: 1\n" + WHOLE), id="comments and fields"),
        pytest.param(result({"task": task(TEXT)}), id="plain JSON"),
    ],
)
async def test_odd_framing_gives_the_same_result(reach, mock, answer):
    mock.methods[STREAM] = answer
    assert (await run(await reach(mock.url), "hi")).text == TEXT


async def test_an_event_of_many_megabytes(reach, mock):
    text = "é" * (6 << 20)
    mock.methods[STREAM] = streamed(frames(result({"task": task(text)})))
    assert (await run(await reach(mock.url), "hi")).text == text
    with pytest.raises(GatewayError, match=r"limits\.body_bytes"):
        await run(await reach(mock.url, limits=Limits(body_bytes=1 << 20)), "hi")


@pytest.mark.parametrize(
    ("answer", "code", "maybe_delivered"),
    [
        (status(401), "invalid_api_key", False),
        (status(429), "rate_limited", False),
        (fault(-32602), "invalid_request", False),
        (streamed(frames(fault(-32602))), "invalid_request", False),
        (fault(-32004, "The task has ended."), "unsupported_operation", False),
        (fault(-32603), "upstream_error", True),
        (status(502), "upstream_unavailable", True),
        (status(307, Location="/"), "invalid_agent_response", True),
        (status(200), "invalid_agent_response", True),
        (result({"surprise": 1}), "invalid_agent_response", True),
        (streamed(b"data: {\n\n"), "invalid_agent_response", True),
        (streamed(WHOLE[:40]), "invalid_agent_response", True),
        (streamed(), "invalid_agent_response", True),
        (hang_up, "upstream_unavailable", True),
    ],
)
async def test_a_failed_send_is_never_repeated(reach, mock, answer, code, maybe_delivered):
    mock.methods[STREAM] = answer
    with pytest.raises(GatewayError) as raised:
        await run(await reach(mock.url), "hi")
    assert (raised.value.code, raised.value.maybe_delivered, len(mock.sends)) == (code, maybe_delivered, 1)
    assert "10.0.0.7" not in str(raised.value.fields())


async def test_an_agent_that_is_down_has_certainly_not_acted(reach, mock, start_mock):
    back = await reach(mock.url, card=f"{(await start_mock()).url}{CARD_PATH}", a2a_version="0.3")  # no connection yet
    await mock.server.close()
    with pytest.raises(GatewayError) as raised:
        await run(back, "hi")
    assert (raised.value.code, raised.value.maybe_delivered) == ("upstream_unavailable", False)


async def test_an_error_in_mid_stream_keeps_the_events_before_it(reach, mock):
    mock.methods[STREAM] = streamed(frames(result({"task": task("half", "WORKING")}), fault(-32601)))
    heard = Heard()
    with pytest.raises(GatewayError) as raised:
        await heard.listen((await reach(mock.url)).send(delivery("hi")))
    assert (heard.text, raised.value.maybe_delivered, len(mock.sends)) == ("half", True, 1)


@pytest.mark.parametrize("refusal", [fault(-32601), fault(-32004, "Streaming is not supported by the agent")])
async def test_an_agent_that_only_claims_to_stream_is_sent_to_plainly(reach, mock, refusal):
    mock.methods = {STREAM: refusal, "SendMessage": result({"task": task()})}
    back = await reach(mock.url)
    assert [(await run(back, "hi")).text for _ in range(2)] == ["done", "done"]
    assert [call["method"] for call in mock.sends] == [STREAM, "SendMessage", "SendMessage"]
    assert mock.sends[-1]["params"]["configuration"]["returnImmediately"] is True


async def test_activated_extensions_come_back(reach, mock):
    mock.methods[STREAM] = streamed(WHOLE, headers={"A2A-Extensions": "urn:a, urn:b"})
    assert (await run(await reach(mock.url), "hi")).events[0].extensions == ["urn:a", "urn:b"]


async def test_required_extensions_are_named_when_a_task_is_read(reach, mock):
    mock.pages[CARD_PATH] = card(capabilities={"extensions": [{"uri": "urn:a", "required": True}, {"uri": "urn:b"}]})
    mock.methods["GetTask"] = result(task())
    await (await reach(mock.url)).get(REMOTE)
    assert mock.requests[-1].headers["A2A-Extensions"] == "urn:a"


async def test_the_agent_chooses_the_context_of_a_new_thread(reach, mock):
    back = await reach(mock.url)
    await run(back, "hi")
    await run(back, "hi", context_id="known")
    assert [call["params"]["message"].get("contextId") for call in mock.sends] == [None, "known"]


async def test_invalid_params_for_want_of_a_skill(reach, mock):
    mock.pages[CARD_PATH] = card(skills=[{"id": "read"}, {"id": "write"}])
    mock.methods[STREAM] = fault(-32602, "which skill?")
    with pytest.raises(GatewayError, match=r"which skill\?.*read, write") as raised:
        await run(await reach(mock.url), "hi")
    assert (raised.value.code, raised.value.maybe_delivered) == ("skill_required", False)


async def test_a_rejection_that_only_a_poll_shows_is_explained_too(reach, mock):
    mock.pages[CARD_PATH] = card(skills=[{"id": "read"}, {"id": "write"}], capabilities={})
    mock.methods = {"SendMessage": result({"task": task("", "SUBMITTED")}), "GetTask": result(task("", "REJECTED"))}
    assert (await run(await reach(mock.url), "hi")).error.code == "skill_required"


@pytest.mark.parametrize(
    ("subscription", "text"),
    [
        pytest.param([{"task": task("1", "WORKING")}, chunk("2"), chunk("2")], "122", id="new chunks"),
        pytest.param([{"task": task("1", "WORKING")}, chunk("1"), chunk("2")], "1", id="a possible repeat"),
        pytest.param([chunk("3")], "polled", id="no snapshot"),
        pytest.param([], "polled", id="nothing"),
    ],
)
async def test_following_has_no_gap_and_no_repeat(reach, mock, subscription, text):
    mock.methods["SubscribeToTask"] = streamed(*(frames(result(each)) for each in subscription))
    mock.methods["GetTask"] = result(task("polled"))
    assert (await Heard().listen((await reach(mock.url)).follow(REMOTE))).text == text
