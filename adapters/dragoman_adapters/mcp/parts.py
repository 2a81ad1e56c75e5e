"""Parts as MCP content blocks, and back."""

from collections.abc import Iterable
from itertools import accumulate, groupby, pairwise
from typing import Annotated, Any, Literal
from urllib.parse import quote, unquote

import msgspec
import pybase64
from msgspec import Raw

from dragoman.payload import is_json
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mcp import carried
from dragoman_adapters.wire import json

Block = dict[str, Any]

_UNNAMED = "dragoman:file"


class _Carried(carried.Record):
    """What a part has and its block has not."""

    kind: Literal["", "data", "empty"] = ""
    media_type: str = ""
    filename: str = ""
    metadata: str = ""
    lengths: list[Annotated[int, msgspec.Meta(ge=0)]] = msgspec.field(
        default_factory=list
    )  # of the text parts that the block joins


class _Annotations(carried.Record):
    audience: list[Literal["user", "assistant"]] | None = None
    priority: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    lastModified: str | None = None


class _Icon(carried.Record):
    src: str
    mimeType: str | None = None
    sizes: list[str] | None = None
    theme: Literal["light", "dark"] | None = None


class _Display(carried.Record):
    annotations: _Annotations | None = None
    title: str | None = None
    description: str | None = None
    size: int | None = None
    icons: list[_Icon] | None = None
    meta: json.Members | None = msgspec.field(default=None, name="_meta")


class _Kept(_Display, forbid_unknown_fields=True):
    """What a block has and its part has not."""

    resource_uri: str | None = None
    resource_meta: json.Members | None = None


class _Resource(msgspec.Struct):
    uri: str
    mimeType: str | None = None
    text: str | None = None
    blob: str | None = None
    meta: json.Members | None = msgspec.field(default=None, name="_meta")


class _Block(_Display, kw_only=True):
    type: str
    text: str | None = None
    data: Any = None
    mimeType: str | None = None
    uri: str | None = None
    name: str | None = None
    resource: _Resource | None = None


_NOTHING_CARRIED, _NOTHING_KEPT = _Carried(), _Kept()
_block_decoder = msgspec.json.Decoder(_Block)
_carried_decoder = msgspec.json.Decoder(_Carried)
_kept_decoder = msgspec.json.Decoder(_Kept)


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def text_of(parts: Iterable[ir.Part]) -> str:
    return "".join([part.text for part in parts])


def encode_parts(parts: Iterable[ir.Part]) -> list[Block]:
    """Neighbouring pieces of text become one block, because clients put a line break between blocks."""
    blocks = []
    for media_type, group in groupby(parts, _joinable_type):
        run = list(group)
        if media_type is None or len(run) == 1:
            blocks += [_encode_part(part) for part in run]
        else:
            pieces = [part.text for part in run]
            extra = _Carried(media_type=media_type, lengths=[len(piece) for piece in pieces])
            blocks.append({**text_block("".join(pieces)), "_meta": {carried.META_KEY: extra}})
    return blocks


def _joinable_type(part: ir.Part) -> str | None:
    return part.media_type if part.HasField("text") and not part.filename and not part.metadata else None


def _encode_part(part: ir.Part) -> Block:
    kept, metadata = carried.take(part.metadata, _kept_decoder)
    extra = _Carried(media_type=part.media_type, filename=part.filename, metadata=metadata.decode())
    block = _content(part, kept or _NOTHING_KEPT, extra)
    if kept:
        block |= {key: value for key in _Display.__struct_fields__ if (value := getattr(kept, key)) is not None}
        if meta := block.pop("meta", None):
            block["_meta"] = {key: value for key, value in meta.items() if not _is_ours(key, value)}
    if extra != _NOTHING_CARRIED:
        block.setdefault("_meta", {})[carried.META_KEY] = extra
    return block


def _is_ours(key: str, value: Raw) -> bool:
    """Kept metadata must not pass for a description of the part."""
    return key == carried.META_KEY and bytes(value).startswith(b"{")


