"""Two callers share nothing, and one caller keeps everything when its token changes."""

import json
import threading
from dataclasses import dataclass
from uuid import uuid4

import pytest

from tests.door.fronts import FRONTS, Acp, Bridge
from tests.door.mocks import Issuer, add_agent
from tests.door.support import bearer, output, run
from tests.harness import Gateway, Peer, wait_until
from tests.harness.process import http
from tests.peers.lab import SKILLS

every_front = pytest.mark.parametrize("front", FRONTS.values(), ids=FRONTS)
fronts_with_keys = pytest.mark.parametrize("name", [name for name in FRONTS if name != "mpl-websocket"])
PUSH = '[push]\nallow_hosts = ["127.0.0.1"]\n'


@dataclass
class Scene:
    gateway: Gateway
    peer: Peer
    agent: str
    first: dict
    second: dict

    def callers(self, front, **headers):
        return [front(self.gateway, self.agent, own | headers) for own in (self.first, self.second)]

    def start(self, text, **fields):
        response = run(self.gateway, text, self.first, self.agent, **fields)
        assert response.status_code == 200, response.text
        return response.json()["run_id"]


@pytest.fixture(scope="module")
def issuer(server):
    server.routes["/hook"] = server.routes["/other-hook"] = lambda _: (200, {})
    return Issuer(server, "login")


@pytest.fixture(scope="module")
def authenticating(serve_module, a2a10_peer, issuer):
    return serve_module(f"lab=a2a+{a2a10_peer.url}/jsonrpc", config=issuer.config + PUSH, grpc=True)


@pytest.fixture(scope="module")
def passthrough(serve_module, a2a10_peer, acp_peer):
    agents = f"open=a2a+{a2a10_peer.url}/jsonrpc", f"checking=a2a+{a2a10_peer.url}/bearer"
    return serve_module(*agents, f"lab=acp+{acp_peer.url}/bearer", config=PUSH, grpc=True)


@pytest.fixture(params=["jwt", "open agent", "checking agent", "no credentials"])
def strangers(request, authenticating, passthrough, a2a10_peer, issuer):
    if request.param == "jwt":
        return Scene(authenticating, a2a10_peer, "lab", *(bearer(issuer.token(uuid4().hex)) for _ in range(2)))
    agent = "open" if request.param == "open agent" else "checking"
    second = {} if request.param == "no credentials" else bearer(uuid4().hex)
    return Scene(passthrough, a2a10_peer, agent, bearer(a2a10_peer.grant()), second)


@pytest.fixture(params=["jwt", "passthrough to a2a", "passthrough to acp"])
def rotation(request, authenticating, passthrough, a2a10_peer, acp_peer, issuer):
    """One caller, before and after `rotate()`."""
    if request.param == "jwt":
        subject = uuid4().hex
        scene = Scene(authenticating, a2a10_peer, "lab", *(bearer(issuer.token(subject)) for _ in range(2)))
        scene.rotate = lambda: None
        return scene
    peer, agent = (a2a10_peer, "checking") if request.param.endswith("a2a") else (acp_peer, "lab")
    old = peer.grant()
    scene = Scene(passthrough, peer, agent, bearer(old), bearer(peer.grant()))
    scene.rotate = lambda: peer.revoke(old)
    return scene


def offered(caller, **operations):
    return {name: getattr(caller, name)(*args) for name, args in operations.items() if hasattr(caller, name)}


def is_denial(reply):
    codes = ("run_not_found", "thread_not_found", "permission_denied", "invalid_api_key")
    return not reply.ok and any(code in reply.text for code in codes)


@every_front
def test_a_task_and_its_webhook_are_closed_to_a_stranger(strangers, front, marker, server):
    context, hook = str(uuid4()), f"{server.url}/hook"
    task = strangers.start(f"ask {marker}", session_id=context)
    owner, stranger = strangers.callers(front)
    bridge = strangers.callers(Bridge)[0]
    assert bridge.create_webhook(task, hook).ok
    intrusion = f"echo {uuid4()}"
    reads = dict.fromkeys(("get", "events", "subscribe", "get_webhook", "list_webhooks"), (task,))

    replies = offered(
        stranger,
        **reads,
        send=(intrusion, None, task),
        stream=(intrusion, task),
        refer=(intrusion, task),
        create_webhook=(task, f"{server.url}/other-hook"),
        delete_webhook=(task,),
        cancel=(task,),
    )

    assert {name: reply for name, reply in replies.items() if not is_denial(reply)} == {}
    assert not [secret for secret in (marker, context, hook) if secret in str(replies)]
    assert strangers.peer.deliveries(intrusion) == strangers.peer.cancels(marker) == 0
    assert hook in bridge.get_webhook(task).text
    # The same requests work for the owner, so it was not their form that was refused.
    replies = offered(owner, **reads, create_webhook=(task, hook), delete_webhook=(task,), refer=("say hi", task))
    assert {name: reply for name, reply in replies.items() if not reply.ok} == {}
    assert f"answer-{marker}" in owner.send(f"answer-{marker}", task=task).text


