"""The NovaOS profile without a gateway: recognition, and what is sent."""

import asyncio
import json

import pytest

from dragoman.errors import GatewayError
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.back.novaos_input import CONTEXT_KEY
from tests.a2a_back.support import Heard, delivery, fault, frames, message, result, run, status, streamed

TYPE_KEY = "novaos.platform/content-type"


@pytest.fixture
async def back(reach, novaos_peer):
    return await reach(novaos_peer.url, scheme="novaos")


def transcript(words):
    """Upper-case words are the agent's."""
    return [message(word, role=ir.ROLE_AGENT if word.isupper() else ir.ROLE_USER) for word in words.split()]


def context(**keys):
    return json.dumps({CONTEXT_KEY: keys}).encode()


@pytest.mark.parametrize("scheme", ["", "novaos"])
async def test_it_is_recognised_with_or_without_the_prefix(reach, novaos_peer, scheme):
    before = novaos_peer.deliveries("")
    info = (await reach(novaos_peer.url, scheme=scheme)).info
    assert (info.protocol, info.takes_history) == ("NovaOS (A2A 1.0 over JSONRPC)", True)
    assert novaos_peer.deliveries("") == before


async def test_behind_authentication_it_is_recognised_at_the_first_call(reach, novaos_peer):
    back = await reach(f"{novaos_peer.url}/bearer", scheme="")
    with pytest.raises(GatewayError, match="401"):
        await run(back, "a stranger")
    heard = await run(back, *transcript("a B whoami"), headers={"Authorization": f"Bearer {novaos_peer.grant()}"})
    assert [turn["content"] for turn in json.loads(heard.text)["history"]] == ["a", "B"]
    assert (await back.discover({}))[0].takes_history


@pytest.mark.parametrize("answer", [fault(-32601, "Unknown method 'DragomanProbe'."), result({}), status(500)])
async def test_other_agents_are_probed_once_and_get_their_metadata_untouched(reach, mock, answer):
    mock.methods["DragomanProbe"] = answer
    back = await reach(mock.url, scheme="")
    await run(back, "hi", metadata=context(user_id="ada"))
    assert not (await back.discover({}))[0].takes_history
    assert [call["method"] for call in mock.calls] == ["DragomanProbe", "SendStreamingMessage"]
    assert mock.sends[0]["params"]["metadata"] == {CONTEXT_KEY: {"user_id": "ada"}}


async def test_identity_keys_are_refused_while_the_probe_cannot_tell(reach, mock):
    mock.methods["DragomanProbe"] = status(503)
    with pytest.raises(GatewayError, match="user_id"):
        await run(await reach(mock.url, scheme=""), "hi", metadata=context(user_id="ada"))
    assert mock.sends == []


@pytest.mark.parametrize(
    ("thread", "sent", "history"),
    [
        ("a A", "", "a A"),
        ("", "a A", "a A"),
        ("a A", "a A", "a A"),
        ("a A", "a A b B", "a A b B"),
        ("a A b B", "b B", "a A b B"),
        ("a A b B", "a b", "a A b B"),
        ("rules a A", "rules", "rules a A"),
        ("a A", "b", "a A b"),
        ("a A a A", "", "a A a A"),
        ("a A b B", "b", "a A b B b"),
    ],
)
async def test_turns_that_the_caller_sends_again_are_not_doubled(back, thread, sent, history):
    heard = await run(back, *transcript(f"{sent} whoami"), thread=transcript(thread))
    roles = {False: "user", True: "assistant"}
    assert json.loads(heard.text)["history"] == [
        {"role": roles[word.isupper()], "content": word} for word in history.split()
    ]


async def test_a_callers_own_history_and_config_pass(back):
    history = [{"role": "system", "content": "be brief"}]
    heard = await run(back, message("whoami", metadata=context(history=history, config={"n": 2**63 + 1})))
    seen = json.loads(heard.text)
    assert (seen["history"], seen["context"]["config"]) == (history, {"n": 2**63 + 1})


