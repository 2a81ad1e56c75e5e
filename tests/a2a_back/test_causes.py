"""A run that fails says why, and in which request."""

import asyncio

import httpx
import pytest

from tests.a2a_back.support import fault, frames, result, streamed, task

WORKING = frames(result({"task": task("partial", "WORKING")}))


@pytest.fixture
async def run(mock, serve):
    gateway = await asyncio.to_thread(serve, f"mock=a2a+{mock.url}")
    async with httpx.AsyncClient(base_url=gateway.url, timeout=30) as client:
        yield lambda: client.post("/runs", json={"agent_name": "mock", "input": [{"parts": [{"content": "go"}]}]})


async def test_an_agent_that_raises_midway_fails_the_run_with_its_words(mock, run):
    mock.methods["SendStreamingMessage"] = streamed(WORKING, frames(fault(-32603, "out of tokens")))
    mock.methods["GetTask"] = result(task("partial", "FAILED"))
    response = await run()
    failed = response.json()
    assert (failed["status"], failed["error"]["message"]) == ("failed", "out of tokens")
    assert failed["output"][0]["parts"][0]["content"] == "partial"
    assert failed["error"]["data"]["request_id"] == response.headers["X-Request-Id"]


async def test_a_garbled_stream_that_cannot_be_rejoined_is_named_as_the_cause(mock, run):
    mock.methods["SendStreamingMessage"] = streamed(WORKING, b"data: {nope\n\n")
    assert "cannot be read" in (await run()).text
