"""The official SDK calls an A2A agent: through one gateway, and through two joined by MCP."""

import asyncio
import base64
import json

import httpx
import pytest
from mcp import MCPError, types

from dragoman.hashing import semantic_hash
from tests.harness import eventually
from tests.mcp_protocol.callers import STATELESS, both_versions, call, connect, post, stateless, task_of, texts
from tests.mcp_protocol.conftest import ORDER


@pytest.fixture(params=["gateway", "outer"])
def way_in(request, gateway, outer):
    return {"gateway": gateway, "outer": outer}[request.param]


@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", STATELESS)])
async def test_each_agent_is_a_tool(way_in, mode, version):
    async with connect(way_in, mode) as client:
        listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert client.protocol_version == version
    assert "message" in listed["lab"].input_schema["properties"]
    assert listed["skilled"].input_schema["properties"]["skill"]["enum"] == ["lab", "shout"]
    assert listed["orders"].input_schema == listed["orders"].output_schema == ORDER
    assert listed["lines"].input_schema["properties"]["value"]["type"] == "string"


@both_versions
async def test_every_kind_of_part_goes_there_and_back(way_in, mode):
    data = {"n": 1.5, "list": ["ü", None]}
    files = [
        {"name": "dot.png", "mime_type": "image/png", "base64": "AP8"},
        {"name": "a b.bin", "base64": "AAEC"},
        {"url": "https://example.org/a.pdf", "mime_type": "application/pdf"},
    ]
    result = await call(way_in, "lab", {"message": "echo", "data": data, "files": files}, mode)
    text, value, image, blob, link = result.content
    assert (text.text, json.loads(value.text), result.structured_content) == ("echo", data, data)
    assert (base64.b64decode(image.data), image.meta["dragoman"]["filename"]) == (b"\0\xff", "dot.png")
    assert (blob.resource.uri, blob.resource.blob) == ("file:///a%20b.bin", "AAEC")
    assert (link.uri, link.mime_type) == ("https://example.org/a.pdf", "application/pdf")


@both_versions
async def test_chunks_arrive_as_progress_before_the_end(way_in, mode, a2a10_peer, marker):
    heard = []

    async def on_progress(progress, total, message):
        heard.append((progress, message))
        a2a10_peer.release(marker)

    result = await call(way_in, "lab", {"message": f"hold {marker}"}, mode, progress_callback=on_progress)
    assert heard == [(1, "before "), (2, "after")]
    assert texts(result) == ["before after"]
    assert task_of(result)["output_hash"] == semantic_hash("before after")


@both_versions
async def test_a_model_answers_a_question_with_arguments(way_in, mode):
    async with connect(way_in, mode) as client:
        paused = await client.call_tool("lab", {"message": "ask"})
        task_id = task_of(paused)["task_id"]
        assert texts(paused)[0] == "what is your answer?"
        assert task_id in texts(paused)[1]
        done = await client.call_tool("lab", {"message": "blue", "task_id": task_id})
        again = await client.call_tool("lab", {"message": "red", "task_id": task_id})
    assert (texts(done), task_of(done)["task_id"], task_of(done)["state"]) == (["blue"], task_id, "completed")
    assert again.is_error


async def test_a_question_under_a_contract_is_answered_beside_the_payload(way_in):
    async with connect(way_in) as client:
        paused = await client.call_tool("broken", {"message": "ask"})
        assert paused.is_error  # the SDK would reject a success without structured content
        assert task_of(paused)["state"] == "input-required"
        answer = {"task_id": task_of(paused)["task_id"], "data": {"item": "tea", "count": 2}}
        assert (await client.call_tool("broken", answer)).structured_content == answer["data"]

        opening = {"dragoman": {"messages": [{"content": [{"type": "text", "text": "ask"}]}]}}
        paused = await client.call_tool("lines", meta=opening)
        assert '"_dragoman"' in texts(paused)[-1]
        control = {"task_id": task_of(paused)["task_id"], "answer": "blue"}
        done = await client.call_tool("lines", {"value": "ask", "_dragoman": control})
    assert done.structured_content == {"result": "blue"}


