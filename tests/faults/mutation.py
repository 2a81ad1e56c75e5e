"""Seeded damage to valid messages. scripts/fuzz sets FUZZ_SEED and FUZZ_FACTOR for a longer run."""

import json
import os
import random

SEED = os.environ.get("FUZZ_SEED", "1")
FACTOR = int(os.environ.get("FUZZ_FACTOR", "1"))

# JSON as text, since some of it is more than Python's own values can say.
ODD_VALUES = (
    *(
        "null",
        "true",
        "0",
        "-1",
        "1.5",
        "1e999",
        "2147483648",
        "9" * 30,
        "-" + "9" * 5000,
        "[]",
        "{}",
        "[null]",
        "[[]]",
    ),
    *(
        '""',
        '" "',
        '"\\u0000"',
        '"\\ud800"',
        '"\\r\\n"',
        '"é😀"',
        '"%"',
        '".."',
        '"{"',
        '"-1"',
        '"٣"',
        f'"{"x" * 9000}"',
    ),
    *('"0000-00-00T00:00:00Z"', '"9999-12-31T23:59:59-23:59"', '"0001-01-01T00:00:00+01:00"', '"application/json"'),
    *('{"":null}', '{"a":1e999}', '{"a":"\\ud800"}', '{"dragoman":"{"}', '{"dragoman":{"parts":[1]}}', '{"kind":[]}'),
    *("[" * 200 + "]" * 200, '{"a":' * 5000 + "1" + "}" * 5000),
)
KEYS = (
    *("metadata", "_meta", "dragoman", "dragoman/acp", "dragoman/mcp", "dragoman/mpl", "data", "error", "code", "name"),
    *("configuration", "historyLength", "extensions", "referenceTaskIds", "session", "session_id", "contextId", "id"),
    *("content_type", "content_encoding", "mediaType", "created_at", "timestamp", "history", "provenance", "sem_hash"),
    *("pageSize", "pageToken", "status", "tenant", "skill", "config", "structuredContent", "annotations", "profile"),
)


def rounds(count, name):
    """One source of chance for each round, so that a failure depends on no round before it."""
    return (random.Random(f"{SEED} {name} {index}") for index in range(count * FACTOR))


def damage_bytes(chance, data):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 4])):
        place = chance.randrange(len(data) + 1)
        match chance.randrange(8):
            case 0:
                del data[place:]
            case 1:
                del data[place : place + chance.randint(1, 8)]
            case 2:
                data[place:place] = data[chance.randrange(place + 1) : place]
            case _:  # of the same length, so that protobuf often still parses
                data[place : place + 1] = chance.choice([b"\0", b"\xff", b"\x7f", b'"', b"\\", chance.randbytes(1)])
    return bytes(data)


def damage_json(chance, text):
    """Mostly JSON still, with members that are missing, misplaced or odd."""
    try:
        root = [json.loads(text)]
    except ValueError:
        root = None
    if root is None or chance.random() < 0.15:
        return damage_bytes(chance, text)
    for _ in range(chance.choice([1, 1, 2])):
        everywhere = list(places(root))
        parent, key = chance.choice(everywhere)
        odd = f"<odd {chance.randrange(len(ODD_VALUES))}>"
        match chance.randrange(6):
            case 0 if parent is not root:
                del parent[key]
            case 1:
                source, name = chance.choice(everywhere)
                parent[key] = json.loads(json.dumps(source[name]))
            case 2 | 3 if isinstance(parent, dict):
                parent[chance.choice(KEYS)] = chance.choice([odd, {chance.choice(KEYS): odd}])
            case _:
                parent[key] = odd
    damaged = json.dumps(root[0])
    for index, value in enumerate(ODD_VALUES):
        damaged = damaged.replace(f'"<odd {index}>"', value)
    return damaged.encode()


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damage_events(chance, events, damage):
    """One event is damaged, dropped, repeated or moved."""
    events, index = list(events), chance.randrange(len(events))
    match chance.randrange(8):
        case 0:
            del events[index]
        case 1:
            events.insert(index, chance.choice(events))
        case _:
            events[index] = damage(chance, events[index])
    return events
