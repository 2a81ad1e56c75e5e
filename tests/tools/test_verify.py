import json
from xml.etree import ElementTree

import pytest

from tests.contracts.registries import GOOD_ORDER, ORDER, write_registry
from tests.harness import free_port, wait_until
from tests.tools.scripted import completed, scripted_agent
from tests.tools.terminal import at_terminal


def body(text, **members):
    return {"input": [{"role": "user", "parts": [{"content": text, "content_type": "text/plain"}]}], **members}


@pytest.fixture
def suite(tmp_path):
    """Writes a folder of fixtures, each under its keyword's name."""

    def write(skills=("lab",), encoding="utf-8", **files):
        folder = tmp_path / "agent" / "tests" / "test-data"
        folder.mkdir(parents=True, exist_ok=True)
        manifest = {"skills": [{"name": name} for name in skills]}
        (tmp_path / "agent" / "manifest.json").write_text(json.dumps(manifest), encoding=encoding)
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
            (folder / f"{name}.json").write_text(text, encoding=encoding)
        return folder

    return write


@pytest.fixture
def verify(cli):
    def run(url, *arguments):
        result = cli("verify", "agent", "--base-url", url, "--json", *arguments)
        return result.exit_code, json.loads(result.stdout)

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_passes_on_a_novaos_agent(suite, verify, novaos_peer, encoding):
    folder = suite(
        ("lab", "shout"),
        encoding,
        ask=body("ask", skill="lab"),
        shout=body("hé", config={"skill": "shout"}),
        named=body("hi", agent_name="shout"),
        verify={"ask.json": {"expected_state": "INPUT_REQUIRED", "stream": True}},
    )
    (folder / ".DS_Store").write_bytes(b"\0\xff")
    (folder / "README.md").write_text("Our fixtures")
    code, report = verify(f"{novaos_peer.url}/skills")
    assert (code, report["ok"], report["card"]["ok"]) == (0, True, True)
    assert [(each["fixture"], each["skill"], each["actual_state"], each["stream_ok"]) for each in report["skills"]] == [
        ("tests/test-data/ask.json", "lab", "TASK_STATE_INPUT_REQUIRED", True),
        ("tests/test-data/named.json", "shout", "TASK_STATE_COMPLETED", None),
        ("tests/test-data/shout.json", "shout", "TASK_STATE_COMPLETED", None),
    ]


def test_it_catches_a_wrong_state(cli, suite, verify, novaos_peer, tmp_path):
    suite(ask=body("ask"), fail=body("fail"))
    result = cli("verify", "agent", "--base-url", novaos_peer.url, "--junit", "junit.xml", "--out", "out")
    assert result.exit_code == 1
    assert "Expected COMPLETED, but it is FAILED: failed on request" in result.stdout
    tests = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (tests.get("tests"), tests.get("failures")) == ("3", "2")
    assert "INPUT_REQUIRED" in tests.find("testcase/failure").get("message")
    assert json.loads((tmp_path / "out" / "agent.verify.json").read_text())["ok"] is False
    assert "0 of 2 fixtures passed" in (tmp_path / "out" / "agent.verify.md").read_text()
    _, report = verify(novaos_peer.url, "--expect", "lab=awaiting")
    assert [each["ok"] for each in report["skills"]] == [True, False]


def test_it_catches_a_changed_output(suite, verify, novaos_peer, acp_peer):
    suite(a=body("say same", agent_name="lab"), b=body('data {"b": 1, "a": [2]}', agent_name="lab"))
    assert verify(novaos_peer.url, "--against", acp_peer.url)[0] == 0
    code, report = verify(novaos_peer.url, "--against", acp_peer.url, "--against-agent", "shout")
    assert (code, report["skills"][0]["difference"]) == (1, ["--- old", "+++ new", "-SAY SAME", "+same"])


def test_a_difference_deep_in_a_long_output_is_shown(suite, verify):
    suite((), a=body("Hi"))
    with scripted_agent(*(completed({"content": "x" * 100_000 + end}) for end in ("", " "))) as (url, _):
        code, report = verify(url, "--against", url)
    assert (code, report["skills"][0]["difference"][2:]) == (1, ["-…" + "x" * 200 + "·", "+…" + "x" * 200])


def test_it_catches_a_skill_missing_from_the_manifest_or_the_card(suite, verify, novaos_peer):
    suite(("lab", "gone"), a=body("Hello", skill="lab"))
    code, report = verify(f"{novaos_peer.url}/skills")
    assert (code, report["skills"][0]["ok"]) == (1, True)
    assert (report["card"]["extra_on_card"], report["card"]["missing_from_card"]) == (["shout"], ["gone"])
    assert verify(f"{novaos_peer.url}/skills", "--no-manifest")[0] == 0


