"""Servers on the official SDK as agents."""

import asyncio
import base64
import json

import httpx
import pytest
from acp_sdk.client import Client as AcpClient
from mcp import MCPError, types

from dragoman.adapter import Endpoint
from dragoman.config.settings import AgentSettings, Limits
from dragoman.errors import GatewayError
from dragoman_adapters.mcp.back import McpBack
from tests.harness import eventually
from tests.mcp_protocol.callers import call, connect, post, stateless, task_of, texts
from tests.peers.mcp_tools import PIXEL

each_server = pytest.mark.parametrize("agent", ["tool", "old-tool", "json-tool"])
each_streaming_server = pytest.mark.parametrize("agent", ["tool", "old-tool"])


def as_text(text, **control):
    """Options that send plain text, as a caller in another protocol does."""
    return {"meta": {"dragoman": {"messages": [{"content": [{"type": "text", "text": text}]}], **control}}}


def said(result):
    return json.loads(texts(result)[0])


@pytest.fixture
async def back_for():
    backs = []

    def connect_to(url):
        backs.append(McpBack(Endpoint(url, "mcp", None, AgentSettings(url=url), Limits())))
        return backs[-1]

    yield connect_to
    for back in backs:
        await back.close()


@pytest.mark.parametrize(("path", "versions"), [("/mcp", ["2026-07-28", "2025-11-25"]), ("/old/mcp", ["2025-11-25"])])
async def test_discovery_reads_every_page_in_the_newest_version(tools, back_for, path, versions):
    back = back_for(tools.url + path)
    agents = await back.discover({})
    assert [agent.name for agent in agents] == ["count", "form", "rounds", "sample", "boom", "region"]
    assert (agents[0].protocol, agents[0].version) == (f"MCP {versions[0]} over Streamable HTTP", "3.1")
    assert json.loads(agents[0].contract.input_schema)["required"] == ["text"]
    assert [(found.version, found.problem) for found in await back.survey({})] == [(v, "") for v in versions]


@pytest.mark.parametrize("path", ["/jsonrpc", "/jsonrpc/", "/nothing", ""])
async def test_another_protocol_is_not_taken_for_mcp(a2a10_peer, back_for, path):
    with pytest.raises(GatewayError) as refused:
        await back_for(a2a10_peer.url + path).discover({})
    assert refused.value.code == "invalid_agent_response"


@each_server
async def test_arguments_and_plain_text_both_reach_a_tool(gateway, agent):
    async with connect(gateway) as client:
        assert texts(await client.call_tool(agent, {"text": "say ü"})) == ["ü"]
        assert texts(await client.call_tool(agent, **as_text("say 42"))) == ["42"]


async def test_text_for_a_tool_that_needs_more_is_refused_with_its_schema(gateway):
    result = await call(gateway, "add", {}, **as_text("two and two"))
    assert result.is_error
    assert task_of(result)["error"]["details"]["input_schema"]["required"] == ["a", "b"]


async def test_results_keep_their_shape(gateway):
    async with connect(gateway) as client:
        total = await client.call_tool("add", {"a": 2**53, "b": 1})
        shout = await client.call_tool("shout", {"text": "42"})
        (image,) = (await client.call_tool("image", {})).content
    assert (total.structured_content, len(total.content)) == ({"total": 2**53 + 1}, 1)
    assert (shout.structured_content, texts(shout)) == ({"result": "42"}, ["42"])
    assert (base64.b64decode(image.data), image.mime_type) == (PIXEL, "image/png")


@each_server
async def test_an_error_result_is_a_failed_task(gateway, agent):
    result = await call(gateway, agent, {"text": "fail"})
    assert (texts(result), task_of(result)["state"]) == (["failed on request"], "failed")


async def test_a_protocol_error_keeps_its_words(gateway):
    async with connect(gateway) as client:
        with pytest.raises(MCPError, match="the tool broke") as failed:
            await client.call_tool("boom", {"text": ""})
        result = await client.call_tool("sample", {"text": ""})
    assert failed.value.error.data["maybe_delivered"]
    assert result.is_error and "roots/list" in texts(result)[0]


@each_streaming_server
async def test_progress_passes_through(gateway, agent):
    heard = []

    async def on_progress(progress, total, message):
        heard.append((progress, message))

    assert texts(await call(gateway, agent, {"text": "progress"}, progress_callback=on_progress)) == ["done"]
    assert heard == [(1, "step 1"), (2, "step 2"), (3, "step 3"), (4, "done")]


