"""What a list of parts says, whatever protocol carried it and however a stream was cut."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from typing import Any, Literal

import msgspec

from dragoman.v1 import ir_pb2 as ir

# A part, or a run of neighbouring text. "data" and "raw" hold bytes; the others hold a string.
Piece = tuple[Literal["text", "json_text", "data", "raw", "url"], Any]

_SKILL_METADATA = "application/vnd.novaos.skill-metadata+json"
_NOVAOS_TYPE = "novaos.platform/content-type"

_BRACKETS_TO_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))

_encode = msgspec.json.Encoder().encode
_skim = msgspec.json.Decoder(msgspec.Raw).decode
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def is_content(part: ir.Part) -> bool:
    """False for a part that is only metadata, such as a citation, and for NovaOS's skill metadata."""
    kind = part.WhichOneof("content")
    return kind is not None and not (kind == "data" and _is_skill_metadata(part))


def _is_skill_metadata(part: ir.Part) -> bool:
    return b"skill-metadata" in part.metadata and metadata_text(part, _NOVAOS_TYPE) == _SKILL_METADATA


def metadata_text(part: ir.Part, key: str) -> str:
    """The string that a part's metadata holds under `key`, or an empty one."""
    try:
        return msgspec.json.decode(_members(part.metadata)[key], type=str)
    except (KeyError, ValueError, RecursionError):
        return ""


@lru_cache(maxsize=64)
def _essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower() or "text/plain"


def is_json_type(media_type: str) -> bool:
    return _essence(media_type).endswith(("/json", "+json"))


def is_json(text: str | bytes) -> bool:
    try:
        _skim(text)
    except (ValueError, RecursionError):
        return False
    return True


def pieces_of(parts: Iterable[ir.Part]) -> list[Piece]:
    """The content of `parts`. Empty text, with which streams often close, counts only if there is nothing else."""
    pieces: list[Piece] = []
    run: list[str] = []
    run_type = ""
    has_empty_text = False
    for part in parts:
        if text := part.text:
            if pieces and not run and pieces[-1][0] == "data" and text.isspace() and is_json_type(part.media_type):
                continue  # the end of a streamed document, whose first chunk already read as data
            if (media_type := part.media_type) != run_type:
                if run and _essence(media_type) != _essence(run_type):
                    pieces.append(_joined(run, run_type))
                    run = []
                run_type = media_type
            run.append(text)
            continue
        kind = part.WhichOneof("content")
        if kind == "text":
            has_empty_text = True
        elif kind is not None and not (kind == "data" and _is_skill_metadata(part)):
            if run:
                pieces.append(_joined(run, run_type))
                run = []
            pieces.append((kind, getattr(part, kind)))
    if run:
        pieces.append(_joined(run, run_type))
    return [("text", "")] if has_empty_text and not pieces else pieces


def _joined(run: list[str], media_type: str) -> Piece:
    text = "".join(run)
    return ("json_text" if media_type and is_json_type(media_type) and is_json(text) else "text", text)


def json_texts(pieces: list[Piece]) -> list[bytes]:
    """The JSON parts among `pieces`."""
    return [
        content if kind == "data" else content.encode() for kind, content in pieces if kind in ("data", "json_text")
    ]


def payload_of(parts: Iterable[ir.Part]) -> bytes:
    """JSON text: the sole JSON part, else the joined text read as JSON, else that text as a string."""
    return payload_in(pieces_of(parts))


def payload_in(pieces: list[Piece]) -> bytes:
    if len(documents := json_texts(pieces)) == 1:
        return documents[0]
    text = "".join(content for kind, content in pieces if kind in ("text", "json_text"))
    return text.encode() if is_json(text) else _encode(text)


def check_nesting(json_text: bytes, limit: int) -> bool:
    """Whether `json_text` is nested at most `limit` levels deep. It is not parsed, so any depth is safe."""
    if len(json_text) <= limit or _count(json_text, b"[", limit) + _count(json_text, b"{", limit) <= limit:
        return True
    unescaped = json_text.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_BRACKETS_TO_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    steps = b"".join(structure.split(b'"')[::2])
    return max(accumulate(memoryview(steps).cast("b")), default=0) <= limit


def _count(text: bytes, bracket: bytes, limit: int) -> int:
    """Stops just past the limit, and skips through a file's base64 several times faster than `bytes.count`."""
    count = position = 0
    while count <= limit and (position := text.find(bracket, position) + 1):
        count += 1
    return count
