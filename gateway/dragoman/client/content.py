"""What messages and outputs are made of: text, JSON, files and links."""

import json
import mimetypes
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, Self

from dragoman.errors import refusal
from dragoman.payload import is_content, is_json
from dragoman.v1 import ir_pb2 as ir


@dataclass(frozen=True, slots=True)
class Data:
    """A JSON value, kept as its source text so that no number changes."""

    json: str

    @classmethod
    def of(cls, value: Any) -> Self:
        return cls(json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")))

    @property
    def value(self) -> Any:
        return json.loads(self.json)


@dataclass(frozen=True, slots=True)
class File:
    content: bytes = field(repr=False)
    name: str = ""  # when an agent chose it, it is no safe path
    media_type: str = "application/octet-stream"

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        file = Path(path)
        media_type, compression = mimetypes.guess_type(file.name)
        known = media_type if media_type and not compression else "application/octet-stream"
        return cls(file.read_bytes(), file.name, known)


@dataclass(frozen=True, slots=True)
class Link:
    """A file by its URL. Dragoman passes it on and never fetches it."""

    url: str
    name: str = ""
    media_type: str = ""


Part = str | Data | File | Link
Content = Part | Mapping[str, Any] | PathLike[str]  # a mapping is sent as JSON, and a path as that file


def write_part(content: Content) -> ir.Part:
    match content:
        case str():
            return ir.Part(text=content)
        case Data() if is_json(content.json):
            return ir.Part(data=content.json.encode())
        case Data():
            raise refusal("malformed_json", "Data takes JSON text. For a value, use Data.of(value).")
        case File():
            return ir.Part(raw=content.content, filename=content.name, media_type=content.media_type)
        case Link():
            return ir.Part(url=content.url, filename=content.name, media_type=content.media_type)
        case Mapping():
            return write_part(Data.of(dict(content)))
        case PathLike():
            return write_part(File.read(content))
    raise TypeError(f"A message takes str, dict, Path, Data, File and Link, not {type(content).__name__}.")


def read_parts(parts: Iterable[ir.Part]) -> tuple[Part, ...]:
    """The content, with neighbouring text joined, so that it is the same however a stream was cut."""
    read: list[Part] = []
    for is_text, run in groupby(filter(is_content, parts), key=lambda part: part.HasField("text")):
        if not is_text:
            read += map(_read_part, run)
        elif text := "".join(part.text for part in run):
            read.append(text)
    return tuple(read)


def _read_part(part: ir.Part) -> Part:
    if part.HasField("data"):
        return Data(part.data.decode())
    if part.HasField("url"):
        return Link(part.url, part.filename, part.media_type)
    return File(part.raw, part.filename, part.media_type or "application/octet-stream")


def text_in(parts: Iterable[Part]) -> str:
    return "".join(part for part in parts if isinstance(part, str))
