"""Sessions, and the adoption of those begun at an ACP server."""

from uuid import uuid4

import httpx
import pytest
from acp_sdk import ACPError, Session

from tests.acp.conftest import sdk_client
from tests.acp.reading import answer, texts


async def history_of(session):
    return [(message.role, str(message)) async for message in (await session.refresh_session()).load_history()]


async def test_turns_and_history(route):
    client, agent = route
    async with client.session() as session:
        first = await session.run_sync("turns", agent=agent)
        second = await session.run_sync("turns", agent=agent)
        assert (texts(first), texts(second), first.session_id) == (["1"], ["2"], second.session_id)
        role = f"agent/{agent}"
        assert await history_of(session) == [("user", "turns"), (role, "1"), ("user", "turns"), (role, "2")]

    # A new client reads the session, and sends it back whole.
    async with client.session(Session(id=first.session_id)) as session:
        assert texts(await session.run_sync("turns", agent=agent)) == ["3"]
        assert len((await session.refresh_session()).history) == 6


async def test_a_session_may_start_from_part_of_another(client):
    async with client.session() as session:
        await session.run_sync("say one", agent="a2a")
        await session.run_sync("say two", agent="a2a")
        first_turn = (await session.refresh_session()).history[:2]
    async with client.session(Session(history=first_turn)) as fork:
        await fork.run_sync("say three", agent="a2a")
        assert [text for _, text in await history_of(fork)] == ["say one", "one", "say three", "three"]


async def test_a_foreign_url_is_refused_and_not_fetched(client, acp_peer, marker):
    for session in (Session(history=[f"{acp_peer.url}/resources/{marker}"]), Session(state=f"{acp_peer.url}/{marker}")):
        with pytest.raises(ACPError) as refused:
            await client.session(session).run_sync("hi", agent="acp")
        assert refused.value.error.data.code == "url_not_allowed"
    assert marker not in str(acp_peer.requests())


async def test_history_urls_need_their_key_and_sessions_their_owner(gateway, http):
    async with sdk_client(gateway.url, headers={"Authorization": "Bearer mine"}) as client, client.session() as session:
        run = await session.run_sync("say private", agent="a2a")
        url = str((await session.refresh_session()).history[0])
    assert http.get(url).json()["parts"][0]["content"] == "say private"
    assert http.get(url.replace(f"{run.run_id}.0.", f"{run.run_id}.1.")).status_code == 404
    assert http.get(f"/sessions/{run.session_id}").is_client_error


def test_a_retry_with_a_session_object_is_not_run_again(http, a2a10_peer, marker):
    body = {"agent_name": "a2a", "session": {"id": str(uuid4())}, "input": [{"parts": [{"content": marker}]}]}
    first, second = (http.post("/runs", json=body, headers={"Idempotency-Key": marker}) for _ in range(2))
    assert (second.status_code, second.json(), a2a10_peer.deliveries(marker)) == (200, first.json(), 1)


async def test_a_run_and_a_session_begun_at_the_server_are_finished_through_the_gateway(client, acp_peer):
    async with sdk_client(f"{acp_peer.url}/solo") as direct, direct.session() as session:
        first = await session.run_sync("turns", agent="lab")
        paused = await direct.run_sync("ask", agent="lab")

    assert texts(await client.run_resume_sync(answer("42"), run_id=paused.run_id)) == ["42"]
    async with client.session(Session(id=first.session_id)) as session:
        assert texts(await session.run_sync("turns", agent="acp")) == ["2"]
        assert [text for _, text in await history_of(session)] == ["turns", "1", "turns", "2"]
        assert {httpx.URL(str(url)).port for url in (await session.refresh_session()).history} != {acp_peer.port}
