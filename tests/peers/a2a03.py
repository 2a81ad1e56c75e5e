"""The lab agent on a2a-sdk 0.3."""

import asyncio
from base64 import b64encode

from a2a import types
from a2a.grpc.a2a_pb2_grpc import add_A2AServiceServicer_to_server
from a2a.server.agent_execution import AgentExecutor
from a2a.server.apps import A2ARESTFastAPIApplication, A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.utils import new_agent_text_message
from a2a.utils.signing import create_agent_card_signer
from starlette.applications import Starlette

from tests.peers import lab
from tests.peers.a2a_shared import SIGNING_KEY, Player, start_grpc, variants
from tests.peers.serving import arguments, serve


def as_json(model):
    return model.model_dump(mode="json", exclude_none=True) if model else {}


class Lab(Player, AgentExecutor):
    updater = TaskUpdater

    def read(self, context):
        message = as_json(context.message)
        request = {"message": message, "metadata": context.metadata, "configuration": as_json(context.configuration)}
        return [part["text"] for part in message["parts"] if "text" in part], message.get("metadata", {}), request

    def part(self, step):
        match step:
            case lab.Text(text):
                return types.Part(types.TextPart(text=text))
            case lab.Data(value):
                return types.Part(types.DataPart(data=value))
        file = types.FileWithBytes(bytes=b64encode(lab.FILE_BYTES), name=lab.FILE_NAME, mime_type=lab.FILE_TYPE)
        return types.Part(types.FilePart(file=file))

    def new_task(self, context):
        status = types.TaskStatus(state=types.TaskState.submitted)
        return types.Task(id=context.task_id, context_id=context.context_id, status=status, history=[context.message])

    def bare_message(self, text, context_id):
        return new_agent_text_message(text, context_id)

    async def pause(self, updater, question):
        await updater.requires_input(question, final=True)


def card_of(variant, *extra_skills):
    preferred = variant.bindings[0]
    fields = variant.card_fields(*extra_skills) | {
        "url": variant.url(preferred),
        "preferredTransport": preferred,
        "additionalInterfaces": [{"url": variant.url(binding), "transport": binding} for binding in variant.bindings],
        "supportsAuthenticatedExtendedCard": variant.name == "rich",
    }
    if variant.secured:
        fields |= {"securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}, "security": [{"bearer": []}]}
    card = types.AgentCard.model_validate(fields)
    if variant.name == "rich":
        return create_agent_card_signer(SIGNING_KEY, {"alg": "HS256", "kid": "lab", "typ": "JOSE"})(card)
    return card


async def main(port, more_ports):
    apps, grpc_servers = {}, []
    for variant in variants(port, more_ports):
        card = card_of(variant)
        extended = card_of(variant, "secret") if variant.name == "rich" else None
        handler = DefaultRequestHandler(Lab(variant), InMemoryTaskStore())
        jsonrpc = A2AStarletteApplication(card, handler, extended, max_content_length=None)
        routes = jsonrpc.routes(rpc_url=variant.rpc_path)
        if "JSONRPC" not in variant.bindings:
            routes = [route for route in routes if "POST" not in route.methods]
        if "GRPC" in variant.bindings:
            servicer = GrpcHandler(card, handler)
            grpc_servers.append(await start_grpc(variant, add_A2AServiceServicer_to_server, servicer))
        apps[variant.name] = Starlette(routes=routes)
        if "HTTP+JSON" in variant.bindings:
            apps[variant.name].mount("", A2ARESTFastAPIApplication(card, handler).build())
    await serve(apps, port)


if __name__ == "__main__":
    asyncio.run(main(**vars(arguments())))
