"""`dragoman call`"""

import asyncio
import os
import shlex
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import msgspec

from dragoman.cli.documents import read_document
from dragoman.cli.reaching import credential_options, echo_json, explain, one_line
from dragoman.cli.running import CannotRun, printable, run, stop_signal
from dragoman.cli.screen import Screen, save, summary
from dragoman.client import Client, Data, DragomanError, File, Link, Task
from dragoman.client.client import Options
from dragoman.client.content import Part, read_parts

_FAILED, _NOT_SENT, _PAUSED, _INTERRUPTED = 1, 2, 3, 130


@click.command("call")
@click.argument("url")
@click.argument("words", metavar="[TEXT]...", nargs=-1)
@click.option(
    "--data", "-d", metavar="JSON|FILE", multiple=True, help="JSON to send: itself, a file, or - for standard input."
)
@click.option("--file", "-f", "files", metavar="FILE|URL", multiple=True, help="A file to attach, or a link to one.")
@click.option("--agent", metavar="NAME", help="The agent, where the URL has several.")
@click.option("--skill", metavar="ID", help="The skill, where the agent has several.")
@click.option("--thread", metavar="ID", help="Go on in this conversation.")
@click.option("--task", metavar="ID", help="Answer this paused task.")
@click.option("--idempotency-key", metavar="KEY", help="Lets a gateway know a repeated call.")
@click.option(
    "--out",
    type=Path,
    default="dragoman-output",
    show_default=True,
    metavar="DIR",
    help="Where files from the agent are saved.",
)
@click.option(
    "--timeout", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Cancel the task after this long."
)
@credential_options
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, and ask nothing.")
def command(url: str, words: tuple[str, ...], data: tuple[str, ...], files: tuple[str, ...], **given: Any) -> None:
    """Send a message to an agent of any protocol, and stream its answer.

    Standard input is the text if there is no other content, and follows TEXT if - is given too. When the agent
    pauses, you are asked at the terminal. Ctrl-C cancels the task.

    \b
      dragoman call localhost:8000 "Summarise this" --file report.pdf
      dragoman call localhost:8700/a2a/invoices --data invoice.json --json

    Exits with 0 if the task completed, 1 if it did not, 2 if the agent certainly did not get the message, 3 if the
    task is paused, and 130 after Ctrl-C.
    """
    parts = _message(words, data, files)
    client = Client(url, given["agent"], retries=0, bearer=given["bearer"], headers=given["headers"])
    options = Options(
        task=given["task"], thread=given["thread"], skill=given["skill"], idempotency_key=given["idempotency_key"]
    )
    again = ["dragoman", "call", url, *(f"--{name}={given[name]}" for name in ("agent", "skill") if given[name])]
    conversation = _Conversation(client, Screen(given["out"]), given["out"], given["as_json"], again)
    sys.exit(run(conversation.hold(parts, options, given["timeout"])))


def _message(words: tuple[str, ...], data: tuple[str, ...], files: tuple[str, ...]) -> list[Part]:
    text = " ".join(word for word in words if word != "-")
    if text != text.encode(errors="replace").decode():
        raise CannotRun("TEXT is not valid text in this terminal's encoding.")
    if "-" in words or not (words or data or files or sys.stdin.isatty()):
        text = "\n\n".join(filter(None, [text, read_document("-", as_text=True).part.text]))
    parts: list[Part] = [text] if text else []
    parts += [Data(read_document(source.removeprefix("@"), as_text=None).part.data.decode().strip()) for source in data]
    try:
        parts += [Link(file) if file.startswith(("http://", "https://")) else File.read(file) for file in files]
    except OSError as error:
        raise CannotRun(f"{error.filename}: {error.strerror}") from error
    if not parts:
        raise click.UsageError("There is nothing to send. Give TEXT, --data, --file or standard input.")
    return parts


