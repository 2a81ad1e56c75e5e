"""The reader of server-sent events, on streams that are cut anywhere."""

import itertools
from codecs import BOM_UTF8

import pytest

from dragoman.errors import GatewayError
from dragoman_adapters.wire.sse import EventReader, frames
from tests.faults.mutation import damage_bytes, rounds

OTHER_LINES = (b": a comment", b"event: data", b"id: 1", b"retry: 5", b"database: no")


def read(chance, stream, limit=10**6):
    cuts = sorted({0, len(stream), *(chance.randint(0, len(stream)) for _ in range(chance.choice([0, 3, 200])))})
    reader = EventReader(limit)
    return [event for start, end in itertools.pairwise(cuts) for event in reader.feed(stream[start:end])]


def some_stream(chance):
    """A stream in any of the forms that the standard allows, and the data of its events."""
    events = [
        [chance.choice([b"{}", b"data: x", "é".encode(), b": "]) for _ in range(chance.randint(1, 3))] for _ in range(5)
    ]
    lines = []
    for event in events:
        lines += chance.sample(OTHER_LINES, chance.randint(0, 2)) + [b""] * chance.randint(0, 2)
        lines += [chance.choice([b"data:", b"data: "]) + line for line in event] + [b""]
    ending = chance.choice([b"\n", b"\r\n", b"\r"])
    stream = chance.choice([b"", BOM_UTF8]) + b"".join(line + ending for line in lines) + b"data: unfinished"
    return stream, [b"\n".join(event) for event in events]


def test_every_form_gives_its_events():
    for chance in rounds(1000, "forms"):
        stream, events = some_stream(chance)
        assert read(chance, stream) == events, stream


def test_a_damaged_stream_reads_the_same_however_it_is_cut():
    for chance in rounds(1000, "damage"):
        stream = damage_bytes(chance, some_stream(chance)[0])
        assert read(chance, stream) == EventReader(10**6).feed(stream), stream


def test_the_limit_is_on_one_event():
    for chance in rounds(50, "limit"):
        assert len(read(chance, frames([b"1" * 90] * 20), limit=100)) == 20
        for too_long in (frames([b"1" * 100]), b"data: " + b"1" * 100):
            with pytest.raises(GatewayError, match=r"limits\.body_bytes"):
                read(chance, too_long, limit=100)
