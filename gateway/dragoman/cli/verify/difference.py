"""Where two agents' outputs differ, whatever protocols carried them."""

import json
from contextlib import suppress
from difflib import unified_diff
from itertools import islice
from os.path import commonprefix

from blake3 import blake3

from dragoman.client.content import Data, File, Link, Part, read_parts
from dragoman.lifecycle import PAUSED
from dragoman.transcript import output_parts, parts_of
from dragoman.v1 import ir_pb2 as ir

_LEAD = 200  # characters shown before the first difference
_WINDOW = 4000  # and compared from there on, since a diff's time grows faster than its input
_MOST_LINES = 40


def difference(old: ir.Task, new: ir.Task) -> list[str]:
    """A unified diff from the first difference on; empty if they said the same."""
    before, after = _said(old), _said(new)
    if before == after:
        return []
    start = max(len(commonprefix([before, after])) - _LEAD, 0)  # noqa: RUF071 (they are texts, not paths)
    old_lines, new_lines = (("…" * bool(start) + text[start : start + _WINDOW]).split("\n") for text in (before, after))
    lines = islice(unified_diff(old_lines, new_lines, "old", "new", n=2, lineterm=""), _MOST_LINES)
    return [_visible(line[: 2 * _LEAD]) for line in lines if not line.startswith("@@")]


def _said(task: ir.Task) -> str:
    paused = task.status.state in PAUSED
    parts = [*parts_of(task.artifacts), *task.status.message.parts] if paused else output_parts(task)
    return "\n".join(map(_written, read_parts(parts)))


def _written(part: Part) -> str:
    """JSON is written one way, so that its layout, its key order and its media type make no difference."""
    match part:
        case File():
            return f"[file {part.name!r}, {len(part.content)} bytes, b3:{blake3(part.content).hexdigest(16)}]"
        case Link():
            return f"[link {part.url}]"
    text = part.json if isinstance(part, Data) else part
    if isinstance(part, Data) or text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.dumps(json.loads(text, parse_float=_number), indent=2, sort_keys=True, ensure_ascii=False)
    return text


def _number(text: str) -> float:
    """An a2a-sdk agent writes 1 as 1.0."""
    value = float(text)
    return int(value) if value.is_integer() else value


def _visible(line: str) -> str:
    """Shows white space at the end of a changed line."""
    bare = line.rstrip()
    return bare + repr(line[len(bare) :])[1:-1].replace(" ", "·") if line.startswith(("+", "-")) else line
