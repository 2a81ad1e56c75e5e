"""What every lab agent does, in no SDK's terms. README.md lists the commands."""

import asyncio
import json
from collections import defaultdict, deque
from dataclasses import asdict, dataclass, field

QUESTION = "what is your answer?"
FAILURE = "failed on request"
REJECTION = "rejected on request"
FILE_NAME = "bytes.bin"
FILE_TYPE = "application/octet-stream"
FILE_BYTES = bytes(range(256))
SKILLS = {"lab": "Does what the first word says.", "shout": "Returns the input in upper case."}


@dataclass
class Turn:
    """One delivery, as the agent saw it."""

    texts: list[str]
    headers: dict[str, str]
    task_id: str | None = None
    context_id: str | None = None
    message_id: str | None = None
    skill: str | None = None
    resumed: bool = False
    metadata: dict = field(default_factory=dict)
    history: list[dict] | None = None
    request: dict = field(default_factory=dict)
    context: dict = field(default_factory=dict)


@dataclass
class Working:
    text: str | None = None


@dataclass
class Echo:
    pass


@dataclass
class Text:
    text: str
    artifact: str = "output"
    append: bool = False
    last: bool = True


@dataclass
class Data:
    value: dict


@dataclass
class File:
    pass


@dataclass
class Ask:
    text: str = QUESTION


@dataclass
class Fail:
    text: str = FAILURE


@dataclass
class Reject:
    text: str = REJECTION


@dataclass
class Bare:
    text: str = "bare reply"


class Journal:
    """What reached this process, for tests to read over the control routes."""

    def __init__(self):
        self.turns = []
        self.cancels = []
        self.requests = deque(maxlen=1000)
        self.tokens = set()
        self.gates = defaultdict(asyncio.Event)

    def seen(self, marker):
        turns = [turn for turn in self.turns if any(marker in text for text in turn.texts)]
        tasks = {turn.task_id for turn in turns}
        return {
            "deliveries": len(turns),
            "cancels": sum(task in tasks for task in self.cancels),
            "turns": [asdict(turn) for turn in turns],
        }

    def accepts(self, authorization):
        scheme, _, token = (authorization or "").partition(" ")
        return scheme.lower() == "bearer" and token in self.tokens


journal = Journal()


def command_of(texts):
    """The first word of the first text, and the rest of that text."""
    word, _, rest = (texts[0] if texts else "").partition(" ")
    return word, rest


def number(words, index, default):
    """A numeric argument. It is optional, so a marker may stand in its place."""
    try:
        return float(words[index])
    except (IndexError, ValueError):
        return default


def count_turns(turn):
    if turn.history is not None:
        return 1 + sum(entry["role"] == "user" for entry in turn.history)
    return sum(seen.context_id == turn.context_id and not seen.resumed for seen in journal.turns)


async def perform(turn):
    """Yield the steps of one turn. Unless the last says otherwise, the task then completes."""
    journal.turns.append(turn)
    command, rest = command_of(turn.texts)
    words = rest.split()
    if turn.skill == "shout":
        command, rest = "say", "".join(turn.texts).upper()
    elif turn.resumed and command not in ("ask", "fail", "hold", "sleep", "whoami"):
        command = "echo"

    if command not in ("bare", "silent"):
        yield Working()
    match command:
        case "say":
            yield Text(rest)
        case "data":
            yield Data(json.loads(rest))
        case "big":
            yield Text("x" * int(number(words, 0, 1_000_000)))
        case "file":
            yield File()
        case "stream":
            count = int(number(words, 0, 3))
            for index in range(count):
                await asyncio.sleep(number(words, 1, 0) if index else 0)
                yield Text(f"chunk-{index} ", append=index > 0, last=index == count - 1)
        case "hold":
            yield Text("before ", last=False)
            await journal.gates[rest].wait()
            yield Text("after", append=True)
        case "replace":
            yield Text("draft", last=False)
            yield Text("final")
        case "interleave":
            for index, name in enumerate(["a1", "b1", "a2", "b2"]):
                yield Text(f"{name} ", artifact=name[0], append=index > 1, last=index > 1)
        case "progress":
            for index in (1, 2, 3):
                yield Working(f"step {index}")
            yield Text("done")
        case "sleep" | "silent":
            await asyncio.sleep(number(words, 0, 60))
            yield Text("awake")
        case "ask":
            yield Ask()
        case "fail":
            yield Fail()
        case "reject":
            yield Reject()
        case "bare":
            yield Bare()
        case "turns":
            yield Text(str(count_turns(turn)))
        case "whoami":
            yield Text(json.dumps(asdict(turn)))
        case _:
            yield Echo()