@every_front
def test_a_stranger_neither_reads_nor_joins_a_session(strangers, front, marker):
    context = str(uuid4())
    task = strangers.start(f"echo {marker}", session_id=context)
    owner, stranger = strangers.callers(front)
    views = {"session": (context,), "tasks": (context,)}

    seen = [*offered(stranger, **views).values(), *offered(stranger, tasks=()).values()]
    joined = stranger.send(f"turns second-{marker}", context)

    assert not [secret for secret in (marker, task) if secret in str(seen)]
    assert all(task in reply.text for reply in offered(owner, **views).values())
    if strangers.agent == "lab":  # known callers may choose the same id
        assert joined.ok
        assert len({turn["context_id"] for turn in strangers.peer.received(marker)}) == 2
    else:  # it may be the owner with a new token, who must not lose its history unawares
        assert is_denial(joined), joined
        assert strangers.peer.deliveries(marker) == 1
    assert output(run(strangers.gateway, "turns", strangers.first, strangers.agent, session_id=context)) == "2"


@fronts_with_keys
def test_a_stranger_gets_no_replay(strangers, name, marker):
    owner, stranger = strangers.callers(FRONTS[name], **{"Idempotency-Key": marker})
    assert owner.send(f"whoami {marker}").ok
    [delivery] = strangers.peer.received(marker)

    reply = stranger.send(f"whoami {marker}")

    assert delivery["task_id"] not in reply.text
    if strangers.agent == "lab":
        assert reply.ok
        assert strangers.peer.deliveries(marker) == 2
    else:
        assert is_denial(reply), reply
        assert strangers.peer.deliveries(marker) == 1
    assert delivery["task_id"] in owner.send(f"whoami {marker}").text


def test_a_refusal_in_passthrough_names_what_would_help(passthrough, marker):
    context = str(uuid4())
    assert run(passthrough, "echo", bearer(f"old-{marker}"), "open", session_id=context).status_code == 200
    message = run(passthrough, "echo", bearer(f"new-{marker}"), "open", session_id=context).json()["message"]
    assert "jwt" in message.lower()


def test_an_agent_that_needs_only_a_forwarded_header_vouches_for_nobody(serve, server):
    task = {"id": "1", "contextId": "1", "status": {"state": "TASK_STATE_COMPLETED"}}

    def answer(request):
        call = json.loads(request.body)
        result = task if call["method"] == "GetTask" else {"task": task}
        return (200, {"jsonrpc": "2.0", "id": call["id"], "result": result}) if request.headers["X-Team"] else (403, {})

    add_agent(server, "teams")
    server.routes["/teams"] = answer
    gateway = serve(f"lab=a2a+{server.url}/teams", config='forward_headers = ["X-Team"]')
    owner, stranger = (Acp(gateway, "lab", bearer(name) | {"X-Team": "red"}) for name in ("alice", "bob"))
    task_id = json.loads(owner.send("hello").text)["run_id"]
    assert owner.get(task_id).ok
    assert is_denial(stranger.get(task_id))


def test_a_history_url_opens_only_its_own_message(authenticating, issuer, marker):
    context, headers = str(uuid4()), bearer(issuer.token(marker))
    run(authenticating, f"say {marker}", headers, session_id=context)
    question, answer = http.get(f"{authenticating.url}/sessions/{context}", headers=headers).json()["history"]
    assert marker in http.get(question).text
    place, _, key = question.rpartition(".")
    for forged in (f"{place}.{'0' * len(key)}", f"{answer.rpartition('.')[0]}.{key}", place):
        assert http.get(forged).status_code == 404


@every_front
def test_a_token_rotates_in_mid_session(rotation, front, marker):
    context = str(uuid4())
    before, after = rotation.callers(front)
    assert before.send(f"echo first-{marker}", context).ok
    rotation.rotate()

    reply = after.send(f"echo second-{marker}", context)

    assert reply.ok, reply
    assert output(run(rotation.gateway, "turns", rotation.second, rotation.agent, session_id=context)) == "3"
    assert rotation.callers(Acp)[1].session(context).text.count("/resources/") == 6