@pytest.mark.parametrize("key", ["user_id", "tenant_id", "run_id", "session_id", "mcp_gateway_url", "execution_hints"])
@pytest.mark.parametrize("on_message", [False, True])
async def test_identity_and_routing_keys_are_refused_by_name(back, novaos_peer, marker, key, on_message):
    forged = context(**{key: "x"})
    with pytest.raises(GatewayError, match=key) as raised:
        await run(back, message(marker, metadata=forged * on_message), metadata=forged * (not on_message))
    assert (raised.value.code, raised.value.maybe_delivered) == ("invalid_request", False)
    assert novaos_peer.deliveries(marker) == 0


@pytest.mark.parametrize("media_type", ["text/plain", "application/json"])
async def test_text_that_came_as_bytes_is_no_file(back, media_type):
    assert (await run(back, message(ir.Part(raw='"ü"'.encode(), media_type=media_type)))).text == '"ü"'


@pytest.mark.parametrize("modes", [["*/*"], ["text/*"], ["image/png", "Text/Plain; charset=utf-8"]])
async def test_output_modes_are_matched_as_media_types(back, modes):
    assert (await run(back, "say hi", accepted_output_modes=modes)).text == "hi"


async def test_an_output_mode_that_the_skill_lacks_is_refused(back):
    with pytest.raises(GatewayError) as raised:
        await run(back, "say hi", accepted_output_modes=["image/png"])
    assert raised.value.code == "content_type_not_supported"


async def test_a_cancel_does_not_overtake_an_answer(back):
    paused = await run(back, "ask")
    answer = back.send(delivery("sleep 60", task_id=paused.task_id))
    heard, task = await asyncio.gather(Heard().listen(answer), back.cancel(paused.remote()))
    assert (heard.status.state, task.status.state) == (ir.STATE_CANCELED, ir.STATE_CANCELED)
    assert (await back.get(paused.remote())).status.state == ir.STATE_CANCELED


async def test_a_task_read_later_has_its_output_once(back):
    done, paused = await run(back, "say hi"), await run(back, "ask")
    task = await back.get(done.remote())
    assert (task.artifacts[0].parts[0].text, task.status.HasField("message")) == ("hi", False)
    followed = await Heard().listen(back.follow(paused.remote()))
    assert (followed.artifacts, followed.status.message.parts[0].text) == ({}, "what is your answer?")
    assert not (await back.cancel(paused.remote())).artifacts


async def test_an_answer_to_a_finished_task_is_not_sent(back, novaos_peer, marker):
    done = await run(back, "say hi")
    with pytest.raises(GatewayError, match="completed") as raised:
        await run(back, marker, task_id=done.task_id)
    assert (raised.value.maybe_delivered, novaos_peer.deliveries(marker)) == (False, 0)


async def ending(reach, mock, state, parts, before=(), with_artifact=True):
    artifact = {"artifactId": "output", "name": "skill", "parts": parts}
    updates = [*before, *[{"artifactUpdate": {"artifact": artifact, "lastChunk": True}}] * with_artifact]
    final = {"state": f"TASK_STATE_{state}", "message": {"role": "ROLE_AGENT", "parts": parts}}
    documents = map(result, [*updates, {"statusUpdate": {"status": final}}])
    mock.methods["SendStreamingMessage"] = streamed(*map(frames, documents))
    return await run(await reach(mock.url, scheme="novaos"), "hi")


async def test_a_streamed_question_is_withdrawn(reach, mock):
    draft = {"artifactUpdate": {"artifact": {"artifactId": "output", "parts": [{"text": "wh"}]}}}
    heard = await ending(reach, mock, "INPUT_REQUIRED", [{"text": "why?"}], before=[draft])
    assert [event.artifact.withdrawn for event in heard.events if event.HasField("artifact")] == [False, True]


async def test_a_failure_with_some_output_keeps_both_the_output_and_the_cause(reach, mock):
    cause = {"data": {"skill_error": "out of ink"}, "metadata": {TYPE_KEY: "application/vnd.novaos.metadata+json"}}
    heard = await ending(reach, mock, "FAILED", [{"text": "page 1"}, cause])
    assert (heard.text, heard.status.message.parts[0].text) == ("page 1", "out of ink")


async def test_skill_metadata_survives_an_empty_result(reach, mock):
    metadata = {"data": {"n": 1}, "metadata": {TYPE_KEY: "application/vnd.novaos.skill-metadata+json"}}
    heard = await ending(reach, mock, "COMPLETED", [{"text": ""}, metadata], with_artifact=False)
    assert json.loads(heard.parts[-1].data) == {"n": 1}
