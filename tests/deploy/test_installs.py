"""Dragoman installed outside the checkout: as a wheel by the Dockerfile's commands, and from git."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.deploy.containers import BUILD, ENTRYPOINT, IMAGE, IMAGE_ENV
from tests.harness import ROOT, Process, free_port, program, require
from tests.harness.acp_calls import run, text_of
from tests.harness.process import http

pytestmark = pytest.mark.timeout(600)

PREFIX = "/opt/dragoman"
USER, GROUP = map(int, IMAGE["USER"].split(":"))
IS_ROOT = os.geteuid() == 0
# Root's own Python may be in a home folder that nobody else can read.
PYTHON = "/usr/bin/python3" if IS_ROOT else sys.executable


def shell(script, folder):
    # `python` makes environments from PYTHON, and runs the tests' pip, since PYTHON may have none.
    python = f'python() {{ if [ "$2" = venv ]; then "{PYTHON}" "$@"; else "{sys.executable}" "$@"; fi; }}; '
    result = subprocess.run(python + script, shell=True, cwd=folder, capture_output=True, text=True, umask=0o022)
    assert result.returncode == 0, result.stdout + result.stderr


def build_image(root):
    (build := root / "build").mkdir(parents=True)
    admitted = (ROOT / ".dockerignore").read_text().split()
    for instruction, argument in BUILD:
        if instruction == "COPY":
            *sources, target = argument.split()
            for source in sources:
                assert f"!{source}" in admitted
                (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, build / target)
        elif instruction == "RUN":
            shell(argument.replace(PREFIX, f"{root}{PREFIX}"), build)
    shutil.rmtree(build)


def install_from_git(root):
    root.mkdir()
    shell(f"python -m venv --without-pip .{PREFIX}", root)
    shell(f"python -m pip --python .{PREFIX}/bin/python install --no-compile git+{ROOT.as_uri()}", root)


@pytest.fixture(scope="session")
def installs():
    require((ROOT / ".git").exists() and shutil.which("git"), "this is not a git checkout")
    is_recent = [PYTHON, "-c", "import sys, venv; assert sys.version_info >= (3, 11)"]
    require(shutil.which(PYTHON) and subprocess.run(is_recent).returncode == 0, f"{PYTHON} is not 3.11 or newer")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        os.chmod(folder, 0o755)
        roots = {"image": Path(folder, "image"), "git": Path(folder, "git")}
        for job in [pool.submit(build_image, roots["image"]), pool.submit(install_from_git, roots["git"])]:
            job.result()
        for root in roots.values():
            (root / "data").mkdir()
            if IS_ROOT:
                os.chown(root / "data", USER, GROUP)
        yield roots


@pytest.fixture(params=["image", "git"])
def root(request, installs):
    return installs[request.param]


def dragoman(root, *arguments, port=0):
    """The image's start command: its user, its variables and no others."""
    env = IMAGE_ENV | {
        "PATH": f"{root}{IMAGE_ENV['PATH']}".replace("$PATH", os.defpath),
        "XDG_STATE_HOME": f"{root}{IMAGE_ENV['XDG_STATE_HOME']}",
        "DRAGOMAN_LISTEN": f"127.0.0.1:{port}",
    }
    user = [program("setpriv"), f"--reuid={USER}", f"--regid={GROUP}", "--clear-groups"] if IS_ROOT else []
    return [*user, "env", "-i", "-C", "/", *(f"{name}={value}" for name, value in env.items()), *ENTRYPOINT, *arguments]


def test_the_demo_runs(root):
    result = subprocess.run(dragoman(root, "demo", "--once"), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "You said:" in result.stdout


def test_it_serves_an_agent_and_the_console(root, a2a10_peer):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = dragoman(root, "serve", f"lab={a2a10_peer.url}/jsonrpc", "--grpc-listen", free_port(), port=port)
    static = ROOT / "gateway/dragoman/console/static"
    with Process("installed gateway", command, ready_url=f"{url}/readyz") as gateway:
        assert text_of(run(url, "say hello").json()) == "hello"
        assert "<html" in http.get(f"{url}/console/").text
        assert {http.get(f"{url}/console/{file.name}").status_code for file in static.iterdir()} == {200}
        assert gateway.stop() == 0
    assert (root / "data/dragoman/store.db").stat().st_uid != 0