@every_front
def test_a_token_rotates_in_mid_pause(rotation, front, marker):
    task = rotation.start("ask")
    rotation.rotate()

    reply = rotation.callers(front)[1].send(marker, task=task)

    assert reply.ok, reply
    assert marker in reply.text
    assert [turn["resumed"] for turn in rotation.peer.received(marker)] == [True]


@fronts_with_keys
def test_a_token_rotates_between_two_retries(rotation, name, marker):
    before, after = rotation.callers(FRONTS[name], **{"Idempotency-Key": marker})
    assert before.send(f"whoami {marker}").ok
    rotation.rotate()

    reply = after.send(f"whoami {marker}")

    [delivery] = rotation.peer.received(marker)
    assert delivery["task_id"] in reply.text


@pytest.mark.parametrize("rotation", ["passthrough to a2a", "passthrough to acp"], indirect=True)
@pytest.mark.parametrize("mode", ["sync", "async", "stream"])
class TestRefreshingAfterA401:
    """The usual way: a caller learns that its token has run out only when the agent refuses it."""

    def retry(self, rotation, send, **headers):
        rotation.rotate()
        before, after = rotation.callers(Acp, **headers)
        send(before)
        reply = send(after)
        assert reply.ok, reply

    def test_in_mid_session(self, rotation, mode, marker):
        context = str(uuid4())
        rotation.start("echo", session_id=context)
        self.retry(rotation, lambda caller: caller.send(f"echo {marker}", context, mode=mode))
        wait_until(lambda: rotation.peer.deliveries(marker) == 1)

    def test_at_the_start_of_a_session(self, rotation, mode, marker):
        context = str(uuid4())
        self.retry(rotation, lambda caller: caller.send(f"echo {marker}", context, mode=mode))
        wait_until(lambda: rotation.peer.deliveries(marker) == 1)

    def test_in_mid_pause(self, rotation, mode, marker):
        task = rotation.start("ask")
        self.retry(rotation, lambda caller: caller.send(marker, task=task, mode=mode))
        wait_until(lambda: rotation.peer.deliveries(marker) == 1)

    def test_with_an_idempotency_key(self, rotation, mode, marker):
        self.retry(rotation, lambda caller: caller.send(f"echo {marker}", mode=mode), **{"Idempotency-Key": marker})
        wait_until(lambda: rotation.peer.deliveries(marker) == 1)


@pytest.mark.parametrize("key", [{}, {"Idempotency-Key": "1"}], ids=["session", "key"])
def test_a_401_that_comes_after_the_acknowledgement_does_not_lock_the_caller_out(serve, server, key):
    add_agent(server, "slow")
    greet, acknowledged = server.routes["/slow"], threading.Event()

    def answer(request):
        if request.headers["Authorization"] != "Bearer expired":
            return greet(request)
        acknowledged.wait(30)
        return 401, {}

    server.routes["/slow"] = answer
    gateway, context = serve(f"lab=a2a+{server.url}/slow"), str(uuid4())
    before, after = (Acp(gateway, "lab", bearer(token) | key) for token in ("expired", "fresh"))
    task = json.loads(before.send("hello", context, mode="async").text)["run_id"]
    acknowledged.set()
    wait_until(lambda: "invalid_api_key" in before.get(task).text)

    reply = after.send("hello", context, mode="async")

    assert reply.ok, reply


def test_a_session_is_listed_under_a_new_token(rotation):
    context = str(uuid4())
    task = rotation.start("echo", session_id=context)
    rotation.rotate()
    assert task in rotation.callers(Bridge)[1].tasks(context).text


def test_a_card_that_the_agent_keeps_private_stays_private(serve, a2a10_peer):
    gateway = serve(f"lab=a2a+{a2a10_peer.url}/private")
    headers = bearer(a2a10_peer.grant())
    assert output(run(gateway, headers=headers)) == "hello"
    for path in ("/a2a/lab/.well-known/agent-card.json", "/agents", "/agents/lab"):
        assert SKILLS["lab"] in http.get(gateway.url + path, headers=headers).text
        assert SKILLS["lab"] not in http.get(gateway.url + path).text


@every_front
def test_every_front_asks_for_a_credential(authenticating, a2a10_peer, front, marker):
    for headers in ({}, bearer("unknown")):
        reply = front(authenticating, "lab", headers).send(f"echo {marker}")
        assert not reply.ok
        assert "invalid_api_key" in reply.text
    assert a2a10_peer.deliveries(marker) == 0
