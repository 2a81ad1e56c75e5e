"""The commands and examples in the README and the guides are run as they stand, on other ports."""

import ast
import inspect
import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

import dragoman
from tests.harness import ROOT, Process, free_port, run_dragoman
from tests.harness.process import environment

SETUP = ("scripts/demo", "scripts/test", "pip install .")  # they install, so they run in CI as steps of their own


def blocks(page, places=None):
    """The language and the text of each code block."""
    text = (ROOT / page).read_text()
    for place, url in (places or {}).items():
        text = text.replace(place, url.removeprefix("http://"))
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def follow(page, places):
    """Does what the page says, in one folder, and gives each command with its output."""
    address = f"127.0.0.1:{free_port()}"
    variables = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "DRAGOMAN_LISTEN": address}
    gateway = Process("gateway", env=variables, ready_url=f"http://{address}/readyz")
    outputs = []
    with ExitStack() as stack:
        stack.callback(gateway.close)
        for language, text in blocks(page, places | {"127.0.0.1:8700": address}):
            if language == "toml":
                (gateway.directory / "dragoman.toml").write_text(text)
                outputs.append(("toml", run_dragoman("check", gateway.directory / "dragoman.toml").stdout))
                assert outputs[-1][1].startswith("ok"), text
                continue
            for line in text.replace("\\\n", "").splitlines():
                if line.startswith("dragoman serve"):
                    gateway.command = shlex.split(line)
                    gateway.start()
                elif line.startswith(SETUP):
                    assert line.startswith("pip") or os.access(ROOT / line.split()[0], os.X_OK)
                else:
                    outputs.append((line, shell(line, gateway.directory, variables)))
    return outputs


def shell(line, folder, variables):
    options = {"cwd": folder, "env": environment(folder, variables), "stdin": subprocess.DEVNULL, "timeout": 60}
    result = subprocess.run(line, shell=True, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"
    if line.startswith("curl"):
        assert json.loads(result.stdout)["status"] == "completed"
    return result.stdout


def test_the_readme(a2a10_peer):
    outputs = follow("README.md", {"localhost:8000": a2a10_peer.url})
    assert len(outputs) >= 2
    assert all("Hello" in output for line, output in outputs if "Hello" in line)


def test_the_migration_guide(novaos_peer, acp_peer):
    outputs = follow("docs/migration.md", {"localhost:8000": novaos_peer.url, "localhost:8001": acp_peer.url})
    assert all(output == "Hello\n" for line, output in outputs if line.startswith("dragoman call"))
    assert sum("1 of 1 fixtures passed" in output for _, output in outputs) == 2
    assert " acp " in outputs[-1][1]


async def test_draining_goes_as_the_guide_says(serve, novaos_peer, acp_peer):
    async with dragoman.Client(f"acp+{acp_peer.url}", "lab") as old_server:
        turn = await old_server.send("say at the old server")
        paused = await old_server.send("ask")
    guide = blocks("docs/migration.md", {"localhost:8000": novaos_peer.url, "localhost:8001": acp_peer.url})
    gateway = serve(config=next(text for _, text in guide if "weight = 0" in text))
    async with dragoman.Client(f"acp+{gateway.url}") as caller:
        assert (await caller.answer(paused.id, "still there")).text == "still there"
        seen = (await caller.send("whoami", thread=turn.thread)).data
    assert [each["content"] for each in seen["history"]] == ["say at the old server", "at the old server"]
    assert "execution_token" in seen["context"]  # so it is NovaOS that has the session now


def test_the_python_page(a2a10_peer, capsys):
    (_, whole), *examples = blocks("docs/python.md", {"localhost:8000": a2a10_peer.url})
    exec(whole, names := {})
    for _, example in examples:
        names["asyncio"].run(eval(compile(example, "python.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names))
    assert capsys.readouterr().out.splitlines() == [
        "Hello",
        "Acme",
        "[File(name='march.csv', media_type='text/csv')]",
        "what is your answer?",
        "Four people",
        "chunk-0 chunk-1 chunk-2 canceled",
        "run_failed failed on request",
        "Hello",
    ]


def test_the_python_page_names_every_export():
    page = (ROOT / "docs/python.md").read_text()
    methods = [name for name, _ in inspect.getmembers(dragoman.Client) if not name.startswith("_")]
    assert [name for name in (*dragoman.__all__, *methods) if not re.search(rf"[`.]{name}\b", page)] == []


@pytest.fixture
def plain_adapter(tmp_path):
    """The variables of a process in which the guide's adapter is installed."""
    (_, source), (_, project) = blocks("docs/adding-a-protocol.md")
    (tmp_path / "dragoman_plain.py").write_text(source)
    (metadata := tmp_path / "dragoman_plain-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: dragoman-plain\nVersion: 1\n")
    ((group, entries),) = tomllib.loads(project)["project"]["entry-points"].items()
    (metadata / "entry_points.txt").write_text(f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in entries.items()))
    return {"PYTHONPATH": str(tmp_path)}


def test_the_adapter_of_the_guide_is_found_and_both_its_halves_work(plain_adapter, serve, acp_peer):
    gateway = serve(f"acp+{acp_peer.url}", env=plain_adapter)
    assert httpx.post(f"{gateway.url}/plain/shout", content="hi", trust_env=False).text == "HI"
    shouted = run_dragoman("call", f"plain+{gateway.url}/plain/shout", "both halves", env=plain_adapter)
    assert (shouted.returncode, shouted.stdout) == (0, "BOTH HALVES\n")
    failed = run_dragoman("call", f"plain+{gateway.url}/plain/lab", "fail", env=plain_adapter)
    assert (failed.returncode, "failed on request" in failed.stderr) == (1, True)
