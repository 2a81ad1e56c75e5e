"""What one side has no field for.

What the IR has and ACP lacks goes under the key "dragoman". The SDK keeps that key on a part and drops it anywhere
else. So what a caller or an agent may want rides on a part (`Carried`), and bookkeeping that only another gateway
needs rides on the message or event (`Mark`), where nobody else sees it.

What ACP has and the IR lacks is the *residue*: a JSON string in IR metadata, under "dragoman/acp".
"""

from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct

from dragoman_adapters.wire import json

T = TypeVar("T")
Json = dict[str, Any]

KEY = "dragoman"
RESIDUE_KEY = "dragoman/acp"


def exact_decoder(kind: type[T]) -> msgspec.json.Decoder[T]:
    """Leaves each fraction in free JSON as it was written."""
    return msgspec.json.Decoder(kind, float_hook=Raw)


object_decoder = exact_decoder(Json)
_string_decoder = exact_decoder(str)


class _Slot(Struct, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Heading(_Slot):
    """The fields of an artifact or a message besides its id and parts."""

    name: str = ""
    description: str = ""
    metadata: Json | None = None
    extensions: list[str] = []
    reference_task_ids: list[str] = []


class RequestDetails(_Slot):
    metadata: Json | None = None
    accepted_output_modes: list[str] = []
    extensions: list[str] = []
    history: list[Json] | None = None


class RunDetails(_Slot):
    state: Literal["auth-required", "rejected"] | None = None
    metadata: Json | None = None
    status_message: Json | None = None


class Carried(_Slot):
    kind: Literal["text", "data", "url", "filler"] | None = None  # a filler is there only to carry
    media_type: str | None = None
    metadata: Json | None = None
    message: Heading | None = None
    artifact: Heading | None = None
    request: RequestDetails | None = None
    run: RunDetails | None = None


class Mark(_Slot):
    id: str = ""
    minted: bool = False  # the gateway chose the message's role and times
    source: Literal["artifact", "status", "none"] = "artifact"  # what the message stands for
    append: bool = False  # the message continues an artifact
    more: bool = False  # the message is closed, but its artifact is not
    metadata: Json | None = None  # of the update


NOTHING = Carried()
NO_MARK = Mark()


def read_as(kind: type[T], value: object) -> T | None:
    """Carried data is untrusted: None if it is not in the form."""
    if value is None:
        return None
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:
        return None


def read_mark(value: object) -> Mark:
    return read_as(Mark, value) or NO_MARK


def read_carried(holder: Json) -> Carried:
    return read_as(Carried, holder.get(KEY)) or NOTHING


def carrier(parts: list[Json]) -> Carried:
    """The slot on the first of some encoded parts. Adds a filler if there is no such part, or its key is taken."""
    if not parts or not isinstance(parts[0].get(KEY, NOTHING), Carried):
        parts.insert(0, {"content_type": "text/plain", KEY: Carried(kind="filler")})
    slot: Carried = parts[0].setdefault(KEY, Carried())
    return slot


def load_object(text: bytes) -> Json | None:
    """Splits IR metadata into its members, which stay unparsed."""
    return json.members(text) if text else None


def dump_object(value: Json | None) -> bytes:
    return b"" if value is None else json.encode(value)


def with_residue(metadata: Json | None, residue: object) -> bytes:
    if not residue:
        return dump_object(metadata)
    return json.encode({**(metadata or {}), RESIDUE_KEY: json.encode(residue).decode()})


def split_residue(metadata: bytes, decoder: msgspec.json.Decoder[T]) -> tuple[Json | None, T | None]:
    """Parts IR metadata into the ordinary keys and the residue. A malformed residue is an ordinary key."""
    rest = load_object(metadata)
    if not rest or RESIDUE_KEY not in rest:
        return rest, None
    try:
        residue = json.decode(json.decode(rest[RESIDUE_KEY], _string_decoder).encode(), decoder)
    except json.WireError:
        return rest, None
    del rest[RESIDUE_KEY]
    return rest or None, residue
