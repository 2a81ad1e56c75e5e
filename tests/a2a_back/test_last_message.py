"""A task whose agent ends the turn with a Message, and never changes the task's state."""

import asyncio

from acp_sdk.client import Client

from tests.a2a_back.support import CARD_PATH, card, frames, result, streamed


async def test_a_message_that_ends_the_stream_completes_the_run(mock, serve):
    working = result({"kind": "task", "id": "t", "contextId": "c", "status": {"state": "working"}})
    reply = {"kind": "message", "messageId": "m", "role": "agent", "parts": [{"kind": "text", "text": "the answer"}]}
    mock.pages[CARD_PATH] = card(version="0.3")
    mock.methods = {"message/stream": streamed(frames(working), frames(result(reply))), "tasks/get": working}
    gateway = await asyncio.to_thread(serve, f"mock=a2a+{mock.url}")
    async with Client(base_url=gateway.url, timeout=20) as client:
        run = await client.run_sync("go", agent="mock")
    assert (run.status, [str(message) for message in run.output]) == ("completed", ["the answer"])
