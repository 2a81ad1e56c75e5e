"""Where the log goes: standard error, or in another program's process, its own `logging` handlers."""

import logging
import os
import re
import sys
import traceback
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from dragoman.telemetry.formats import JsonLines, TerminalLines
from dragoman.telemetry.noticeboard import worker_folder
from dragoman.telemetry.outlet import Outlet
from dragoman.telemetry.record import CallRecord

_calls = logging.getLogger("dragoman.calls")


class _Log(logging.Handler):
    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self.outlet = Outlet(descriptor, worker_folder())
        self.form = TerminalLines(colour=not os.environ.get("NO_COLOR")) if os.isatty(descriptor) else JsonLines()

    def emit(self, record: logging.LogRecord) -> None:
        self.outlet.put(self.form.record(_fields(record)))


_log: _Log | None = None


def configure_logging(level: str) -> None:
    """Takes over the process's logging. Other libraries are heard from warnings up, since they trace payloads."""
    global _log
    if _log is None and sys.__stderr__ is not None:
        _log = _Log(sys.__stderr__.fileno())
    number = logging.getLevelNamesMapping()[level.upper()]
    logging.root.handlers = [_log or logging.NullHandler()]
    logging.root.setLevel(max(number, logging.WARNING))
    logging.getLogger("dragoman").setLevel(number)
    logging.captureWarnings(True)


def log_calls(records: Sequence[CallRecord]) -> None:
    if not _calls.isEnabledFor(logging.INFO):
        return
    if _log is not None:
        _log.outlet.put(_log.form.calls(records))
        return
    for record in records:
        what = record.request_id, record.front, record.operation, record.outcome
        _calls.info("%s %s %s %s", *what, extra={"fields": msgspec.to_builtins(record)})


def dropped_lines() -> int:
    return _log.outlet.dropped if _log else 0


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields: dict[str, Any] = {"time": datetime.fromtimestamp(record.created, UTC), "level": record.levelname.lower()}
    if record.name.partition(".")[0] in ("dragoman", "dragoman_adapters"):
        fields["message"] = record.getMessage()
    else:
        # asyncio goes on to quote a callback's arguments and a task's exception, which can hold a payload.
        end = r"[\n(<]" if record.name == "asyncio" else r"\n"
        fields["message"] = re.split(end, record.getMessage(), maxsplit=1)[0].strip()[:500]
        fields["logger"] = record.name
    if record.exc_info and record.exc_info[0] is not None:  # types and places only, for the same reason
        fields["cause"] = record.exc_info[0].__name__
        fields["traceback"] = "".join(traceback.format_tb(record.exc_info[2]))
    own = getattr(record, "fields", {})
    return fields | {key: value for key, value in own.items() if key not in fields}
