import json
import shlex
import signal

import pytest

from dragoman import File
from dragoman.cli.screen import save
from tests.harness import free_port, run_dragoman
from tests.tools.scripted import completed, scripted_agent
from tests.tools.terminal import at_terminal

HOSTILE = "\x1b]0;owned\x07\x1b[2J\x9b31m\x7f\u202e[bold]one\r\ntwo\rthree"


@pytest.fixture(autouse=True)
def own_signals():
    """`call` takes over the signals of the process that it runs in."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


def test_a_pause_is_answered_at_the_terminal(a2a10_peer, tmp_path):
    with at_terminal(tmp_path, "call", a2a10_peer.url, "ask") as terminal:
        terminal.expect("what is your answer?")
        terminal.type("blå\n")
        assert terminal.exit_code() == 0
        assert terminal.screen.count("blå") == 2  # as typed, and as the agent returns it


@pytest.mark.parametrize(("command", "shown"), [("hold", "before "), ("ask", "what is your answer?")])
def test_ctrl_c_cancels_the_task(a2a10_peer, tmp_path, marker, command, shown):
    with at_terminal(tmp_path, "call", a2a10_peer.url, command, marker) as terminal:
        terminal.expect(shown)
        terminal.type("\x03")
        assert terminal.exit_code() == 130
        assert "is canceled" in terminal.screen
    assert a2a10_peer.cancels(marker) == 1


def test_without_a_terminal_a_pause_prints_the_command_that_answers_it(cli, acp_peer):
    paused = cli("call", acp_peer.url, "--agent", "lab", "ask")
    assert (paused.exit_code, paused.stdout) == (3, "")
    _, *arguments = shlex.split(paused.stderr.partition("answer: ")[2].replace("ANSWER", "green"))
    answered = cli(*arguments)
    assert (answered.exit_code, answered.stdout) == (0, "green\n")


def test_a_thread_goes_on_in_the_next_command(cli, a2a10_peer):
    first = json.loads(cli("call", a2a10_peer.url, "turns", "--json").stdout)
    assert cli("call", a2a10_peer.url, "turns", "--thread", first["thread"]).stdout == "2\n"


def test_standard_input_is_the_text(acp_peer):
    result = run_dragoman("call", acp_peer.url, "--agent", "shout", input="\ufeffgrüß\ndich\n")
    assert (result.returncode, result.stdout, result.stderr) == (0, "GRÜSS\nDICH\n", "")
    assert run_dragoman("call", acp_peer.url, "--agent", "shout", "see", "-", input="this").stdout == "SEE\n\nTHIS\n"


def test_a_terminal_that_lacks_a_character_shows_its_code(acp_peer):
    result = run_dragoman("call", f"{acp_peer.url}/solo", "say 語", env={"PYTHONIOENCODING": "latin-1"})
    assert (result.returncode, result.stdout) == (0, "\\u8a9e\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_and_files_go_and_come_back(cli, acp_peer, tmp_path, encoding):
    (tmp_path / "in.json").write_text('{"n": 12345678901234567890, "s": "é"}\r\n', encoding=encoding)
    (tmp_path / "a.png").write_bytes(b"\0\xff")
    result = cli("call", f"{acp_peer.url}/solo", "echo", "-d", "in.json", "-f", "a.png", "--json")
    text, data, file = json.loads(result.stdout)["output"]
    assert (text, data) == ({"text": "echo"}, {"data": {"n": 12345678901234567890, "s": "é"}})
    assert (file["file"], file["media_type"]) == ("dragoman-output/a.png", "image/png")
    assert (tmp_path / file["file"]).read_bytes() == b"\0\xff"


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("../../up.txt", "up.txt"),
        ("C:\\Windows\\a b.ini", "a_b.ini"),
        (".bashrc", "bashrc"),
        ("-rf", "rf"),
        ("..", "output.png"),
        ("a\x1b\0\n$(x).png", "a_x_.png"),
        ("é" * 500 + ".png", "é" * 48 + ".png"),
    ],
)
def test_a_file_is_saved_under_a_safe_name_and_replaces_nothing(tmp_path, name, saved):
    first, second = (save(File(content, name, "image/png"), tmp_path) for content in (b"1", b"2"))
    assert (first, second.parent) == (tmp_path / saved, tmp_path)
    assert (first.read_bytes(), second.read_bytes()) == (b"1", b"2")


def test_control_characters_do_not_reach_the_terminal(cli):
    failure = 200, completed()[1] | {"status": "failed", "error": {"code": "server_error", "message": HOSTILE}}
    with scripted_agent(*[completed({"content": HOSTILE})] * 2, failure, description=HOSTILE) as (url, _):
        plain, as_json, failed = cli("call", url, "Hi"), cli("call", url, "Hi", "--json"), cli("call", url, "Hi")
        inspected = cli("inspect", url)
    for result in (plain, as_json, failed, inspected):
        assert "[bold]one" in result.output
        assert result.output_bytes.decode().replace("\n", "").isprintable()
    assert json.loads(as_json.stdout)["text"] == HOSTILE


def test_exit_codes_tell_whether_the_agent_may_have_acted(cli, a2a10_peer, marker):
    failed = cli("call", a2a10_peer.url, "fail")
    assert (failed.exit_code, failed.stdout) == (1, "")
    assert "failed on request" in failed.stderr
    late = cli("call", a2a10_peer.url, "sleep", marker, "--timeout", "2", "--json")
    assert (late.exit_code, json.loads(late.stdout)["state"], a2a10_peer.cancels(marker)) == (1, "canceled", 1)
    for arguments, said in [
        ((f"127.0.0.1:{free_port()}", "Hi"), "connection was refused"),
        ((f"{a2a10_peer.url}/bearer", "Hi"), "--bearer"),
        ((a2a10_peer.url, "--data", '{"a": }'), ":1:7: not valid JSON"),
        ((a2a10_peer.url, "--file", "missing.pdf"), "missing.pdf: No such file"),
        ((a2a10_peer.url, "Hi", "--header", "secret"), "NAME: VALUE"),
        ((a2a10_peer.url,), "nothing to send"),
    ]:
        result = cli("call", *arguments)
        assert (result.exit_code, said in result.stderr) == (2, True), result.stderr
