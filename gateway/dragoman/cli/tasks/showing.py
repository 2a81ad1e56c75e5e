"""Tasks and their events, for a person."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from click import style

from dragoman.admin import shapes
from dragoman.cli.reaching import one_line
from dragoman.cli.running import printable
from dragoman.cli.screen import Screen, summary
from dragoman.cli.tasks.api import parts_in
from dragoman.client.content import read_parts
from dragoman.client.updates import Updates
from dragoman.v1 import ir_pb2 as ir

_COLOURS = {
    "completed": "green",
    "failed": "red",
    "rejected": "red",
    "input-required": "yellow",
    "auth-required": "yellow",
}


def table(tasks: Sequence[shapes.TaskSummary]) -> Iterator[str]:
    rows = [["ID", "STATE", "AGENT", "CALLER", "OVER", "UPDATED"]]
    for task in tasks:
        rows.append(
            [*map(one_line, (task.id, task.state, task.agent, task.caller, task.front)), _time(task.updated_at)]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for position, row in enumerate(rows):
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        cells[1] = style(cells[1], fg=_COLOURS.get(row[1]))
        yield "  ".join(cells) if position else style("  ".join(map(str.ljust, row, widths)).rstrip(), dim=True)


def details(task: shapes.Task) -> Iterator[str]:
    outcome = task.outcome
    yield f"{style(one_line(task.id), bold=True)}  {style(task.state, fg=_COLOURS.get(task.state))}"
    facts = {
        "agent": f"{task.agent} at {task.instance}",
        "skill": task.skill,
        "caller": f"{task.caller}, over {task.front}",
        "thread": task.thread,
        "created": _time(task.created_at),
        "updated": f"{_time(task.updated_at)}, {(task.updated_at - task.created_at).total_seconds():.3f} s later",
        "input hash": outcome.input_hash,
        "output hash": outcome.output_hash,
        "ended by": outcome.terminal_reason,
    }
    if error := outcome.error:
        facts |= {"error": f"{error.message} ({error.code})", "request": error.request_id, "reference": error.reference}
    if report := outcome.report:
        failures = " ".join(failure.message for check in report.checks for failure in check.failures)
        facts["contract"] = f"{'meets' if report.meets_profile else 'misses'} {report.profile}. {failures}"
    yield from (_row(label, one_line(text)) for label, text in facts.items() if text)
    yield ""
    yield from (_row(message.role, _said(message)) for message in (*task.input, *task.history))
    yield from (_row("output", _said(artifact)) for artifact in task.artifacts)
    if task.message:
        yield _row(task.message.role, _said(task.message))


class Follower:
    """Shows a task's events one by one."""

    def __init__(self) -> None:
        self.screen = Screen(None)
        self._updates = Updates(ir.Task())

    def show(self, event: shapes.Event) -> None:
        match event:
            case shapes.Opened():
                for message in event.messages:
                    self.show(shapes.Answered(event.position, message))
                for artifact in event.artifacts:
                    self.show(shapes.ArtifactChanged(event.position, artifact))
            case shapes.Answered():
                self.screen.note(f"{event.message.role}: {_said(event.message)}")
            case shapes.ArtifactChanged():
                changed = ir.Artifact(artifact_id=event.artifact.id, parts=parts_in(event.artifact))
                change = ir.ArtifactUpdate(artifact=changed, append=event.append, withdrawn=event.withdrawn)
                for update in self._updates.of(ir.Event(artifact=change)):
                    self.screen.show(update)
            case shapes.StatusChanged():
                self.screen.note(f"{_time(event.time)} {event.state}: {_said(event.message)}".removesuffix(": "))


def _said(holder: shapes.Message | shapes.Artifact | None) -> str:
    return summary(read_parts(parts_in(holder)))


def _row(label: str, text: str) -> str:
    return f"  {style(label.ljust(13), dim=True)}" + printable(text).replace("\n", "\n" + " " * 15)


def _time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"
