"""Past calls, as fixtures for `dragoman verify`."""

import os
import re
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_URL, uuid5

import msgspec

from dragoman.admin import shapes
from dragoman.cli.running import CannotRun
from dragoman.cli.tasks.api import Api, RefusedError, parts_in, task_path
from dragoman.cli.verify.fixtures import EXPECTATIONS, FIXTURES, MANIFEST, read_json, read_state
from dragoman.errors import CATALOGUE
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.acp.codec.requests import encode_create


async def export(api: Api, folder: Path, filters: dict[str, str | None], limit: int) -> dict[str, Any]:
    found: list[tuple[shapes.Task, str]] = []
    left_out = 0
    async for summary in api.search(filters):
        task = await api.task(summary.id)
        if state := await _first_answer(api, task):
            found.append((task, state))
        else:
            left_out += 1
        if len(found) == limit:
            break
    if not found:
        raise RefusedError("There is no task to export. Only those that their agent has answered are exported.")
    if len(agents := sorted({task.agent for task, _ in found})) > 1:
        raise CannotRun(f"Fixtures are for one agent. Choose with --agent: {', '.join(agents)}.")

    known = (await api.read("/agents", shapes.Agents)).agents
    skills = [{"name": skill.id} for agent in known if agent.name == agents[0] for skill in agent.skills]
    listing = folder / FIXTURES / EXPECTATIONS
    expectations = read_json(listing, dict[str, Any]) if listing.exists() else {}
    paths = []
    for task, state in found:
        # In order of time, so that a thread is replayed in its order.
        name = f"{task.created_at:%Y%m%dT%H%M%S%f}-{re.sub(r'[^0-9A-Za-z]', '', task.id)[-8:]}.json"
        expectations.setdefault(name, {"expected_state": read_state(state).removeprefix("TASK_STATE_")})
        paths.append(path := folder / FIXTURES / name)
        _write_new(path, _fixture(task))
    _write_new(folder / MANIFEST, msgspec.json.encode({"name": agents[0], "skills": skills}))
    _write(listing, msgspec.json.encode(expectations))
    return {"agent": agents[0], "fixtures": sorted(map(str, paths)), "left_out": left_out}


async def _first_answer(api: Api, task: shapes.Task) -> str:
    """The state in which the agent left the opening message; empty if a replay could not be held to it."""
    log = await api.read(f"{task_path(task.id)}/events", shapes.Events)
    for event in log.events if task.input else ():
        if isinstance(event, shapes.StatusChanged) and event.state not in ("submitted", "working"):
            error = event.outcome.error if event.outcome else None
            not_the_agents = error and error.code in CATALOGUE and error.code not in ("run_failed", "skill_required")
            return "" if event.state == "canceled" or not_the_agents else event.state
    return ""


def _fixture(task: shapes.Task) -> bytes:
    request = ir.SendRequest(skill=task.skill, config=bytes(task.config or b""))
    for message in task.input:
        role = ir.ROLE_AGENT if message.role == "agent" else ir.ROLE_USER
        request.messages.add(
            role=role, parts=parts_in(message), metadata=bytes(message.metadata or b""), extensions=message.extensions
        )
    return encode_create(task.agent, request, str(uuid5(NAMESPACE_URL, f"{task.caller}/{task.thread}")))


def _write_new(path: Path, document: bytes) -> None:
    """A file that is there may have been edited since."""
    if not path.exists():
        _write(path, document)


def _write(path: Path, document: bytes) -> None:
    """Only its owner may read it, like the store that it came from."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(msgspec.json.format(document) + b"\n")
    except OSError as error:
        raise CannotRun(f"Cannot write {path}: {error.strerror}.") from error
