"""The two forms of the log: JSON lines, and lines for a person. In both, a value cannot break out of its place."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from click import style

from dragoman.telemetry.record import OK, CallRecord

Fields = Mapping[str, Any]  # begins with time, level and message

_PLAIN = re.compile(r"[\w.:/@+-]+", re.ASCII)
_COLOURS = {"warning": "yellow", "error": "red", "critical": "red"}

_encode_lines = msgspec.json.Encoder().encode_lines


class JsonLines:
    def calls(self, records: Sequence[CallRecord]) -> bytes:
        return _encode_lines(records)

    def record(self, fields: Fields) -> bytes:
        time = fields["time"].isoformat().replace("+00:00", "Z")
        return json.dumps({**fields, "time": time}, default=str, separators=(",", ":")).encode() + b"\n"


class TerminalLines:
    def __init__(self, colour: bool) -> None:
        self._colour = colour

    def calls(self, records: Sequence[CallRecord]) -> bytes:
        return "".join(map(self._call, records)).encode()

    def record(self, fields: Fields) -> bytes:
        rest = dict(fields)
        time, level, message, places = (
            rest.pop("time"),
            rest.pop("level"),
            rest.pop("message"),
            rest.pop("traceback", ""),
        )
        words = [self._paint(f"{time.astimezone():%H:%M:%S}"), self._paint(level, _COLOURS.get(level)), _line(message)]
        words += [self._paint(f"{key}=") + _word(value) for key, value in rest.items() if value not in ("", None)]
        return "".join(f"{line}\n" for line in [" ".join(words), *map(_line, places.splitlines())]).encode()

    def _call(self, call: CallRecord) -> str:
        outcome = self._paint(call.outcome, "green" if call.outcome == OK else "red")
        route = f"{call.front} {call.operation}" + (f" → {_word(call.agent)}" if call.agent else "")
        ids = f"caller={_word(call.caller)} {call.request_id}" + (
            f" task={_word(call.task_id)}" if call.task_id else ""
        )
        words = [self._paint(f"{call.time.astimezone():%H:%M:%S}"), outcome, route, call.state]
        return " ".join([*filter(None, words), f"{call.duration_us / 1000:.1f} ms", self._paint(ids)]) + "\n"

    def _paint(self, text: str, colour: str | None = None) -> str:
        return style(text, fg=colour, dim=colour is None) if self._colour else text


def _word(value: object) -> str:
    return text if _PLAIN.fullmatch(text := str(value)) else repr(text)


def _line(text: str) -> str:
    return text if text.isprintable() else repr(text)