@pytest.mark.parametrize(("action", "state"), [("accept", "completed"), ("decline", "canceled")])
async def test_a_client_that_shows_forms_is_asked_directly(way_in, action, state):
    async def fill(context, params):
        assert params.message == "what is your answer?"
        return types.ElicitResult(action=action, content={"answer": "blue"} if action == "accept" else None)

    async with connect(way_in, elicitation_callback=fill) as client:
        result = await client.call_tool("lab", {"message": "ask"})
    assert task_of(result)["state"] == state
    assert (texts(result) == ["blue"]) == (action == "accept")


async def test_a_context_id_continues_a_thread(way_in, marker):
    async with connect(way_in) as client:
        turns = [await client.call_tool("lab", {"message": "turns", "context_id": c}) for c in (marker, marker, "")]
    assert [texts(turn) for turn in turns] == [["1"], ["2"], ["1"]]
    assert task_of(turns[1])["context_id"] == marker


async def test_a_skill_is_chosen_by_argument(way_in):
    assert texts(await call(way_in, "skilled", {"message": "hi", "skill": "shout"})) == ["HI"]


@both_versions
@pytest.mark.parametrize("with_progress", [False, True])
async def test_cancelling_a_call_cancels_its_task(way_in, mode, with_progress, a2a10_peer, marker):
    async def ignore(*report):
        pass

    async with connect(way_in, mode) as client:
        options = {"progress_callback": ignore} if with_progress else {}
        calling = asyncio.create_task(client.call_tool("lab", {"message": f"sleep 60 {marker}"}, **options))
        await eventually(lambda: a2a10_peer.deliveries(marker))
        calling.cancel()
        await eventually(lambda: a2a10_peer.cancels(marker))
        # This also outlasts the cancelled call's response, on which the SDK would trip as it closes.
        assert not (await client.call_tool("lab", {"message": "sleep 0.3"})).is_error
    assert a2a10_peer.deliveries(marker) == 1


