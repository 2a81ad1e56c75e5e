"""A task's events, as updates that a program can print one after another."""

from collections.abc import Iterator
from dataclasses import dataclass

from dragoman.client.content import Part, read_parts, text_in
from dragoman.lifecycle import RUNNING
from dragoman.v1 import ir_pb2 as ir


@dataclass(frozen=True, slots=True)
class Chunk:
    """More of one output. With `replaces`, the agent has taken back what it sent of that output before."""

    artifact_id: str
    parts: tuple[Part, ...]
    replaces: bool = False

    @property
    def text(self) -> str:
        return text_in(self.parts)


@dataclass(frozen=True, slots=True)
class Progress:
    """What the agent says while it works. It is no part of the output."""

    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return text_in(self.parts)


class Updates:
    """Many agents close a stream by sending the whole output again. Only what is new comes out of here."""

    def __init__(self, opening: ir.Task) -> None:
        self._seen = {artifact.artifact_id: list(artifact.parts) for artifact in opening.artifacts}

    def of(self, event: ir.Event) -> Iterator[Chunk | Progress]:
        status = event.status.status
        if event.HasField("artifact"):
            chunk = self._chunk(event.artifact)
            if chunk.parts or chunk.replaces:
                yield chunk
        elif parts := read_parts(status.message.parts):
            if status.state in RUNNING:
                yield Progress(parts)
            elif status.state == ir.STATE_COMPLETED and not any(self._seen.values()):
                yield Chunk("", parts)  # without artifacts, the last word is the output

    def _chunk(self, update: ir.ArtifactUpdate) -> Chunk:
        artifact_id, parts = update.artifact.artifact_id, [] if update.withdrawn else list(update.artifact.parts)
        if update.append:
            self._seen.setdefault(artifact_id, []).extend(parts)
            return Chunk(artifact_id, read_parts(parts))
        before, after = read_parts(self._seen.get(artifact_id, ())), read_parts(parts)
        self._seen[artifact_id] = parts
        added = _added(before, after)
        return Chunk(artifact_id, after, replaces=True) if added is None else Chunk(artifact_id, added)


def _added(before: tuple[Part, ...], after: tuple[Part, ...]) -> tuple[Part, ...] | None:
    """What `after` has beyond `before`; None if it does not begin with it."""
    count = len(before)
    if after[:count] == before:
        return after[count:]
    if len(after) >= count and after[: count - 1] == before[:-1]:
        old, new = before[-1], after[count - 1]
        if isinstance(old, str) and isinstance(new, str) and new.startswith(old):
            return (new[len(old) :], *after[count:])
    return None
