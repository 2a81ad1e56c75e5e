"""Shows a task's output as it comes: the output on standard output, and all else on standard error."""

import mimetypes
import re
import sys
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import click

from dragoman.cli.running import CannotRun, printable
from dragoman.client import Chunk, Data, File, Link, Progress
from dragoman.client.content import Part


class Screen:
    def __init__(self, folder: Path | None) -> None:
        """Files are saved in `folder`, or only named if there is none."""
        self._folder = folder
        self._line_is_open = False
        self._artifact_id = ""
        self._held_return = ""

    def show(self, update: Chunk | Progress) -> None:
        if isinstance(update, Progress):
            return self.note(summary(update.parts))
        if update.replaces:
            self.note("The agent takes that back." if not update.parts else "The agent replaces that with:")
        elif update.artifact_id != self._artifact_id:
            self.end_line()
        self._artifact_id = update.artifact_id
        for part in update.parts:
            if isinstance(part, str):
                self._write(part)
            elif isinstance(part, File) and self._folder is not None:
                self.note(f"Saved {save(part, self._folder)} ({len(part.content):,} bytes)")
            else:
                self.end_line()
                self._write(summary([part]) + "\n")
        return None

    def note(self, text: str) -> None:
        self.end_line()
        click.secho(printable(text), dim=True, err=True)

    def end_line(self) -> None:
        if self._line_is_open:
            self._write("\n")

    def _write(self, text: str) -> None:
        text = self._held_return + text  # a chunk may end between the two characters of a Windows line break
        self._held_return = "\r" if text.endswith("\r") else ""
        encoding = sys.stdout.encoding
        click.echo(printable(text.removesuffix("\r")).encode(encoding, "backslashreplace").decode(encoding), nl=False)
        self._line_is_open = not text.endswith("\n")


def summary(parts: Iterable[Part]) -> str:
    """The parts as text, in which a file is only named."""
    return " ".join(map(_summary, parts))


def _summary(part: Part) -> str:
    match part:
        case Data():
            return part.json
        case File():
            return f"[{part.name or 'file'}, {part.media_type}, {len(part.content):,} bytes]"
        case Link():
            return part.url
    return part


def save(file: File, folder: Path) -> Path:
    """The agent's name for the file is only a hint: it is never hidden, outside `folder` or over another file."""
    name = re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", file.name)[-1]).lstrip(".-").rstrip(".")
    path = Path(name or "output" + (mimetypes.guess_extension(file.media_type) or ".bin"))
    stem, suffix = path.stem[:48], path.suffix[:12]  # four bytes a character still fit a file system's limit
    numbers = count(1)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        while True:
            number = next(numbers)
            target = folder / (f"{stem}{suffix}" if number == 1 else f"{stem}-{number}{suffix}")
            try:
                with target.open("xb") as output:
                    output.write(file.content)
                return target
            except FileExistsError:
                continue
    except OSError as error:
        raise CannotRun(f"Cannot save a file in {folder}: {error.strerror}. Choose a folder with --out.") from error
