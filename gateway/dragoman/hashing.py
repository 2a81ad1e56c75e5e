"""MPL's semantic hash: BLAKE3 of a canonical form of JSON. That form is lossy, so it is never forwarded."""

import hashlib
import json
import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import msgspec
from blake3 import blake3

from dragoman.payload import Piece, pieces_of
from dragoman.v1 import ir_pb2 as ir

# Unicode's White_Space. A bare `strip()` would take U+001C to U+001F as well.
_SPACE = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_DEEPEST = 127
_EXACT = 2**53  # a double holds every integer up to here
_REFUSED = (ValueError, OverflowError, RecursionError)

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def hash_parts(parts: Iterable[ir.Part]) -> str:
    """The hash of a task's input or output. One value is hashed as it is, any other number as an array."""
    pieces = pieces_of(parts)
    if len(pieces) == 1:
        return _digest(_canonical_piece(pieces[0]))
    return _digest(b"[%b]" % b",".join(map(_canonical_piece, pieces)))


def hash_json(text: bytes) -> str:
    """The hash of the value in `text`. What MPL's reader refuses is hashed as a string."""
    return _digest(_canonical_text(text))


def semantic_hash(value: object) -> str:
    """The hash of a JSON value, given as Python's dicts, lists and scalars."""
    try:
        return _digest(canonical(value))
    except _REFUSED:
        return _digest(canonical(json.dumps(value, separators=(",", ":"))))


def canonical(value: object) -> bytes:
    """The text that is hashed. Raises `ValueError` or `OverflowError` for what MPL's reader refuses."""
    return _encode_sorted(_normal_items((value,), _DEEPEST)[0])


def _digest(content: bytes) -> str:
    return "b3:" + blake3(content).hexdigest()


def _canonical_piece(piece: Piece) -> bytes:
    kind, content = piece
    if kind == "text":
        return _encode(content.strip(_SPACE))
    if kind == "raw":
        return _encode({"bytes": _digest(content)})
    if kind == "url":
        return canonical({"url": content})
    return _canonical_text(content)


def _canonical_text(text: bytes | str) -> bytes:
    try:
        return canonical(_decode(text))
    except _REFUSED:
        return canonical(text if isinstance(text, str) else text.decode(errors="replace"))


# These two loops treat scalars in line, since a call for each would double the time.
def _normal_items(items: Iterable[Any], levels_left: int) -> list[Any]:
    if levels_left < 0:
        raise ValueError("JSON is nested 128 levels deep or more")
    normal: list[Any] = []
    for item in items:
        kind = type(item)
        if kind is str:
            item = item.strip(_SPACE)
        elif kind is dict:
            item = _normal_members(item, levels_left - 1)
        elif kind is list:
            item = _normal_items(item, levels_left - 1)
        elif kind is float or (kind is int and abs(item) > _EXACT):
            item = _normal_number(float(item))
        normal.append(item)
    return normal


def _normal_members(members: dict[str, Any], levels_left: int) -> dict[str, Any]:
    if levels_left < 0:
        raise ValueError("JSON is nested 128 levels deep or more")
    normal: dict[str, Any] = {}
    for key, item in members.items():
        kind = type(item)
        if kind is str:
            item = item.strip(_SPACE)
        elif kind is dict:
            item = _normal_members(item, levels_left - 1)
        elif kind is list:
            item = _normal_items(item, levels_left - 1)
        elif kind is float or (kind is int and abs(item) > _EXACT):
            item = _normal_number(float(item))
        elif item is None:
            continue
        normal[key] = item
    return normal


def _normal_number(number: float) -> int | float | msgspec.Raw:
    if not number.is_integer():
        millionths = abs(number) * 1e6
        whole = math.floor(millionths)  # raises for NaN and infinity
        return math.copysign((whole + (millionths - whole >= 0.5)) / 1e6, number)  # ties go away from zero
    if abs(number) < 2**63:
        return int(number)
    rounded = number * 1e6 / 1e6
    return msgspec.Raw(repr(rounded if math.isfinite(rounded) else number))  # msgspec omits the exponent's "+"


def typescript_hash(text: bytes) -> str | None:
    """What MPL's TypeScript SDK computes: SHA-256 of `JSON.stringify` with sorted keys, yet under "b3:"."""
    try:
        return "b3:" + hashlib.sha256(_encode(_as_in_javascript(_decode(text)))).hexdigest()
    except _REFUSED:
        return None


def _as_in_javascript(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: _as_in_javascript(value[key]) for key in sorted(value, key=_javascript_key_order)}
    if kind is list:
        return [_as_in_javascript(item) for item in value]
    if kind is float or (kind is int and abs(value) > _EXACT):
        return msgspec.Raw(_javascript_number(float(value)))
    return value


def _javascript_key_order(key: str) -> tuple[int, int | bytes]:
    """An object lists its array indexes first, by number."""
    if len(key) <= 10 and key.isdecimal() and key == str(int(key)) and int(key) < 2**32 - 1:
        return 0, int(key)
    return 1, key.encode("utf-16-be")


def _javascript_number(number: float) -> str:
    if number == 0:
        return "0"
    return format(Decimal(repr(number)).normalize(), "f" if 1e-6 <= abs(number) < 1e21 else "e")
