"""An agent on the A2A SDK, traced by OpenTelemetry's own instrumentation: `python -m … PORT`."""

import sys

import uvicorn
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import a2a_pb2 as a2a
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from starlette.applications import Starlette


class Greeter(AgentExecutor):
    async def execute(self, context, event_queue):
        await event_queue.enqueue_event(a2a.Message(message_id="m", role=a2a.ROLE_AGENT, parts=[a2a.Part(text="hi")]))

    async def cancel(self, context, event_queue):
        pass


if __name__ == "__main__":
    port = int(sys.argv[1])
    interface = a2a.AgentInterface(url=f"http://127.0.0.1:{port}/", protocol_binding="JSONRPC", protocol_version="1.0")
    card = a2a.AgentCard(name="lab", description="Greets.", version="1", supported_interfaces=[interface])
    handler = DefaultRequestHandler(agent_executor=Greeter(), task_store=InMemoryTaskStore(), agent_card=card)
    app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    uvicorn.run(OpenTelemetryMiddleware(app, tracer_provider=provider), port=port, log_level="warning")
