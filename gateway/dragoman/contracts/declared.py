"""What a caller says about its own payload."""

from collections.abc import Iterator, Sequence

from dragoman.contracts.registry import STYPE_ID, URN_PREFIX, Registry
from dragoman.errors import GatewayError, refusal
from dragoman.hashing import hash_json, hash_parts, typescript_hash
from dragoman.payload import is_content, json_texts, metadata_text, payload_in, pieces_of
from dragoman.v1 import ir_pb2 as ir

_LONGEST_NAME = 256


def plain_stype(name: str) -> str:
    """An SType's id, given its id or its URN."""
    return name.strip().removeprefix(URN_PREFIX)


def stypes_of_parts(parts: Sequence[ir.Part]) -> list[str]:
    """The STypes that parts name in their metadata, under "stype"."""
    return [
        stype
        for part in parts
        if (metadata := part.metadata)
        and (b"stype" in metadata or b"\\u" in metadata)
        and (stype := metadata_text(part, "stype"))
        and is_content(part)
    ]


def unknown_stype(registry: Registry, stype: str) -> GatewayError:
    stype = stype[:_LONGEST_NAME]
    where = f"stypes/{stype.replace('.', '/')}" if STYPE_ID.fullmatch(stype) else None
    return refusal("E-UNKNOWN-STYPE", registry.why_unknown(stype), stype=stype, registry_path=where)


def unusable_profile(registry: Registry, name: str) -> GatewayError | None:
    name = name[:_LONGEST_NAME]
    if not (message := registry.why_unusable(name)):
        return None
    profile = registry.profiles.get(name)
    metric, expected = (profile.unmeasured[0], profile.minimums[profile.unmeasured[0]]) if profile else (None, None)
    return refusal("E-QOM-BREACH", message, metric=metric, expected=expected, actual=None, profile=name)


def hash_mismatch(declared: str, parts: Sequence[ir.Part]) -> GatewayError | None:
    """The error for a declared hash that is not the hash of `parts`."""
    algorithm, _, digits = declared.strip().lower().partition(":")
    if algorithm in ("b3", "blake3", "sha256") and f"b3:{digits}" in _hashes(parts):
        return None
    expected, actual = declared[:_LONGEST_NAME], hash_parts(parts)
    message = f"The payload's hash is {actual}, not the declared {expected}."
    return refusal("E-HASH-MISMATCH", message, expected=expected, actual=actual)


def _hashes(parts: Sequence[ir.Part]) -> Iterator[str | None]:
    """Each hash that a sender may rightly have computed, the likeliest first."""
    yield hash_parts(parts)
    pieces = pieces_of(parts)
    if len(json_texts(pieces)) == 1 or all(kind == "text" for kind, _ in pieces):
        payload = payload_in(pieces)
        yield hash_json(payload)
        yield typescript_hash(payload)
