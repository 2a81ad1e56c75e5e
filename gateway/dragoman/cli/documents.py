"""The payload that a command line names: a file, standard input, or JSON typed in place."""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import msgspec

from dragoman.cli.running import CannotRun
from dragoman.v1 import ir_pb2 as ir


class Document(NamedTuple):
    name: str
    part: ir.Part


def read_document(source: str, as_text: bool | None = False) -> Document:
    """`as_text` is None for a command that has no --text."""
    name = "standard input" if source == "-" else source
    try:
        if source.lstrip().startswith(("{", "[", '"')) and not os.path.exists(source):
            name, text = "the argument", source
        else:
            content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
            text = content.decode(json.detect_encoding(content))
        if as_text:
            return Document(name, ir.Part(text=text))
        json.loads(text)  # its errors give a line and a column
        msgspec.json.decode(text)  # and this one refuses NaN and the like, as the gateway does
        return Document(name, ir.Part(data=text.encode()))
    except json.JSONDecodeError as error:
        hint = "" if as_text is None else " For plain text, add --text."
        cause = f"{name}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}.{hint}"
    except UnicodeError as error:
        cause = f"{name}: not UTF-8 text ({error}). Save it as UTF-8."
    except (ValueError, RecursionError) as error:
        cause = f"{name}: not valid JSON: {error}"
    except OSError as error:
        cause = f"{name}: {error.strerror}"
    raise CannotRun(cause)
