"""What a task said: its output, and its part in a thread's history."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import takewhile

from dragoman.payload import is_content
from dragoman.v1 import ir_pb2 as ir


def output_parts(task: ir.Task) -> list[ir.Part]:
    return final_parts(task.artifacts, task.status)


def final_parts(artifacts: Sequence[ir.Artifact], status: ir.Status) -> list[ir.Part]:
    """The parts of the artifacts, else of the last word."""
    return parts_of(artifacts) or list(status.message.parts)


def parts_of(holders: Iterable[ir.Message | ir.Artifact]) -> list[ir.Part]:
    return [part for holder in holders for part in holder.parts[:]]  # a slice is quicker than an iterator


def current_turn(messages: Sequence[ir.Message], takes_history: bool) -> Sequence[ir.Message]:
    """The input messages that are not history.

    An agent with no place for history could take earlier JSON for its input, so there only prose is left out.
    """
    if takes_history:
        return messages[-1:]
    start = max((n for n, message in enumerate(messages[:-1], 1) if message.role == ir.ROLE_AGENT), default=0)
    return messages[start:] if all(map(_is_prose, parts_of(messages[:start]))) else messages


def _is_prose(part: ir.Part) -> bool:
    return part.WhichOneof("content") in ("text", None) and not part.text.lstrip().startswith(("{", "["))


def turn_messages(task: ir.Task) -> list[ir.Message]:
    """What a task adds to its thread. As in ACP, a task that did not complete adds nothing of its own."""
    messages = list(task.prelude.messages)
    if task.status.state != ir.STATE_COMPLETED:
        return messages
    messages += task.history[: task.input_count]
    later = task.history[task.input_count :]
    for position, message in enumerate(later):
        if message.role == ir.ROLE_USER:  # an answer; the agent's other messages were only progress
            if position and later[position - 1].role == ir.ROLE_AGENT:
                messages.append(later[position - 1])
            messages.append(message)
    for artifact in task.artifacts:
        messages.append(
            ir.Message(
                message_id=artifact.artifact_id, role=ir.ROLE_AGENT, parts=artifact.parts, metadata=artifact.metadata
            )
        )
    if not task.artifacts and task.status.HasField("message"):
        messages.append(task.status.message)
    return messages


def thread_messages(tasks: Iterable[ir.Task]) -> list[ir.Message]:
    """A thread's history. Turns that a caller sent again at the head of its input stand once."""
    history: list[ir.Message] = []
    gists: list[Hashable] = []
    for task in tasks:
        if task.HasField("prelude"):
            history = list(task.prelude.messages)
            gists = list(map(_gist, history))
        new = turn_messages(task)[len(task.prelude.messages) :]
        new = new[count_resent(gists, list(map(_gist, new[: max(task.input_count - 1, 0)]))) :]
        history += new
        gists += map(_gist, new)
    return history


def count_resent(known: Sequence[Hashable], sent: Sequence[Hashable]) -> int:
    """How many turns at the head of `sent` are known. Callers resend the latest turns, or some from the first on."""
    count = _overlap(known, sent)
    if known and sent and known[0] == sent[0]:
        rest = iter(known)
        count = max(count, sum(1 for _ in takewhile(lambda turn: turn in rest, sent)))
    return count


def _overlap(known: Sequence[Hashable], sent: Sequence[Hashable]) -> int:
    """The longest end of `known` that `sent` begins with, in linear time (Knuth, Morris and Pratt)."""
    sequence = [*sent, None, *known[max(len(known) - len(sent), 0) :]]
    borders = [0]
    for turn in sequence[1:]:
        length = borders[-1]
        while length and turn != sequence[length]:
            length = borders[length - 1]
        borders.append(length + (turn == sequence[length]))
    return borders[-1]


def _gist(message: ir.Message) -> Hashable:
    """What stays the same when a caller sends a turn again."""
    content = (part.data or part.raw or (part.text or part.url).encode() for part in message.parts if is_content(part))
    return message.role, b"".join(content)


def text_of(message: ir.Message) -> str:
    return "".join(part.text for part in message.parts)