def test_all_messages_the_config_and_the_context_are_sent(suite, verify, novaos_peer, marker):
    session = "0b0e8f0c-0000-4000-8000-000000000000"
    turns = [{"parts": [{"content": "one"}]}, {"parts": [{"content": "whoami "}, {"content": marker}]}]
    suite(
        a=body("say first", session_id=session),
        b={"input": turns, "session_id": session, "config": {"depth": 2}, "context": {"tenant_id": "acme"}},
    )
    assert verify(novaos_peer.url)[0] == 0
    (seen,) = novaos_peer.received(marker)
    assert [turn["content"] for turn in seen["history"]] == ["say first", "first", "one"]
    assert (seen["context"]["config"], seen["context"]["tenant_id"]) == ({"depth": 2}, "acme")
    assert session not in json.dumps(seen)


def test_a_stream_is_checked_although_polling_would_hide_its_lack(suite, verify, a2a10_peer):
    suite(a=body("stream"), b=body("bare"))
    assert verify(a2a10_peer.url, "--stream", "lab")[0] == 0
    code, report = verify(f"{a2a10_peer.url}/nostream", "--stream", "lab")
    assert (code, report["skills"][0]["problems"]) == (1, ["The agent does not stream."])


def test_a_job_that_goes_on_and_one_that_is_late(suite, verify, a2a10_peer, marker):
    suite(a=body(f"sleep 30 {marker}"))
    code, report = verify(a2a10_peer.url, "--timeout", "1")
    assert (code, "--timeout" in report["skills"][0]["detail"], a2a10_peer.cancels(marker)) == (1, True, 1)
    _, report = verify(f"{a2a10_peer.url}/nostream", "--expect", "lab=WORKING")
    assert report["skills"][0]["actual_state"] in ("TASK_STATE_SUBMITTED", "TASK_STATE_WORKING")


def test_a_terminal_shows_progress(suite, a2a10_peer, tmp_path, marker):
    suite(a=body("Hello"), b=body(f"hold {marker}"))
    with at_terminal(tmp_path, "verify", "agent", "--base-url", a2a10_peer.url) as terminal:
        terminal.expect("1/2")
        wait_until(lambda: a2a10_peer.deliveries(marker))
        a2a10_peer.release(marker)
        assert terminal.exit_code() == 0


def test_contracts_are_checked(suite, verify, novaos_peer, tmp_path):
    write_registry(tmp_path / "registry")
    suite(good=body("data " + json.dumps(GOOD_ORDER)), bad=body("data " + json.dumps(GOOD_ORDER | {"customer": 7})))
    code, report = verify(novaos_peer.url, "--registry", "registry", "--output", ORDER)
    bad, good = report["skills"]
    assert (code, good["ok"], bad["actual_state"]) == (1, True, "TASK_STATE_COMPLETED")
    assert "/customer" in bad["problems"][0]


def test_the_old_agent_never_gets_the_new_ones_token(suite, verify, a2a10_peer, acp_peer, marker):
    suite(a=body(f"echo {marker}"))
    assert (
        verify(f"{a2a10_peer.url}/bearer", "--bearer", a2a10_peer.grant(), "--against", f"{acp_peer.url}/solo")[0] == 0
    )
    assert "authorization" not in acp_peer.received(marker)[0]["headers"]


@pytest.mark.parametrize(
    ("files", "arguments", "said"),
    [
        ({}, (), "has no fixtures"),
        ({"z": '{"input": [}'}, (), "z.json:1:12: not valid JSON"),
        ({"z": {"inputs": []}}, (), "z.json: not an ACP request: Object missing required field `input`"),
        ({"z": []}, (), "z.json: Expected `object`"),
        ({"verify": {"a.json": {"expected_state": "DONE"}}}, (), "a.json: 'DONE' is not a state"),
        ({"z": body("Hi")}, ("--expect", "lap=FAILED"), "No fixture uses the skill 'lap'"),
        ({"z": body("Hi")}, ("--against", "127.0.0.1:{port}"), "connection was refused"),
    ],
)
def test_what_keeps_it_from_running_is_named_before_anything_is_sent(suite, verify, files, arguments, said):
    suite(**files, **({"a": body("Hi")} if files else {}))
    with scripted_agent(completed()) as (url, received):
        code, report = verify(url, *(each.format(port=free_port()) for each in arguments))
    assert (code, report["ok"], received) == (2, False, [])
    assert said in report["error"]
