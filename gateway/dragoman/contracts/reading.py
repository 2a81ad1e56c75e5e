"""Reads the payload that a contract covers, and refuses one that its receiver could read in another way."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from dragoman.payload import Piece, is_content, is_json_type, json_texts, payload_in, pieces_of
from dragoman.v1 import ir_pb2 as ir

Path = tuple[str | int, ...]

# The start of a JSON object or array. Prose may begin with a bracket too, as in "[1] See above".
_DOCUMENT = re.compile(rb'(?:\xef\xbb\xbf)?\s*+(?:\{\s*+["}]|\[\s*+[\[\]{"]|\[[-+.,\deE\s]*+\]\s*+$)')

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class UnreadableError(Exception):
    def __init__(self, message: str, path: Path = ()) -> None:
        super().__init__(message)
        self.path = path


def read_payload(parts: Sequence[ir.Part]) -> tuple[Any, int]:
    """The payload's value, and the size of its text."""
    pieces = pieces_of(parts)
    text = payload_in(pieces)
    value = _read(text)
    if len(pieces) > 1 or (pieces and pieces[0][0] in ("raw", "url")):
        _refuse_rivals(parts, pieces, value)
    return value, len(text)


def refuse_decoy(parts: Sequence[ir.Part]) -> None:
    """Agents commonly read the first data part, so a caller may not put unchecked skill metadata there."""
    counted = [is_content(part) for part in parts if part.data] if len(parts) > 1 else []
    if any(counted) and not counted[0]:
        raise UnreadableError("skill metadata must follow the payload, or it could be taken for it")


def syntax_error(text: str) -> str:
    """Why text that looks like JSON is not; empty for any other text."""
    try:
        if _DOCUMENT.match(text.encode()):
            _decode(text)
    except (ValueError, RecursionError) as error:
        return str(error)
    return ""


def _read(text: bytes) -> Any:
    try:
        value = _decode(text)
        # A repeated key takes its quotes with it. Only an escaped quote could make up the count.
        if text.count(b'"') != _encode(value).count(b'"') or b"\\u0022" in text:
            for path in _repeated_keys(json.loads(text, object_pairs_hook=tuple), ()):
                raise UnreadableError("this key is repeated, and readers differ on which value counts", path)
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"the JSON cannot be read: {error}") from error
    return value


def _repeated_keys(value: Any, path: Path) -> Iterator[Path]:
    """Searches JSON whose objects are tuples of pairs."""
    seen = set()
    for key, item in value if type(value) is tuple else enumerate(value) if type(value) is list else ():
        if key in seen:
            yield (*path, key)
        seen.add(key)
        if type(item) in (tuple, list):
            yield from _repeated_keys(item, (*path, key))


def _refuse_rivals(parts: Sequence[ir.Part], pieces: list[Piece], payload: Any) -> None:
    """Prose and attachments may stand beside the payload. Other JSON may not: it could be taken for the payload."""
    if (documents := len(json_texts(pieces))) > 1:
        raise UnreadableError(f"there are {documents} JSON parts, and a contract takes one")
    for part in parts:
        if (part.raw or part.url) and (is_json_type(part.media_type) or _DOCUMENT.match(part.raw)):
            raise UnreadableError("a JSON file would go unchecked; send the payload as the only JSON, not as a file")
    texts = [content.encode() for kind, content in pieces if documents and kind == "text"]
    for text in {*texts, b"".join(texts)}:
        if _DOCUMENT.match(text) and not _repeats(text, payload):
            raise UnreadableError("the text beside the JSON part is other JSON, which would go unchecked")


def _repeats(text: bytes, payload: Any) -> bool:
    try:
        return _encode_sorted(_read(text)) == _encode_sorted(payload)
    except UnreadableError:
        return False