async def test_only_the_same_caller_and_session_can_cancel(gateway, a2a10_peer, marker):
    mine = {"Mcp-Session-Id": "one", "Authorization": "Bearer mine"}
    params = {"name": "lab", "arguments": {"message": f"hold {marker}"}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    calling = asyncio.create_task(post(gateway, request, {**mine, "Accept": "application/json"}))
    await eventually(lambda: a2a10_peer.deliveries(marker))
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    for other in ({"Mcp-Session-Id": "two"}, {"Authorization": "Bearer theirs"}):
        assert (await post(gateway, cancel, mine | other)).status_code == 202
    a2a10_peer.release(marker)
    assert (await calling).json()["result"]["content"][0]["text"] == "before after"
    assert a2a10_peer.cancels(marker) == 0


async def test_a_task_belongs_to_its_caller(gateway):
    paused = await call(gateway, "lab", {"message": "ask"}, headers={"Authorization": "Bearer mine"})
    meta = {"dragoman": {"action": "get", "task_id": task_of(paused)["task_id"]}}
    assert texts(await call(gateway, "lab", {}, headers={"Authorization": "Bearer mine"}, meta=meta)) == texts(paused)
    async with connect(gateway, headers={"Authorization": "Bearer theirs"}) as client:
        with pytest.raises(MCPError) as refused:
            await client.call_tool("lab", {}, meta=meta)
    assert refused.value.error.data["code"] == "permission_denied"


async def test_a_cancel_finds_its_call_on_another_replica(serve, postgres, a2a10_peer, marker):
    options = {"store": postgres, "env": {"DRAGOMAN_SECRET": "0123456789abcdef" * 4}}
    one, other = (serve(f"lab=a2a+{a2a10_peer.url}/jsonrpc", **options) for _ in range(2))
    headers = {"Mcp-Session-Id": "one", "Accept": "application/json"}
    params = {"name": "lab", "arguments": {"message": f"sleep 60 {marker}"}}
    calling = asyncio.create_task(
        post(one, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, headers)
    )
    await eventually(lambda: a2a10_peer.deliveries(marker))
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    while not calling.done():  # on a busy machine the first can come before the call is stored
        await post(other, cancel, headers)
        await asyncio.wait([calling], timeout=3)
    assert calling.result().json()["result"]["_meta"]["dragoman"]["state"] == "canceled"
    assert a2a10_peer.cancels(marker) == 1


async def test_a_task_at_another_gateway_outlives_a_crash(serve, gateway, a2a10_peer, marker):
    outer = serve(f"lab=mcp+{gateway.url}/mcp")
    body, headers = stateless("tools/call", name="lab", arguments={"message": f"hold {marker}"})
    body["params"]["_meta"] |= {"progressToken": 0, "dragoman": {"detached": True}}
    async with (
        httpx.AsyncClient(trust_env=False, timeout=60, headers={"Accept": "text/event-stream"}) as http,
        http.stream("POST", f"{outer.url}/mcp", json=body, headers=headers) as response,
    ):
        chunk = await anext(line async for line in response.aiter_lines() if "before" in line)
    look = {"dragoman": {"action": "get", "task_id": json.loads(chunk[5:])["params"]["_meta"]["dragoman"]["task_id"]}}
    await call(outer, "lab", {"message": "say this commit comes after the other task's"})
    outer.kill()
    outer.start()
    a2a10_peer.release(marker)

    async def completed():
        result = await call(outer, "lab", {}, meta=look)
        return task_of(result)["state"] != "working" and result

    assert texts(await eventually(completed)) == ["before after"]
    assert (a2a10_peer.deliveries(marker), a2a10_peer.cancels(marker)) == (1, 0)


@pytest.mark.parametrize("value", [None, 5, "x", [], [5], {}, {"x": None}, True, 10**30])
async def test_no_value_in_any_place_breaks_the_front(gateway, value):
    places = [
        *({key: value} for key in ("name", "arguments", "requestState", "inputResponses")),
        *({"arguments": {key: value}} for key in ("message", "data", "files", "skill", "task_id", "context_id")),
        *({"name": "orders", "arguments": {"_dragoman": control}} for control in (value, {"answer": value})),
        *({"_meta": {key: value}} for key in ("progressToken", "dragoman", "other")),
        *({"_meta": {"dragoman": {key: value}}} for key in ("messages", "metadata", "prelude", "action")),
        {"arguments": {}, "_meta": {"dragoman": {"messages": [{"content": [value]}]}}},
    ]
    async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
        for place in places:
            params = {"name": "lab", "arguments": {"message": "hi"}, **place}
            request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            answer = (await http.post(f"{gateway.url}/mcp", json=request)).json()
            assert "result" in answer or answer["error"]["code"] == -32602, (place, answer)


async def test_a_quick_call_is_plain_json_and_a_slow_one_is_kept_alive(gateway, a2a10_peer, marker):
    quick = await post(gateway, *stateless("tools/call", name="lab", arguments={"message": "say hi"}))
    assert quick.headers["X-MPL-Sem-Hash"] == quick.json()["result"]["_meta"]["dragoman"]["output_hash"]

    body, headers = stateless("tools/call", name="lab", arguments={"message": f"hold {marker}"})
    headers["Accept"] = "application/json, text/event-stream"
    async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
        request = http.stream("POST", f"{gateway.url}/mcp", json=body, headers=headers)
        async with request as response:
            lines = response.aiter_lines()
            assert (await anext(lines)).startswith(":")
            a2a10_peer.release(marker)
            (data,) = [line async for line in lines if line.startswith("data:")]
    assert json.loads(data[5:])["result"]["content"][0]["text"] == "before after"


@both_versions
async def test_a_contract_is_enforced_in_words_that_a_model_can_act_on(way_in, mode, a2a10_peer):
    async with connect(way_in, mode) as client:
        good = await client.call_tool("orders", {"item": "tea", "count": 2})
        bad = await client.call_tool("orders", {"item": "tea", "count": 0})
        bad_output = await client.call_tool("broken", {"message": "say secret"})
    assert good.structured_content == {"item": "tea", "count": 2}
    assert bad.is_error and "/count" in texts(bad)[0]
    assert task_of(bad)["error"]["code"] == task_of(bad_output)["error"]["code"] == "E-SCHEMA-FIDELITY"
    assert bad_output.is_error and "artifacts" not in task_of(bad_output)


async def test_the_quality_report_comes_with_the_result(gateway):
    report = task_of(await call(gateway, "orders", {"item": "tea", "count": 2}))["qom_report"]
    assert report["meets_profile"]
    assert [check["subject"] for check in report["checks"]] == ["input", "output"]


@pytest.mark.parametrize(("command", "state"), [("fail", "failed"), ("reject", "rejected")])
async def test_an_agents_failure_is_an_error_result(way_in, command, state):
    result = await call(way_in, "lab", {"message": command})
    assert (result.is_error, texts(result), task_of(result)["state"]) == (True, [f"{state} on request"], state)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "`message`"),
        ({"message": 5}, "$.message"),
        ({"text": "hi"}, "The arguments are"),
        ({"files": [{"base64": "!"}]}, "base64"),
        ({"files": [{"name": "x"}]}, "either `url` or `base64`"),
        ({"message": "hi", "task_id": "none"}, "run_not_found"),
    ],
)
async def test_bad_arguments_are_explained(gateway, arguments, cause):
    result = (await post(gateway, *stateless("tools/call", name="lab", arguments=arguments))).json()["result"]
    assert result["isError"]
    assert cause in result["content"][0]["text"]


