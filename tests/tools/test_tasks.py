import json
import stat
import threading
from uuid import uuid4

import httpx
import pytest

from dragoman.cli.running import CannotRun
from dragoman.cli.tasks.api import Place
from tests.harness import free_port, wait_until


@pytest.fixture
def tasks(cli, gateway):
    return lambda *arguments: cli("tasks", *arguments, "--url", gateway.url, "--store", gateway.store)


@pytest.fixture
def thread():
    return str(uuid4())


@pytest.fixture
def begin(gateway, thread):
    def post(*parts, agent="lab", mode="sync"):
        message = {"parts": [{"content": part} if isinstance(part, str) else part for part in parts]}
        body = {"agent_name": agent, "session_id": thread, "mode": mode, "input": [message]}
        return httpx.post(f"{gateway.url}/runs", json=body, trust_env=False, timeout=60).json()["run_id"]

    return post


def test_list_and_show_tell_what_happened(tasks, begin, thread):
    done, failed = begin("say a\x1b[2Jb"), begin("fail")
    listed = tasks("list", "--thread", thread).stdout.splitlines()
    assert [line.split()[:3] for line in listed[1:]] == [[failed, "failed", "lab"], [done, "completed", "lab"]]
    only = json.loads(tasks("list", "--thread", thread, "--state", "completed", "--front", "acp", "--json").stdout)
    assert [task["id"] for task in only["tasks"]] == [done]
    shown = tasks("show", done).stdout
    assert "a\ufffd[2Jb" in shown and "b3:" in shown and "\x1b" not in shown
    assert "failed on request (run_failed)" in tasks("show", failed).stdout
    assert json.loads(tasks("show", failed, "--json").stdout)["outcome"]["error"]["code"] == "run_failed"


def test_watch_follows_a_task_to_its_end(tasks, begin, a2a10_peer, marker):
    task = begin(f"hold {marker}", mode="async")
    threading.Timer(0.3, a2a10_peer.release, [marker]).start()
    watched = tasks("watch", task)
    assert (watched.exit_code, watched.stdout) == (0, "before after\n")
    events = [json.loads(line) for line in tasks("watch", task, "--json").stdout.splitlines()]
    assert (events[0]["kind"], events[-1]["state"]) == ("opened", "completed")
    assert tasks("watch", begin("fail")).exit_code == 1


def test_watch_takes_a_long_event(tasks, begin):
    assert tasks("watch", begin("big 1000000")).stdout == "x" * 1_000_000 + "\n"


def test_cancel_reaches_the_agent(tasks, begin, a2a10_peer, marker):
    task = begin(f"sleep {marker}", mode="async")
    assert tasks("cancel", task).stdout == f"{task} is canceled.\n"
    assert a2a10_peer.cancels(marker) == 1
    again = tasks("cancel", task)
    assert (again.exit_code, "run_not_active" in again.stderr) == (1, True)


def test_exported_calls_pass_verify(cli, tasks, begin, thread, a2a10_peer, tmp_path, marker):
    file = {"content": "AP8=", "content_encoding": "base64", "content_type": "image/png", "name": "/a.png"}
    begin("turns"), begin(f"echo {marker}", file), begin("ask"), begin("fail"), begin("bare")
    tasks("cancel", begin("sleep", mode="async"))
    begin("Hi", agent="shout")
    assert "Choose with --agent: lab, shout" in tasks("export", "saved", "--thread", thread).stderr

    exported = json.loads(tasks("export", "saved", "--thread", thread, "--agent", "lab", "--json").stdout)
    assert (len(exported["fixtures"]), exported["left_out"]) == (5, 1)
    assert stat.S_IMODE((tmp_path / exported["fixtures"][0]).stat().st_mode) == 0o600
    verified = cli("verify", "saved", "--base-url", a2a10_peer.url, "--json")
    states = [each["actual_state"].removeprefix("TASK_STATE_") for each in json.loads(verified.stdout)["skills"]]
    assert (verified.exit_code, states) == (0, ["COMPLETED", "COMPLETED", "INPUT_REQUIRED", "FAILED", "COMPLETED"])
    first, replayed = a2a10_peer.received(marker)
    assert replayed["request"]["message"]["parts"] == first["request"]["message"]["parts"]


def test_what_keeps_it_from_the_gateway_is_named(cli, tasks, gateway, a2a10_peer):
    for arguments, said in [
        (("--url", gateway.url), "admin token is not known"),
        (("--url", gateway.url, "--token", "wrong"), "has another admin token"),
        (("--url", f"127.0.0.1:{free_port()}", "--token", "any"), "No gateway answers"),
        (("--url", a2a10_peer.url, "--token", "any"), "does not answer as a Dragoman gateway"),
    ]:
        result = cli("tasks", "list", *arguments)
        assert (result.exit_code, said in result.stderr) == (2, True), result.stderr
    assert tasks("show", "../agents").exit_code == 1


def test_a_token_found_on_this_machine_is_not_meant_for_another(gateway):
    with pytest.raises(CannotRun, match="is not sent to"):
        Place("gateway.invalid", None, None, str(gateway.store)).resolve()


def test_an_agents_refusal_is_not_blamed_on_the_admin_token(cli, serve, a2a10_peer, marker):
    gateway = serve(f"lab=a2a+{a2a10_peer.url}/bearer")
    body = {"agent_name": "lab", "mode": "async", "input": [{"parts": [{"content": f"hold {marker}"}]}]}
    with httpx.Client(headers={"Authorization": f"Bearer {(token := a2a10_peer.grant())}"}, trust_env=False) as caller:
        task_id = caller.post(f"{gateway.url}/runs", json=body).json()["run_id"]
        wait_until(lambda: "before" in caller.get(f"{gateway.url}/runs/{task_id}").text)
    a2a10_peer.revoke(token)
    refused = cli("tasks", "cancel", task_id, "--url", gateway.url, "--store", gateway.store)
    a2a10_peer.release(marker)
    assert "The agent answered with HTTP status 401" in refused.stderr
