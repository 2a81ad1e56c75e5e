"""The lab agent on a2a-sdk 1.x."""

import asyncio
from uuid import uuid4

from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import a2a_pb2 as pb
from a2a.types.a2a_pb2_grpc import add_A2AServiceServicer_to_server
from a2a.utils.signing import create_agent_card_signer
from google.protobuf.json_format import MessageToDict, ParseDict
from starlette.applications import Starlette

from tests.peers import lab
from tests.peers.a2a_shared import SIGNING_KEY, Player, start_grpc, variants
from tests.peers.serving import arguments, serve


class Lab(Player, AgentExecutor):
    updater = TaskUpdater

    def read(self, context):
        message = MessageToDict(context.message)
        configuration = MessageToDict(context.configuration) if context.configuration else {}
        request = {"message": message, "metadata": context.metadata, "configuration": configuration}
        return [part["text"] for part in message["parts"] if "text" in part], message.get("metadata", {}), request

    def part(self, step):
        match step:
            case lab.Text(text):
                return pb.Part(text=text)
            case lab.Data(value):
                return ParseDict({"data": value}, pb.Part())
        return pb.Part(raw=lab.FILE_BYTES, filename=lab.FILE_NAME, media_type=lab.FILE_TYPE)

    def new_task(self, context):
        status = pb.TaskStatus(state=pb.TASK_STATE_SUBMITTED)
        return pb.Task(id=context.task_id, context_id=context.context_id, status=status, history=[context.message])

    def bare_message(self, text, context_id):
        return pb.Message(message_id=str(uuid4()), context_id=context_id, role=pb.ROLE_AGENT, parts=[{"text": text}])

    async def pause(self, updater, question):
        await updater.requires_input(question)


def card_of(variant, *extra_skills):
    card = ParseDict(variant.card_fields(*extra_skills), pb.AgentCard())
    for binding in variant.bindings:
        card.supported_interfaces.add(url=variant.url(binding), protocol_binding=binding, protocol_version="1.0")
    if variant.secured:
        card.security_schemes["bearer"].http_auth_security_scheme.scheme = "bearer"
        card.security_requirements.add(schemes={"bearer": pb.StringList()})
    if variant.name == "rich":
        card.capabilities.extended_agent_card = True
        create_agent_card_signer(SIGNING_KEY, {"alg": "HS256", "kid": "lab", "typ": "JOSE"})(card)
    return card


async def main(port, more_ports):
    apps, grpc_servers = {}, []
    for variant in variants(port, more_ports):
        card = card_of(variant)
        extended = card_of(variant, "secret") if variant.name == "rich" else None
        handler = DefaultRequestHandler(Lab(variant), InMemoryTaskStore(), card, extended_agent_card=extended)
        routes = create_agent_card_routes(card)
        if "JSONRPC" in variant.bindings:
            routes += create_jsonrpc_routes(handler, variant.rpc_path)
        if "HTTP+JSON" in variant.bindings:
            routes += create_rest_routes(handler)
        if "GRPC" in variant.bindings:
            grpc_servers.append(await start_grpc(variant, add_A2AServiceServicer_to_server, GrpcHandler(handler)))
        apps[variant.name] = Starlette(routes=routes)
    await serve(apps, port)


if __name__ == "__main__":
    asyncio.run(main(**vars(arguments())))
