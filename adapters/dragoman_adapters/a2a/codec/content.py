"""Parts, messages and artifacts, in 1.0's form. The 0.3 dialects reshape that form.

Readers fill in an IR object that already stands in its parent, so a payload is copied once.
"""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from msgspec import Raw
from pybase64 import b64encode_as_string

from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.codec import carry
from dragoman_adapters.a2a.codec.carry import NOTHING, Carried
from dragoman_adapters.a2a.codec.shapes import NULL, Artifact, Message, Part
from dragoman_adapters.a2a.codec.struct_fit import Fit, fit, same_in_struct
from dragoman_adapters.wire import json
from dragoman_adapters.wire.json import WireError

_ROLES: dict[str | int, ir.Role.ValueType] = {
    **dict.fromkeys(("", "ROLE_UNSPECIFIED", 0), ir.ROLE_UNSPECIFIED),
    **dict.fromkeys(("user", "ROLE_USER", 1), ir.ROLE_USER),
    **dict.fromkeys(("agent", "ROLE_AGENT", 2), ir.ROLE_AGENT),
}


class ContentCodec:
    version: ClassVar[str]
    role_names: ClassVar[Mapping[int, str]] = {ir.ROLE_USER: "ROLE_USER", ir.ROLE_AGENT: "ROLE_AGENT"}

    def __init__(self, binding: str, true_bytes: bool) -> None:
        self.binding = binding
        self.true_bytes = true_bytes
        self.through_struct = binding == "GRPC"

    # ---- Where the dialects differ ----

    def fit_data(self, data: bytes) -> Fit:
        return fit(data) if self.through_struct else Fit.EXACT

    def reshape_part(self, part: Part, carried: Carried) -> None:
        """Turns 1.0's form into the dialect's."""

    def unshape_part(self, part: Part) -> None:
        """Turns the dialect's form into 1.0's."""

    def reshape_message(self, message: Message, carried: Carried) -> None:
        """Turns 1.0's form into the dialect's."""

    # ---- Writing ----

    def write_part(self, part: ir.Part) -> Part:
        wire, carried = Part(media_type=part.media_type, filename=part.filename), Carried()
        match part.WhichOneof("content"):
            case "text":
                wire.text = part.text
            case "raw":
                wire.raw = b64encode_as_string(part.raw)
            case "url":
                wire.url = part.url
            case "data":
                self._write_data(part.data, wire, carried)
            case _:
                wire.text, carried.content = "", "none"
        self.reshape_part(wire, carried)
        wire.metadata = carry.pack(part.metadata, carried, self.through_struct)
        return wire

    def _write_data(self, data: bytes, wire: Part, carried: Carried) -> None:
        match self.fit_data(data):
            case Fit.EXACT:
                wire.data = Raw(data)
            case Fit.REORDERED:  # the same value, so it stays data for those who expect data
                wire.data, carried.data = Raw(data), data.decode()
            case _:
                carried.content, carried.media_type = "data", wire.media_type
                wire.text, wire.media_type = data.decode(), "application/json"

    def _write_parts(self, parts: Iterable[ir.Part]) -> list[Part]:
        return list(map(self.write_part, parts)) or [self._stand_in_part()]

    def _stand_in_part(self) -> Part:
        """A2A asks for one part at least."""
        wire, carried = Part(text=""), Carried(content="no-part")
        self.reshape_part(wire, carried)
        wire.metadata = carry.pack(b"", carried, self.through_struct)
        return wire

    def write_message(
        self,
        message: ir.Message,
        task_id: str = "",
        context_id: str = "",
        carried: Carried | None = None,
        metadata: bytes = b"",  # in place of the message's own
    ) -> Message:
        carried = carried or Carried()
        wire = Message(
            message_id=message.message_id,
            task_id=task_id,
            context_id=context_id,
            role=self.role_names[message.role or ir.ROLE_USER],
            parts=self._write_parts(message.parts[:]),
            extensions=message.extensions[:],
            reference_task_ids=message.reference_task_ids[:],
        )
        self.reshape_message(wire, carried)
        wire.metadata = carry.pack(metadata or message.metadata, carried, self.through_struct)
        return wire

    def write_artifact(self, artifact: ir.Artifact) -> Artifact:
        return Artifact(
            artifact_id=artifact.artifact_id,
            name=artifact.name,
            description=artifact.description,
            parts=self._write_parts(artifact.parts[:]),
            metadata=carry.pack(artifact.metadata, NOTHING, self.through_struct),
            extensions=artifact.extensions[:],
        )

    # ---- Reading ----

    def _read_parts(self, wire_parts: list[Part] | None, owner: ir.Message | ir.Artifact) -> None:
        parts = owner.parts
        for index, wire in enumerate(wire_parts or ()):
            try:
                if self._read_part(wire, parts.add()).content == "no-part" and wire.text == "":
                    del parts[-1]
            except WireError as error:
                raise WireError(f"`parts[{index}]`: {error}") from error

    def _read_part(self, wire: Part, part: ir.Part) -> Carried:
        self.unshape_part(wire)
        _read_content(wire, part)
        if wire.media_type:
            part.media_type = wire.media_type
        if wire.filename:
            part.filename = wire.filename
        if not wire.metadata:
            return NOTHING
        part.metadata, carried = carry.unpack(wire.metadata, "metadata")
        try:
            _restore_part(part, carried)
        except WireError:
            part.metadata = bytes(wire.metadata)
        return carried

    def read_message(self, wire: Message, message: ir.Message, usual_role: ir.Role.ValueType) -> Carried:
        if (role := _ROLES.get(wire.role)) is None:
            raise WireError(f"`role` must be {' or '.join(self.role_names.values())}")
        message.role = role or usual_role
        message.message_id = wire.message_id or ""
        self._read_parts(wire.parts or wire.content, message)
        carried = NOTHING
        if wire.metadata:
            message.metadata, carried = carry.unpack(wire.metadata, "message.metadata")
        if wire.extensions:
            message.extensions.extend(wire.extensions)
        if references := wire.reference_task_ids or carried.reference_task_ids:
            message.reference_task_ids.extend(references)
        return carried

    def read_artifact(self, wire: Artifact, artifact: ir.Artifact) -> None:
        artifact.artifact_id = wire.artifact_id or ""
        self._read_parts(wire.parts, artifact)
        if wire.name or wire.description:
            artifact.name, artifact.description = wire.name, wire.description
        if wire.metadata:
            artifact.metadata, _ = carry.unpack(wire.metadata, "artifact.metadata")
        if wire.extensions:
            artifact.extensions.extend(wire.extensions)


