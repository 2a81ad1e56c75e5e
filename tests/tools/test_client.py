import asyncio
import json
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import dragoman
import dragoman.client
from dragoman import Chunk, Client, Data, File, Link, Progress, Task
from tests.contracts.registries import GOOD_ORDER, ORDER, write_registry
from tests.harness import eventually, free_port
from tests.tools.scripted import completed, refused, scripted_agent

PATHS = {"a2a10": "/jsonrpc", "acp": "/solo", "novaos": ""}


@pytest.fixture(params=PATHS)
def lab(request):
    """A peer, and the plain URL of its agent."""
    peer = request.getfixturevalue(f"{request.param}_peer")
    return peer, peer.url + PATHS[request.param]


def test_the_exports_are_those_of_the_api():
    classes_and_functions = {name for name, value in vars(dragoman.client).items() if callable(value)}
    assert set(dragoman.__all__) == classes_and_functions
    assert all(getattr(dragoman, name) is getattr(dragoman.client, name) for name in dragoman.__all__)
    assert not hasattr(dragoman, "Gateway")


def test_importing_it_and_asking_for_help_load_nothing_heavy():
    code = (
        "import sys, dragoman.cli; dragoman.cli.main(['--help'], standalone_mode=False);"
        "sys.exit(' '.join({'aiohttp', 'asyncio', 'google', 'msgspec'} & set(sys.modules)) or 0)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


async def test_a_conversation_reads_the_same_in_every_protocol(lab):
    async with Client(lab[1]) as agent:
        assert (await agent.describe()).name == "lab"
        first = await agent.send("turns")
        assert (first.state, first.text, first.ended) == ("completed", "1", True)
        assert (await agent.send("turns", thread=first.thread)).text == "2"
        assert (await agent.send('data {"a": "b"}')).data == {"a": "b"}

        paused = await agent.send("ask")
        assert (paused.paused, paused.message, paused.output) == (True, "what is your answer?", ())
        assert (await agent.answer(paused, "blue")).text == "blue"
        assert (await agent.get(paused.id)).text == "blue"
        with pytest.raises(dragoman.ConflictError):
            await agent.answer(paused, "again")

        with pytest.raises(dragoman.TaskFailedError, match="failed on request") as raised:
            await agent.send("fail")
        assert raised.value.task.state == "failed"
        assert (await agent.get(raised.value.task)).error.maybe_delivered


async def test_chunks_come_as_they_are_made_and_only_once(lab, marker):
    peer, url = lab
    updates = []
    async with Client(url) as agent:
        async for update in agent.stream(f"hold {marker}"):
            updates.append(update)
            if isinstance(update, Chunk) and update.text == "before ":
                peer.release(marker)
    opened, *chunks, ended = [update for update in updates if not isinstance(update, Progress)]
    assert isinstance(opened, Task) and not opened.ended
    assert [(chunk.text, chunk.replaces) for chunk in chunks] == [("before ", False), ("after", False)]
    assert ended.output == ("before after",)


async def test_another_client_answers_and_cancels_by_the_agents_own_ids(lab, marker):
    peer, url = lab
    async with Client(url) as agent:
        paused = await agent.send("ask")
        running = await agent.start(f"sleep {marker}")
        while (running := await agent.get(running)).state != "working":
            await asyncio.sleep(0.01)
    async with Client(url) as agent:
        assert (await agent.answer(paused.id, "later")).text == "later"
        assert (await agent.cancel(running.id)).state == "canceled"
        with pytest.raises(dragoman.NotFoundError):
            await agent.get("0b0e8f0c-0000-4000-8000-000000000000")
    assert peer.deliveries(marker) == 1


async def test_progress_replacements_and_bare_replies(a2a10_peer):
    async def updates(text):
        return [update async for update in agent.stream(text) if not isinstance(update, Task)]

    async with Client(a2a10_peer.url) as agent:
        assert [(type(each), each.text) for each in await updates("progress")] == [
            *((Progress, f"step {number}") for number in (1, 2, 3)),
            (Chunk, "done"),
        ]
        assert [(each.text, each.replaces) for each in await updates("replace")] == [("draft", False), ("final", True)]
        assert [each.text for each in await updates("bare")] == ["bare reply"]
        with pytest.raises(dragoman.TaskFailedError):
            await updates("reject")


async def test_an_agent_that_cannot_stream_is_polled(a2a10_peer):
    async with Client(f"{a2a10_peer.url}/nostream") as agent:
        task = await agent.start("stream 3 0.05")
        assert (await agent.wait(task)).text == "chunk-0 chunk-1 chunk-2 "


async def test_every_kind_of_part_comes_back(acp_peer, tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG\0")
    exact, link = Data('{"n":12345678901234567890.10}'), Link("https://example.com/a", "a", "text/html")
    async with Client(acp_peer.url, "lab") as agent:
        task = await agent.send("echo", exact, tmp_path / "a.png", link)
    assert task.output == ("echo", exact, File(b"\x89PNG\0", "a.png", "image/png"), link)


async def test_an_agent_is_never_guessed(acp_peer):
    for url, name in ((acp_peer.url, None), (acp_peer.url, "lap"), (f"{acp_peer.url}/solo", "shout")):
        async with Client(url, name) as agent:
            with pytest.raises(dragoman.NotFoundError, match="This URL has: lab"):
                await agent.send("Hello")


async def test_credentials_and_headers_reach_the_agent(a2a10_peer):
    url = f"{a2a10_peer.url}/private"
    async with Client(url) as agent:
        with pytest.raises(dragoman.AuthenticationError):
            await agent.send("Hello")
    async with Client(url, bearer=a2a10_peer.grant(), headers={"X-Team": "blue"}) as agent:
        headers = (await agent.send("whoami", idempotency_key="k-1")).data["headers"]
    assert (headers["x-team"], headers["idempotency-key"]) == ("blue", "k-1")


@pytest.mark.parametrize("front", ["a2a+{}/a2a/lab", "acp+{}"])
async def test_a_gateway_knows_a_call_that_another_client_repeats(gateway, a2a10_peer, marker, front):
    tasks = []
    for _ in range(2):
        async with Client(front.format(gateway.url), "lab") as agent:
            tasks.append(await agent.send(f"echo {marker}", idempotency_key=marker))
    assert tasks[0].id == tasks[1].id
    assert a2a10_peer.deliveries(marker) == 1


@pytest.mark.parametrize(
    ("reply", "kind", "sends"),
    [
        (refused(422, "invalid_request"), dragoman.InvalidRequestError, 1),
        (refused(422, "E-SCHEMA-FIDELITY"), dragoman.ContractError, 1),
        (refused(401, "invalid_api_key"), dragoman.AuthenticationError, 1),
        (refused(403, "permission_denied"), dragoman.PermissionDeniedError, 1),
        (refused(404, "thread_not_found"), dragoman.NotFoundError, 1),
        (refused(409, "thread_busy"), dragoman.ConflictError, 2),
        (refused(409, "thread_busy", queued=True), dragoman.ConflictError, 1),
        (refused(429, "rate_limited"), dragoman.RateLimitError, 2),
        (refused(429, "insufficient_quota", "insufficient_quota"), dragoman.InsufficientQuotaError, 1),
        (refused(504, "upstream_timeout"), dragoman.TimedOutError, 1),
        ((503, {}), dragoman.ServerError, 1),
    ],
)
async def test_each_error_has_its_class_and_only_safe_ones_are_retried(reply, kind, sends):
    with scripted_agent(reply) as (url, received):
        async with Client(url, retries=1) as agent:
            with pytest.raises(dragoman.DragomanError) as raised:
                await agent.send("Hello")
    assert (type(raised.value), len(received)) == (kind, sends)
    assert raised.value.request_id.startswith("req_")


async def test_a_retry_can_succeed():
    with scripted_agent(refused(429, "rate_limited"), completed({"content": "Hi"})) as (url, _):
        async with Client(url) as agent:
            assert (await agent.send("Hello", idempotency_key="k")).text == "Hi"


async def test_an_agent_that_is_down_certainly_got_nothing():
    async with Client(f"127.0.0.1:{free_port()}", retries=0) as agent:
        with pytest.raises(dragoman.ServerError, match="refused") as raised:
            await agent.send("Hello")
    assert (raised.value.maybe_delivered, raised.value.retryable) == (False, True)


async def test_a_contract_is_checked_before_the_agent_is_called(acp_peer, tmp_path):
    write_registry(tmp_path)
    async with Client(acp_peer.url, "lab", registry=tmp_path, input=ORDER, output=ORDER) as agent:
        assert (await agent.send(GOOD_ORDER)).data == GOOD_ORDER
        with pytest.raises(dragoman.ContractError) as raised:
            await agent.send(GOOD_ORDER | {"customer": 7})
    assert [problem["path"] for problem in raised.value.validation_errors] == ["/customer"]


@pytest.mark.parametrize(
    ("url", "settings", "said"),
    [
        ("ftp://host", {}, "protocol 'ftp' is unknown"),
        ("localhost:1", {"bindng": "GRPC"}, "^bindng: .* Did you mean 'binding'"),
        ("localhost:1", {"bearer": "a", "headers": {"authorization": "b"}}, "Keep one"),
        ("localhost:1", {"headers": {"X-A": "a\r\nb"}}, "^headers.X-A"),
    ],
)
async def test_misconfiguration_has_a_base_of_its_own(url, settings, said):
    with pytest.raises(dragoman.ConfigError, match=said) as raised:
        async with Client(url, **settings):
            pass
    assert not isinstance(raised.value, dragoman.DragomanError)


async def test_closing_a_client_ends_the_calls_that_wait_and_cancels_no_task(a2a10_peer, marker):
    async with Client(a2a10_peer.url) as agent:
        waiting = asyncio.create_task(agent.send(f"sleep 30 {marker}"))
        await eventually(lambda: a2a10_peer.deliveries(marker))
    with pytest.raises(dragoman.ServerError) as raised:
        await waiting
    assert (raised.value.maybe_delivered, a2a10_peer.cancels(marker)) == (True, 0)


async def test_a_client_that_is_not_open_says_so():
    with pytest.raises(dragoman.ConfigError, match="async with"):
        await Client("localhost:1").send("Hello")


async def test_embedded_gateways_stand_side_by_side_and_leave_nothing(acp_peer, tmp_path):
    config = tmp_path / "dragoman.toml"
    config.write_text(f'[agents.loud]\nurl = [{{url = "acp+{acp_peer.url}", name = "shout"}}]')
    async with dragoman.serve(f"shout={acp_peer.url}") as one, dragoman.serve(config=config) as other:
        for gateway, name in ((one, "shout"), (other, "loud")):
            async with httpx.AsyncClient(trust_env=False) as http:
                body = {"agent_name": name, "input": [{"parts": [{"content": "hi"}]}]}
                reply = await http.post(f"{gateway.url}/runs", content=json.dumps(body))
            assert reply.json()["output"][0]["parts"][0]["content"] == "HI"
    assert not Path(one.gateway.settings.store).parent.exists()
    assert asyncio.all_tasks() == {asyncio.current_task()}
