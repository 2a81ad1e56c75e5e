import os
import re
import signal
import subprocess
import sys

import httpx
from a2a.client import create_client
from a2a.types import Message, Part, Role, SendMessageRequest, TaskState

from tests.harness import Process, free_port, run_dragoman, wait_until
from tests.tools.terminal import at_terminal

SHOWN = ("You said: Hello from", "Booked: a table for 4.", "ANY CALLER", '"total": 150.5', "FIDELITY at /amounts/1")


def answers(url):
    try:
        return httpx.get(f"{url}/readyz", trust_env=False).is_success
    except httpx.TransportError:
        return False


def test_without_a_terminal_it_returns_and_its_commands_can_be_pasted(tmp_path):
    demo = run_dragoman("demo", env={"DRAGOMAN_ADMIN_TOKEN": "the-users-own-token"})
    assert demo.returncode == 0, demo.stdout
    url, pid = re.search(r"is at (\S+),", demo.stdout)[1], int(re.search(r"kill (\d+)", demo.stdout)[1])
    try:
        assert [text for text in SHOWN if text not in demo.stdout] == []
        commands = demo.stdout.partition("Try it yourself\n")[2].partition("\n\n")[0].replace("\\\n", "").splitlines()
        pasted = [
            subprocess.run(line, shell=True, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            for line in commands
        ]
        assert [result.returncode for result in pasted] == [0] * len(commands)
        for result, text in zip(pasted, ("Hello", "You said: Hi there", "org.example.Invoice.v1"), strict=True):
            assert text in result.stdout
        token = re.search(r"#token=(\S+)", demo.stdout)[1]
        listed = httpx.get(f"{url}/api/v1/tasks", headers={"Authorization": f"Bearer {token}"}, trust_env=False)
        assert listed.json()["tasks"] and token != "the-users-own-token"
    finally:
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not answers(url))


def test_once_leaves_nothing_running():
    demo = run_dragoman("demo", "--once")
    assert (demo.returncode, demo.stderr, SHOWN[-1] in demo.stdout) == (0, "", True)
    assert not answers(re.search(r"is at (\S+),", demo.stdout)[1])


def test_at_a_terminal_it_serves_until_ctrl_c(tmp_path):
    port = free_port()
    with at_terminal(tmp_path, "demo", "--listen", str(port)) as terminal:
        terminal.expect("Ctrl-C")
        assert answers(f"http://127.0.0.1:{port}")
        terminal.type("\x03")
        assert terminal.exit_code() == 0
    assert list(tmp_path.iterdir()) == []


async def test_the_sample_agent_runs_alone_and_the_a2a_sdk_can_call_it():
    url = f"http://127.0.0.1:{free_port()}"
    command = [sys.executable, "-m", "dragoman.demo.agent", "--listen", url.removeprefix("http://")]
    with Process("sample agent", command, ready_url=f"{url}/.well-known/agent-card.json") as agent:
        client = await create_client(url)
        message = Message(message_id="1", role=Role.ROLE_USER, parts=[Part(text="Hi")])
        frames = [frame async for frame in client.send_message(SendMessageRequest(message=message))]
        await client.close()
        assert "".join(part.text for frame in frames for part in frame.artifact_update.artifact.parts) == "You said: Hi"
        assert frames[-1].status_update.status.state == TaskState.TASK_STATE_COMPLETED
        assert agent.stop() == 0