@dataclass
class _Conversation:
    client: Client
    screen: Screen
    folder: Path
    as_json: bool
    again: list[str]  # the start of the command that answers a pause
    protocol: str | None = None  # known once the message is about to leave
    task: Task | None = None
    error: DragomanError | None = None

    async def hold(self, parts: list[Part], options: Options, timeout: float | None) -> int:
        """Returns the exit code."""
        interrupted = asyncio.create_task(stop_signal().wait())
        async with self.client:
            talk = asyncio.create_task(self._talk(parts, options))
            await asyncio.wait([talk, interrupted], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if talk.done():
                talk.result()
                return self._report()
            await self._cancel(talk, "Interrupted." if interrupted.done() else f"No result after {timeout:g} s.")
            self._report()
            return _INTERRUPTED if interrupted.done() else _FAILED

    async def _talk(self, parts: list[Part], options: Options) -> None:
        try:
            info = await self.client.describe()
            if info.takes_history and options.get("thread"):
                self.screen.note("This agent is handed a thread's earlier turns only by a gateway that stays running.")
            self.protocol = info.protocol
            while True:
                async for update in self.client.stream(*parts, **options):
                    if isinstance(update, Task):
                        self.task = update
                    elif not self.as_json:
                        self.screen.show(update)
                assert self.task is not None
                if not self.task.paused or (answer := await self._ask(self.task)) is None:
                    return
                parts, options = [answer], Options(task=self.task, skill=options.get("skill"))
        except DragomanError as error:
            self.error, self.task = error, error.task or self.task

    async def _ask(self, task: Task) -> str | None:
        if self.as_json:
            return None
        self.screen.end_line()
        question = summary(read_parts(task.ir.status.message.parts)) or f"The task is {task.state}."
        click.secho(printable(question), bold=True, err=True)
        if not sys.stdin.isatty():
            return None
        click.echo("> ", nl=False, err=True)
        return await _read_line()

    async def _cancel(self, talk: asyncio.Task[None], why: str) -> None:
        while self.protocol is not None and self.task is None and not talk.done():  # the task is about to be known
            await asyncio.wait([talk], timeout=0.02)
        talk.cancel()
        with suppress(asyncio.CancelledError):
            await talk
        if self.task is None or self.task.ended:
            return self.screen.note(why)
        self.screen.note(f"{why} Cancelling the task; Ctrl-C leaves without waiting.")
        try:
            self.task = await self.client.cancel(self.task)
        except DragomanError as error:
            self.error = error
        return None

    def _report(self) -> int:
        task, error = self.task, self.error
        if self.as_json:
            echo_json(self._document())
        elif error is not None:
            self.screen.end_line()
            click.echo(f"{click.style('Error', fg='red', bold=True)}: {explain(error.fields())}", err=True)
        elif task is not None and task.paused and (self.protocol or "").startswith(("MCP", "MPL")):
            self.screen.note("The task is paused. This protocol cannot look it up later, so answer at a terminal.")
        elif task is not None and task.paused:
            answer = shlex.join([*self.again, f"--task={one_line(task.id)}"])
            self.screen.note(f"The task waits for an answer: {answer} ANSWER")
        elif task is not None and task.state != "completed":
            self.screen.note(f"The task {one_line(task.id)} is {task.state}.")
        self.screen.end_line()
        if error is not None:
            return _FAILED if error.maybe_delivered else _NOT_SENT
        return 0 if task and task.state == "completed" else _PAUSED if task and task.paused else _FAILED

    def _document(self) -> dict[str, object]:
        document: dict[str, object] = {"error": self.error.fields() if self.error else None}
        if (task := self.task) is None:
            return document
        return {
            "id": task.id,
            "thread": task.thread,
            "state": task.state,
            "message": summary(read_parts(task.ir.status.message.parts)),
            "text": task.text,
            "output": [self._part_document(part) for part in task.output],
            "input_hash": task.input_hash,
            "output_hash": task.output_hash,
            "terminal_reason": task.terminal_reason,
        } | document

    def _part_document(self, part: Part) -> dict[str, object]:
        match part:
            case Data():
                return {"data": msgspec.Raw(part.json)}
            case File():
                return {"file": str(save(part, self.folder)), "name": part.name, "media_type": part.media_type}
            case Link():
                return {"url": part.url, "name": part.name, "media_type": part.media_type}
        return {"text": part}


async def _read_line() -> str | None:
    """A line from the terminal, or None at its end. The thread holds no lock, so the process can exit under it."""
    line = Future[bytes]()
    line.set_running_or_notify_cancel()
    threading.Thread(target=lambda: line.set_result(os.read(sys.stdin.fileno(), 1 << 16)), daemon=True).start()
    typed = await asyncio.wrap_future(line)
    return typed.decode(sys.stdin.encoding, "replace").rstrip("\r\n") if typed else None
