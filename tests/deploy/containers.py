"""Runs what a manifest asks for without a container: its commands, with its ports and folders moved to this machine."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

import httpx
import kubernetes_validate
import yaml

from dragoman.cli.serve import command as serve
from dragoman.config.load import load_settings
from dragoman.door.door import Door
from tests.harness import ROOT, Process, free_port, run_dragoman

DEPLOY = ROOT / "deploy"
CLOSING_SECONDS = 10  # what docs/operating.md asks for, after the drain
KUBERNETES = ("1.30", "1.37")


def read_dockerfile():
    """Each stage's instructions, as (name, argument)."""
    stages = []
    for line in (DEPLOY / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        if line.startswith("FROM "):
            stages.append([])
        if line and not line.startswith("#"):
            stages[-1].append(tuple(line.split(maxsplit=1)))
    return stages


BUILD, _final = read_dockerfile()
IMAGE = dict(_final)
IMAGE_ENV = dict(pair.split("=") for pair in shlex.split(IMAGE["ENV"]))
ENTRYPOINT = yaml.safe_load(IMAGE["ENTRYPOINT"])


def valid_manifests(text):
    """The objects by their kind. Raises if one does not fit the schemas, or has a field that they do not know."""
    objects = {document["kind"]: document for document in yaml.safe_load_all(text)}
    for version in KUBERNETES:
        for document in objects.values():
            kubernetes_validate.validate(document, version, strict=True)
    return objects


def new_caller():
    """The lines that admit a new key, and the header that carries it."""
    made = run_dragoman("key", "my-app")
    return made.stdout, {"Authorization": re.search(r"Bearer \S+", made.stderr)[0]}


def settings_in_container(arguments, env, config=None):
    """What `dragoman serve` makes of these, on the container's true addresses. Raises where it would not start."""
    assert arguments[0] == "serve"
    with patch.dict(os.environ, IMAGE_ENV | env, clear=True):
        flags = serve.make_context("serve", arguments[1:]).params
        settings = load_settings(config, flags, flags["urls"])
        Door(None, settings)
    return settings


class Host:
    """Stands in for a pod, or for a Compose network."""

    def __init__(self, root):
        self.root = root
        self.ports = {port: free_port() for port in (8000, 8700, 8701)}
        self.config = root / "etc/dragoman/dragoman.toml"
        self.config.parent.mkdir(parents=True)

    def url(self, scheme="http"):
        return f"{scheme}://127.0.0.1:{self.ports[8700]}"

    def here(self, text):
        text = re.sub(r"(?<![\w.-])(0\.0\.0\.0|agent)(?=:\d)", "127.0.0.1", text)
        text = re.sub(r"(?<=[: ])(8000|8700|8701)\b", lambda port: str(self.ports[int(port[0])]), text)
        return re.sub(r"(^|(?<==))/(data|etc/dragoman)", lambda path: f"{self.root}{path[0]}", text)

    def mount_config(self, text):
        """As the kubelet does it: each version in a folder of its own, and one link swapped."""
        folder = self.config.parent
        (version := folder / f"..{uuid4()}").mkdir()
        (version / self.config.name).write_text(self.here(text), encoding="utf-8")
        (folder / "..data_tmp").symlink_to(version.name)
        (folder / "..data_tmp").replace(folder / "..data")
        if not self.config.is_symlink():
            self.config.symlink_to(f"..data/{self.config.name}")

    def process(self, name, command, env=None):
        variables = {key: self.here(value) for key, value in IMAGE_ENV.items()} | (env or {})
        return Process(name, self._local(command), variables | {"PATH": os.environ["PATH"]})

    def succeeds(self, command):
        return subprocess.run(self._local(command), capture_output=True, timeout=30).returncode == 0

    def passes(self, probe):
        """Whether the kubelet would count this probe a success."""
        if "exec" in probe:
            return self.succeeds(probe["exec"]["command"])
        get = probe["httpGet"]
        url = f"{get.get('scheme', 'HTTP').lower()}://127.0.0.1:{self.ports[get['port']]}{get['path']}"
        try:
            return httpx.get(url, headers={"Host": "10.1.2.3:8700"}, verify=False, trust_env=False).is_success
        except httpx.TransportError:
            return False

    def _local(self, command):
        return [str(Path(sys.executable).with_name(command[0])), *map(self.here, command[1:])]