def _content(part: ir.Part, kept: _Kept, extra: _Carried) -> Block:
    """The block itself. Clears from `extra` what the block can say."""
    kind = part.WhichOneof("content")
    if kind == "data" or kind is None:
        extra.kind = "data" if kind else "empty"
        return text_block(part.data.decode())
    if kind == "text" and kept.resource_uri is None:
        return text_block(part.text)

    typed = {"mimeType": part.media_type} if part.media_type else {}
    extra.media_type = ""
    if kind == "url":
        extra.filename = part.filename if part.filename == part.url else ""
        return {"type": "resource_link", "uri": part.url, "name": part.filename or part.url, **typed}
    body = {"text": part.text} if kind == "text" else {"blob": pybase64.b64encode_as_string(part.raw)}
    if kept.resource_uri is None and part.media_type.startswith(("image/", "audio/")):
        return {"type": part.media_type[:5], "data": body["blob"], **typed}
    uri = kept.resource_uri or _uri_of(part.filename)
    extra.filename = "" if _name_in(uri) == part.filename else part.filename
    meta = {"_meta": kept.resource_meta} if kept.resource_meta else {}
    return {"type": "resource", "resource": {"uri": uri, **typed, **body, **meta}}


def _uri_of(filename: str) -> str:
    return f"file:///{quote(filename, safe='')}" if filename else _UNNAMED


def _name_in(uri: str) -> str:
    return unquote(uri.rpartition("/")[2]) if uri.startswith("file:") else ""


def decode_blocks(blocks: Iterable[Raw]) -> list[ir.Part]:
    return [part for block in blocks for part in _decode_block(block)]


def _decode_block(text: Raw) -> list[ir.Part]:
    block = json.decode(text, _block_decoder)
    kept = _Kept(**{key: getattr(block, key) for key in _Display.__struct_fields__})
    part = _part(block, kept)
    if part is None:  # a kind of block from a later version
        return [ir.Part(data=bytes(text))]
    parts = [part]
    if kept.meta and carried.META_KEY in kept.meta:
        try:
            parts = _restore(part, json.decode(kept.meta[carried.META_KEY], _carried_decoder))
        except json.WireError:
            pass
        else:
            del kept.meta[carried.META_KEY]
    kept.meta = kept.meta or None
    if kept != _NOTHING_KEPT:
        parts[0].metadata = carried.keep(kept, parts[0].metadata)
    return parts


def _part(block: _Block, kept: _Kept) -> ir.Part | None:
    match block:
        case _Block(type="text", text=str(text)):
            return ir.Part(text=text)
        case _Block(type="image" | "audio", data=str(digits)):
            return ir.Part(raw=json.decode_base64(digits, "data"), media_type=block.mimeType or "")
        case _Block(type="resource_link", uri=str(uri)):
            return ir.Part(
                url=uri, filename="" if block.name == uri else block.name or "", media_type=block.mimeType or ""
            )
        case _Block(type="resource", resource=_Resource() as resource):
            return _embedded(resource, kept)
        case _Block(type="text" | "image" | "audio" | "resource_link" | "resource"):
            raise json.WireError(f"a content block of type `{block.type}` lacks its content")
    return None


def _embedded(resource: _Resource, kept: _Kept) -> ir.Part:
    part = ir.Part(media_type=resource.mimeType or "", filename=_name_in(resource.uri))
    if resource.blob is not None:
        part.raw = json.decode_base64(resource.blob, "blob")
    elif resource.text is not None:
        part.text = resource.text
    else:
        raise json.WireError("an embedded resource has neither `text` nor `blob`")
    is_media = part.media_type.startswith(("image/", "audio/"))
    if resource.blob is None or is_media or resource.uri != _uri_of(part.filename):
        kept.resource_uri = resource.uri
    kept.resource_meta = resource.meta
    return part


def _restore(found: ir.Part, extra: _Carried) -> list[ir.Part]:
    text = found.text
    if (extra.kind or extra.lengths) and not found.HasField("text"):
        raise json.WireError("only a text block can stand for other parts")
    if extra.lengths:
        if sum(extra.lengths) != len(text):
            raise json.WireError("the lengths do not fit the text")
        cuts = pairwise(accumulate(extra.lengths, initial=0))
        return [ir.Part(text=text[start:end], media_type=extra.media_type) for start, end in cuts]

    part = ir.Part(media_type=extra.media_type, filename=extra.filename, metadata=carried.object_text(extra.metadata))
    whole = ir.Part()
    whole.CopyFrom(found)
    whole.MergeFrom(part)
    if extra.kind == "data":
        if not is_json(text):
            raise json.WireError("the text is not JSON")
        whole.data = text.encode()
    elif extra.kind == "empty" and not text:
        whole.ClearField("text")
    return [whole]