@each_streaming_server
async def test_a_cancel_reaches_a_silent_tool(gateway, agent, tools, marker):
    async with connect(gateway) as client:
        calling = asyncio.create_task(client.call_tool(agent, {"text": f"silent 60 {marker}"}))
        await eventually(lambda: tools.deliveries(marker))
        calling.cancel()
        await eventually(lambda: tools.cancels(marker))
    assert tools.deliveries(marker) == 1


async def test_a_callers_meta_reaches_the_tool(gateway):
    result = await call(gateway, "tool", {"text": "whoami"}, meta={"org.example/tenant": {"id": 7}})
    assert said(result)["metadata"]["org.example/tenant"] == {"id": 7}


async def test_arguments_are_mirrored_in_headers(gateway):
    async with connect(gateway) as client:
        listed = next(tool for tool in (await client.list_tools()).tools if tool.name == "region")
        assert said(await client.call_tool("region", {"region": "Zürich"})) == "=?base64?WsO8cmljaA==?="
    assert (listed.title, listed.annotations.read_only_hint) == ("Region", True)


async def test_a_form_pauses_the_task_until_a_fitting_answer(gateway):
    async with connect(gateway) as client:
        paused = await client.call_tool("form", {"text": "Ada"})
        task_id = task_of(paused)["task_id"]
        misfit = await client.call_tool("form", **as_text("quite old", task_id=task_id))
        done = await client.call_tool("form", **as_text("36", task_id=task_id))
    assert (texts(paused)[0], task_of(paused)["state"]) == ("How old?", "input-required")
    assert misfit.is_error and '"age"' in texts(misfit)[0]
    assert said(done) == ["Ada", "asked", "accept", {"age": 36}]


@pytest.mark.parametrize(("action", "content"), [("accept", {"age": 36}), ("decline", None)])
async def test_a_form_reaches_an_mcp_caller_as_it_is(outer, action, content):
    async def fill(context, params):
        assert list(params.requested_schema["properties"]) == ["age"]
        return types.ElicitResult(action=action, content=content)

    async with connect(outer, elicitation_callback=fill) as client:
        assert said(await client.call_tool("form", {"text": "Ada"})) == ["Ada", "asked", action, content]


async def test_a_tool_may_ask_for_another_round(gateway):
    assert said(await call(gateway, "rounds", {"text": ""})) == "warm"


async def test_a_request_from_the_server_is_answered_with_an_error(gateway):
    assert said(await call(gateway, "old-form", {"text": ""})) == {"refused": -32601}


async def test_each_caller_has_a_session_and_an_expired_one_is_replaced(gateway, tools, marker):
    async def count(token):
        return said(await call(gateway, "old-count", {"text": marker}, headers={"Authorization": f"Bearer {token}"}))

    first, second, other = await count("a"), await count("a"), await count("b")
    assert first["session"] == second["session"] != other["session"]

    ended = httpx.delete(f"{tools.url}/old/mcp", headers={"Mcp-Session-Id": first["session"]}, trust_env=False)
    assert ended.is_success
    renewed = await count("a")
    assert renewed["calls"] == 4
    assert renewed["session"] not in (first["session"], other["session"])


async def test_a_form_can_be_answered_after_a_crash(serve, tools):
    gateway = serve(f"form=mcp+{tools.url}/mcp")
    task_id = task_of(await call(gateway, "form", {"text": "Ada"}))["task_id"]
    gateway.kill()
    gateway.start()
    done = await call(gateway, "form", {"text": "Ada", "_dragoman": {"task_id": task_id, "answer": {"age": 36}}})
    assert said(done) == ["Ada", "asked", "accept", {"age": 36}]


async def test_acp_and_a2a_callers_use_a_tool(gateway):
    async with AcpClient(base_url=gateway.url) as client:
        run = await client.run_sync("quiet", agent="shout")
    assert [part.content for message in run.output for part in message.parts] == ["QUIET"]

    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"data": {"a": 1, "b": 2}}]}
    request = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    answer = httpx.post(f"{gateway.url}/a2a/add", json=request, headers={"A2A-Version": "1.0"}, trust_env=False)
    assert [part["data"] for part in answer.json()["result"]["task"]["artifacts"][0]["parts"]] == [{"total": 3}]


async def test_a_servers_refusal_of_credentials_reaches_the_caller(serve, mcp_peer):
    gateway = serve(f"lab=mcp+{mcp_peer.url}/bearer/mcp")
    body, headers = stateless("tools/call", name="lab", arguments={"text": "say hi"})
    served = await post(gateway, body, {**headers, "Authorization": f"Bearer {mcp_peer.grant()}"})
    refused = await post(gateway, body, headers)
    assert served.json()["result"]["content"] == [{"type": "text", "text": "hi"}]
    assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, 'Bearer realm="lab"')
