"""Several URLs for one agent, reloading, and what callers began before the gateway was there."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from uuid import uuid4

from tests.harness import Peer, free_port, wait_until
from tests.harness.acp_calls import reaches, read, resume, run, text_of
from tests.harness.process import http


def weighted(*places):
    urls = ", ".join(f'{{url = "{url}", weight = {weight}}}' for url, weight in places)
    return f"[agents.lab]\nurl = [{urls}]\n"


def rewrite(gateway, config, expect="configuration reloaded"):
    before = gateway.stderr.count(expect)
    gateway.config_path.write_text(config)
    wait_until(lambda: gateway.stderr.count(expect) > before)


def session_texts(url, session_id):
    history = http.get(f"{url}/sessions/{session_id}").json()["history"]
    return ["".join(part["content"] for part in http.get(entry).json()["parts"]) for entry in history]


def test_traffic_moves_from_acp_to_a2a_by_weight(serve, acp_peer, a2a10_peer, marker):
    old, new = f"acp+{acp_peer.url}", f"a2a+{a2a10_peer.url}/jsonrpc"
    gateway = serve(config=weighted((old, 1), (new, 0)))
    paused = run(gateway.url, "ask").json()

    rewrite(gateway, weighted((old, 3), (new, 1)))
    for _ in range(80):
        assert run(gateway.url, f"say split-{marker}").json()["status"] == "completed"
    assert 4 <= a2a10_peer.deliveries(f"split-{marker}") <= 38
    for _ in range(10):
        run(gateway.url, f"say stays-{marker}", session_id=paused["session_id"])
    assert acp_peer.deliveries(f"stays-{marker}") == 10

    rewrite(gateway, weighted((old, 0), (new, 1)))
    run(gateway.url, f"say moved-{marker}", session_id=paused["session_id"])
    assert a2a10_peer.deliveries(f"moved-{marker}") == 1
    rewrite(gateway, weighted((new, 1)), expect="resource_in_use")
    assert resume(gateway.url, paused["run_id"], f"answer-{marker}").json()["status"] == "completed"
    assert acp_peer.deliveries(f"answer-{marker}") == 1
    reloads = gateway.stderr.count("configuration reloaded")
    os.kill(gateway.pid, signal.SIGHUP)
    wait_until(lambda: gateway.stderr.count("configuration reloaded") > reloads)


def test_what_was_not_sent_fails_over_but_a_thread_stays(serve, a2a10_peer, marker):
    with Peer("a2a10") as mortal:
        gateway = serve(config=weighted((f"{mortal.url}/jsonrpc", 1e9), (f"{a2a10_peer.url}/jsonrpc", 1)))
        session = run(gateway.url, "turns").json()["session_id"]
        mortal.kill()

        for _ in range(5):
            assert run(gateway.url, f"say {marker}").json()["status"] == "completed"
        assert a2a10_peer.deliveries(marker) == 5
        stranded = run(gateway.url, "turns", session_id=session).json()["data"]
        assert (stranded["code"], stranded["retryable"]) == ("upstream_unavailable", True)

        mortal.start()
        wait_until(lambda: run(gateway.url, f"say back-{marker}") and mortal.deliveries(f"back-{marker}"))


def test_an_agent_that_is_down_at_start_is_found_when_it_comes_up(serve):
    with Peer("a2a10") as peer:
        peer.kill()
        gateway = serve(f"{peer.url}/jsonrpc")
        assert run(gateway.url, "say hi").json()["data"]["code"] == "upstream_unavailable"
        peer.start()
        assert text_of(run(gateway.url, "say hi").json()) == "hi"


def test_a_reload_drops_no_call_and_a_bad_file_changes_nothing(serve, a2a10_peer, acp_peer, marker):
    lab = f'[agents.lab]\nurl = "{a2a10_peer.url}/jsonrpc"\n'
    gateway = serve(config=lab)
    held = run(gateway.url, f"hold {marker}", "async").json()["run_id"]
    done = Event()

    def keep_calling():
        return {run(gateway.url, "say hi").status_code for _ in range(2000) if not done.is_set()}

    with ThreadPoolExecutor(1) as pool:
        statuses = pool.submit(keep_calling)
        try:
            rewrite(gateway, f'{lab}max_in_flight = 50\n[agents.shout]\nurl = "{acp_peer.url}"\n')
            rewrite(gateway, lab + "skil = 'x'", expect="Did you mean 'skill'")
            rewrite(gateway, "", expect="There is no agent")
            rewrite(gateway, f'urls = ["{acp_peer.url}/solo"]\n{lab}', expect="name_conflict")
            rewrite(gateway, f'[agents.shout]\nurl = "{acp_peer.url}"\n', expect=held)
            rewrite(gateway, f'grpc_listen = "127.0.0.1:{free_port()}"\n{lab}', expect="only with a restart")
        finally:
            done.set()

    assert statuses.result() == {200}
    assert text_of(run(gateway.url, "hi", agent="shout").json()) == "HI"
    a2a10_peer.release(marker)
    assert text_of(reaches(gateway.url, held, "completed")) == "before after"


def test_a_paused_run_and_a_session_begun_on_the_acp_server_are_adopted(serve, acp_peer, marker):
    session = str(uuid4())
    earlier = run(acp_peer.url, "say one", session_id=session).json()
    paused = run(acp_peer.url, "ask", session_id=session).json()
    gateway = serve(acp_peer.url)

    assert (
        read(gateway.url, paused["run_id"])["await_request"]["message"]["parts"][0]["content"] == "what is your answer?"
    )
    answered = resume(gateway.url, paused["run_id"], marker).json()
    assert (answered["run_id"], answered["session_id"], text_of(answered)) == (paused["run_id"], session, marker)
    assert text_of(read(gateway.url, earlier["run_id"])) == "one"
    assert text_of(run(gateway.url, "turns", session_id=session).json()) == "3"
    assert session_texts(gateway.url, session) == [
        "say one",
        "one",
        "what is your answer?",
        marker,
        marker,
        "turns",
        "3",
    ]
    assert read(gateway.url, uuid4())["code"] == "not_found"


def test_an_adopted_session_keeps_its_history_on_the_new_agent(serve, acp_peer, novaos_peer, marker):
    session = str(uuid4())
    run(acp_peer.url, "say one", session_id=session)
    gateway = serve(config=weighted((f"acp+{acp_peer.url}", 0), (f"novaos+{novaos_peer.url}", 1)))

    run(gateway.url, f"say {marker}", session_id=session)
    [received] = novaos_peer.received(marker)
    assert [turn["content"] for turn in received["history"]] == ["say one", "one"]
    assert session_texts(gateway.url, session) == ["say one", "one", f"say {marker}", marker]
