"""Short ways to say and read things with the SDK's client."""

from acp_sdk import Message, MessageAwaitResume, MessagePart

from tests.harness import eventually


def texts(run):
    return [str(message) for message in run.output]


def answer(text):
    return MessageAwaitResume(message=Message(parts=[MessagePart(content=text)]))


def transcript(events):
    """Each event's type, or the content of its part."""
    return [event.part.content if event.type == "message.part" else event.type for event in events]


async def gather(events):
    return [event async for event in events]


async def run_when(client, run, status):
    async def reached():
        now = await client.run_status(run_id=run.run_id)
        return now if now.status == status else None

    return await eventually(reached)
