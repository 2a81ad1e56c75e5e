"""An agent that implements two methods of `dragoman.v1.Bridge` and nothing else.

    python examples/bridge_agent.py 50051
    dragoman serve bridge://127.0.0.1:50051

The gateway then serves it over ACP, A2A, MPL and MCP, with stored tasks, subscriptions and webhooks.
"""

import asyncio
import sys

import grpc

from dragoman.v1 import bridge_pb2 as bridge
from dragoman.v1 import bridge_pb2_grpc
from dragoman.v1 import ir_pb2 as ir


class Shouter(bridge_pb2_grpc.BridgeServicer):
    async def ListAgents(self, request, context):
        return bridge.ListAgentsResponse(agents=[ir.AgentInfo(name="shouter", description="Repeats you, louder.")])

    async def Stream(self, request, context):
        text = "".join(part.text for part in request.messages[-1].parts)
        lines = text.upper().splitlines(keepends=True)
        for number, line in enumerate(lines, 1):
            chunk = ir.Artifact(artifact_id="answer", parts=[ir.Part(text=line)])
            update = ir.ArtifactUpdate(artifact=chunk, append=number > 1, last_chunk=number == len(lines))
            yield bridge.Events(events=[ir.Event(artifact=update)])
        done = ir.StatusUpdate(status=ir.Status(state=ir.STATE_COMPLETED))
        yield bridge.Events(events=[ir.Event(status=done)])


async def main(port):
    server = grpc.aio.server()
    bridge_pb2_grpc.add_BridgeServicer_to_server(Shouter(), server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else 50051))
