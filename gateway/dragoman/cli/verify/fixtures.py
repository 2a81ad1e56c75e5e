"""A folder of saved ACP request bodies, in the layout of NovaOS's `migrate verify`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import click
import msgspec
from msgspec import Raw, Struct

from dragoman.cli.documents import read_document
from dragoman.cli.running import CannotRun
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.back.novaos_input import CONTEXT_KEY
from dragoman_adapters.acp.codec.requests import decode_create
from dragoman_adapters.wire import json

T = TypeVar("T")

FIXTURES = Path("tests", "test-data")
EXPECTATIONS = "verify.json"
MANIFEST = "manifest.json"

MESSAGE_ONLY = "MESSAGE_ONLY"  # the agent answers with a bare message, and makes no task
COMPLETED = "TASK_STATE_COMPLETED"
_STATES = [name.removeprefix("STATE_") for name, number in ir.State.items() if number]
_ACP_STATES = {"CREATED": "SUBMITTED", "IN_PROGRESS": "WORKING", "AWAITING": "INPUT_REQUIRED", "CANCELLED": "CANCELED"}


class Expectation(Struct, omit_defaults=True):
    expected_state: str | None = None
    skill: str | None = None
    stream: bool | None = None


class _Skill(Struct):
    name: str | None = None
    id: str | None = None


class _Manifest(Struct):
    name: str | None = None
    skills: list[_Skill | str] = []


class _Extras(Struct):
    """What a fixture may have beyond an ACP request."""

    skill: str | None = None
    context: dict[str, Raw] | None = None


@dataclass
class Fixture:
    path: str  # from the suite's folder
    request: ir.SendRequest  # `agent` is the body's `agent_name`, if it has one
    expected_state: str
    stream: bool


@dataclass
class Suite:
    name: str
    skills: list[str] | None  # those of the manifest
    fixtures: list[Fixture] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_state(text: str) -> str:
    """A state by A2A's name or ACP's, in any case, as A2A 1.0 writes it."""
    name = "_".join(text.upper().replace("-", " ").split()).removeprefix("TASK_STATE_")
    if name == MESSAGE_ONLY:
        return name
    if (name := _ACP_STATES.get(name, name)) not in _STATES:
        raise ValueError(f"{text!r} is not a state. Use one of {', '.join(_STATES)}.")
    return f"TASK_STATE_{name}"


def read_json(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(read_document(str(path), as_text=None).part.data, type=kind)
    except msgspec.ValidationError as error:
        raise CannotRun(f"{path}: {error}") from error


def read_suite(root: Path, needs_manifest: bool) -> Suite:
    if root.resolve().parts[-2:] == FIXTURES.parts:
        root = root.resolve().parents[1]
    if not (folder := root / FIXTURES).is_dir():
        raise CannotRun(f"{folder} is not a folder. Saved ACP requests go there; `dragoman tasks export` makes some.")
    suite = _read_manifest(root) if needs_manifest else Suite(root.resolve().name, None)
    expectations = _read_expectations(folder / EXPECTATIONS, suite)
    threads: dict[str, str] = {}
    for path in sorted(folder.iterdir()):
        if path.name == EXPECTATIONS or path.name.startswith(".") or path.is_dir():
            continue
        expectation = expectations.pop(path.name, Expectation())
        try:
            request = _read_request(path, expectation.skill)
        except click.ClickException:
            if path.suffix.lower() == ".json":
                raise
            suite.warnings.append(f"{path} is no ACP request, and is left out.")
            continue
        if not request.skill and suite.skills and len(suite.skills) == 1:
            request.skill = suite.skills[0]
        if request.context_id:  # fixtures of one session stay one conversation, but never join the real one
            request.context_id = threads.setdefault(request.context_id, str(uuid4()))
        name = (FIXTURES / path.name).as_posix()
        suite.fixtures.append(Fixture(name, request, expectation.expected_state or COMPLETED, bool(expectation.stream)))
    suite.warnings += [f"{folder / EXPECTATIONS} names {name!r}, which is no fixture." for name in expectations]
    if not suite.fixtures:
        raise CannotRun(f"{folder} has no fixtures.")
    return suite


def _read_manifest(root: Path) -> Suite:
    if not (path := root / MANIFEST).exists():
        raise CannotRun(f'{path} is missing. Write one, such as {{"skills": [{{"name": "…"}}]}}, or add --no-manifest.')
    manifest = read_json(path, _Manifest)
    skills = [skill if isinstance(skill, str) else skill.name or skill.id or "" for skill in manifest.skills]
    if "" in skills:
        raise CannotRun(f"{path}: skills[{skills.index('')}] has no `name`.")
    return Suite(manifest.name or root.resolve().name, list(dict.fromkeys(skills)))


def _read_expectations(path: Path, suite: Suite) -> dict[str, Expectation]:
    expectations = {}
    for name, entry in (read_json(path, dict[str, Any]) if path.exists() else {}).items():
        try:
            expectations[name] = expectation = msgspec.convert(entry, Expectation, strict=False)
            expectation.expected_state = read_state(expectation.expected_state or COMPLETED)
        except (msgspec.ValidationError, ValueError) as error:
            raise CannotRun(f"{path}: {name}: {error}") from error
        known = Expectation.__struct_fields__
        suite.warnings += [
            f"{path}: {name}: {key!r} is none of {', '.join(known)}." for key in entry if key not in known
        ]
    return expectations


def _read_request(path: Path, skill: str | None) -> ir.SendRequest:
    members = read_json(path, dict[str, Raw])
    try:
        body = json.encode(
            {"agent_name": "", **{key: value for key, value in members.items() if bytes(value) != b"null"}}
        )
        request, _ = decode_create(body)
        extras = msgspec.json.decode(body, type=_Extras)
    except (json.WireError, msgspec.ValidationError) as error:
        raise CannotRun(f"{path}: not an ACP request: {error}") from error
    request.skill = skill or extras.skill or request.skill
    if "skill" in json.members(request.config):
        request.config = _with(request.config, {"skill": request.skill})
    if extras.context:
        request.metadata = _with(request.metadata, {CONTEXT_KEY: extras.context})
    return request


def _with(document: bytes, members: Mapping[str, object]) -> bytes:
    return json.encode({**json.members(document), **members})