@both_versions
async def test_an_unknown_tool_is_a_protocol_error(gateway, mode):
    async with connect(gateway, mode) as client:
        with pytest.raises(MCPError) as refused:
            await client.call_tool("nobody", {})
    assert (refused.value.code, refused.value.error.data["code"]) == (-32602, "agent_not_found")


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"MCP-Protocol-Version": None}, -32020),
        ({"MCP-Protocol-Version": "2025-11-25"}, -32020),
        ({"Mcp-Method": None}, -32020),
        ({"Mcp-Method": "tools/list"}, -32020),
        ({"Mcp-Name": "lab"}, -32020),
        ({"Mcp-Param-Region": None}, -32020),
        ({"Mcp-Param-Region": "west"}, -32020),
    ],
)
async def test_headers_must_match_the_body(gateway, changes, code):
    body, headers = stateless("tools/call", name="region", arguments={"region": "east"})
    headers = {name: value for name, value in {**headers, "Mcp-Param-Region": "east", **changes}.items() if value}
    response = await post(gateway, body, headers)
    assert (response.status_code, response.json()["error"]["code"], response.json()["id"]) == (400, code, 7)


async def test_an_unknown_version_is_told_the_known_ones(gateway):
    response = await post(
        gateway, {"jsonrpc": "2.0", "id": 1, "method": "ping"}, {"MCP-Protocol-Version": "2030-01-01"}
    )
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["data"]["requested"]) == (400, -32022, "2030-01-01")
    assert {STATELESS, "2025-11-25"} <= set(error["data"]["supported"])


@pytest.mark.parametrize(("asked", "given"), [("2025-06-18", "2025-06-18"), ("1999-01-01", "2025-11-25")])
async def test_the_handshake_agrees_on_a_version(gateway, asked, given):
    request = {"jsonrpc": "2.0", "id": "a", "method": "initialize", "params": {"protocolVersion": asked}}
    assert (await post(gateway, request)).json()["result"]["protocolVersion"] == given
    ping = await post(gateway, {"jsonrpc": "2.0", "id": "b", "method": "ping"}, {"MCP-Protocol-Version": given})
    assert ping.json() == {"jsonrpc": "2.0", "id": "b", "result": {}}


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        (b"{", 400, -32700),
        (b"[]", 400, -32600),
        (b'{"id":1,"method":"ping"}', 400, -32600),
        (b'{"jsonrpc":"2.0","method":"tools/call"}', 400, -32600),
        (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":[]}', 400, -32602),
        (b'{"jsonrpc":"2.0","id":1,"method":"tools/call"}', 400, -32602),
        (b'{"jsonrpc":"2.0","id":1,"method":"prompts/list"}', 200, -32601),
    ],
)
async def test_a_bad_envelope_gets_its_code(gateway, body, status, code):
    response = await post(gateway, body)
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (status, code)
    assert error["data"]["request_id"] == response.headers["X-Request-Id"]


async def test_other_methods_get_the_statuses_that_clients_look_for(gateway):
    assert (await post(gateway, *stateless("prompts/list"))).status_code == 404
    for method in ("GET", "DELETE"):
        assert httpx.request(method, f"{gateway.url}/mcp", trust_env=False).status_code == 405