def _read_content(wire: Part, part: ir.Part) -> None:
    has_data = bool(wire.data) and wire.data != NULL  # beside other content, null only says "no data"
    if (wire.text is not None) + (wire.raw is not None) + (wire.url is not None) + has_data > 1:
        raise WireError("a part holds only one of text, a file's bytes, a URL and data")
    if wire.text is not None:
        part.text = wire.text
    elif wire.raw is not None:
        part.raw = json.decode_base64(wire.raw, "raw" if wire.file is None else "file")
    elif wire.url is not None:
        part.url = wire.url
    elif wire.data:
        part.data = bytes(wire.data)
    else:
        raise WireError("the part has no content; give it text, a file's bytes, a URL or data")


def _restore_part(part: ir.Part, carried: Carried) -> None:
    """Content is restored only from itself, so what is carried cannot replace what everyone else sees."""
    if part.HasField("text"):
        if carried.content == "data":
            part.data = carry.json_value(part.text)
        elif carried.content == "none" and not part.text:
            part.ClearField("text")
    elif carried.data is not None and part.HasField("data"):
        exact = carry.json_value(carried.data)
        if same_in_struct(exact, part.data):
            part.data = exact
    if carried.media_type is not None:
        part.media_type = carried.media_type
    if carried.filename is not None:
        part.filename = carried.filename
