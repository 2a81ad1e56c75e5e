"""Calls every operation with the a2a-sdk 0.3 client, and prints what it saw. It runs in that SDK's environment."""

import asyncio
import json
import sys
from uuid import uuid4

import grpc
import httpx
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory


def message_of(*parts, **fields):
    parts = [{"kind": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return types.Message(message_id=str(uuid4()), role="user", parts=parts, **fields)


def text_of(*holders):
    return "".join(part.root.text for holder in holders for part in holder.parts)


async def last(events):
    event = [event async for event in events][-1]
    return event[0] if isinstance(event, tuple) else event


async def observe(url, binding, webhook_url):
    http = httpx.AsyncClient(timeout=30, verify=False)
    card = await A2ACardResolver(http, url).get_agent_card()

    def client_of(**options):
        config = ClientConfig(
            httpx_client=http, grpc_channel_factory=grpc.aio.insecure_channel, supported_transports=[binding], **options
        )
        return ClientFactory(config).create(card)

    waiting, streaming, polling = client_of(streaming=False), client_of(), client_of(streaming=False, polling=True)
    seen = {"scheme": next(iter(card.security_schemes.values())).root.type}

    file = {"kind": "file", "file": {"bytes": "AP8=", "name": "a.bin", "mimeType": "image/png"}}
    echoed = await last(waiting.send_message(message_of("echo é", file, {"kind": "data", "data": {"share": 0.5}})))
    text, file, data = (part.root for part in echoed.artifacts[0].parts)
    seen["echo"] = [text.text, file.file.bytes, file.file.name, data.data]
    seen["stream"] = text_of(*(await last(streaming.send_message(message_of("stream 2")))).artifacts)
    seen["bare"] = text_of(await last(waiting.send_message(message_of("bare"))))

    paused = await last(waiting.send_message(message_of("ask")))
    config = {"id": "mine", "url": webhook_url}
    await waiting.set_task_callback(
        types.TaskPushNotificationConfig(task_id=paused.id, push_notification_config=config)
    )
    query = types.GetTaskPushNotificationConfigParams(id=paused.id, push_notification_config_id="mine")
    seen["webhook"] = (await waiting.get_task_callback(query)).push_notification_config.url

    watched = streaming.resubscribe(types.TaskIdParams(id=paused.id))
    await anext(watched)
    await last(waiting.send_message(message_of("42", task_id=paused.id, context_id=paused.context_id)))
    seen["subscribe"] = text_of(*(await last(watched)).artifacts)
    seen["history"] = text_of(*(await waiting.get_task(types.TaskQueryParams(id=paused.id, history_length=1))).history)

    sleeping = await last(polling.send_message(message_of("sleep 60")))
    seen["cancelled"] = (await waiting.cancel_task(types.TaskIdParams(id=sleeping.id))).status.state == "canceled"
    seen["extended"] = [skill.id for skill in (await waiting.get_card()).skills]
    try:
        await waiting.get_task(types.TaskQueryParams(id="no-such-task"))
    except Exception as error:
        seen["not_found"] = any(sign in str(error) for sign in ("-32001", "404", "TaskNotFoundError"))
    return seen


async def main(url, webhook_url):
    print(json.dumps({name: await observe(url, name, webhook_url) for name in ("JSONRPC", "HTTP+JSON", "GRPC")}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
