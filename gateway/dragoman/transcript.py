"""What a task said: its output, and its part in a thread's history."""

from collections.abc import Iterable, Sequence

from dragoman.v1 import ir_pb2 as ir


def output_parts(task: ir.Task) -> list[ir.Part]:
    return final_parts(task.artifacts, task.status)


def final_parts(artifacts: Sequence[ir.Artifact], status: ir.Status) -> list[ir.Part]:
    """The parts of the artifacts, else of the last word."""
    return parts_of(artifacts) or list(status.message.parts)


def parts_of(holders: Iterable[ir.Message | ir.Artifact]) -> list[ir.Part]:
    return [part for holder in holders for part in holder.parts]


def current_turn(messages: Sequence[ir.Message], takes_history: bool) -> Sequence[ir.Message]:
    """The input messages that are not history."""
    return messages[-1:] if takes_history else messages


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
    for task in tasks:
        if task.HasField("prelude"):
            history = list(task.prelude.messages)
        new = turn_messages(task)[len(task.prelude.messages) :]
        history += new[overlap(history, new[: max(task.input_count - 1, 0)]) :]
    return history


def overlap(earlier: Sequence[ir.Message], later: Sequence[ir.Message]) -> int:
    """How many messages at the head of `later` repeat the end of `earlier`."""
    most = min(len(earlier), len(later))
    old, new = ([(m.role, text_of(m)) for m in messages] for messages in (earlier[len(earlier) - most :], later[:most]))
    return next((size for size in range(most, 0, -1) if old[-size] == new[0] and old[-size:] == new[:size]), 0)


def text_of(message: ir.Message) -> str:
    return "".join(part.text for part in message.parts)
