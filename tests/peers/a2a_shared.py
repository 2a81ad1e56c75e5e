"""What the A2A 1.0 and 0.3 peers have in common: the variants, and playing lab steps on a TaskUpdater."""

from dataclasses import dataclass

import grpc

from tests.peers import lab

EXTENSION = "urn:example:lab-extension"
SIGNING_KEY = "a key that only the lab agents sign with"


@dataclass
class Variant:
    name: str
    bindings: tuple[str, ...] = ("JSONRPC",)
    streaming: bool = True
    skills: tuple[str, ...] = ("lab",)
    rpc_path: str = "/"
    origin: str = ""
    grpc_address: str = ""

    @property
    def secured(self):
        return self.name.startswith(("bearer", "private", "rich"))

    def url(self, binding):
        base = f"{self.origin}/{self.name}".rstrip("/")
        return {"JSONRPC": base + self.rpc_path, "HTTP+JSON": base, "GRPC": self.grpc_address}[binding]

    def card_fields(self, *extra_skills):
        """The part of a card that is spelled alike in both versions."""
        skills = {name: lab.SKILLS.get(name, "On the extended card only.") for name in self.skills + extra_skills}
        return {
            "name": "lab",
            "description": "Does what the first word says.",
            "version": "1.0.0",
            "defaultInputModes": ["*/*"],
            "defaultOutputModes": ["*/*"],
            "skills": [
                {"id": name, "name": name, "description": text, "tags": ["lab"]} for name, text in skills.items()
            ],
            "capabilities": {
                "streaming": self.streaming,
                "extensions": [{"uri": EXTENSION, "params": {"level": "high"}}] if self.name == "rich" else [],
            },
        }


def variants(port, more_ports):
    unused_port, *grpc_ports = more_ports
    table = [
        Variant("", ("JSONRPC", "HTTP+JSON", "GRPC")),
        Variant("jsonrpc"),
        Variant("rest", ("HTTP+JSON",)),
        Variant("grpc", ("GRPC",)),
        Variant("nostream", streaming=False),
        Variant("elsewhere", rpc_path="/rpc", origin=f"http://localhost:{unused_port}"),
        Variant("skills", skills=("lab", "shout")),
        Variant("rich"),
        Variant("bearer"),
        Variant("bearer-rest", ("HTTP+JSON",)),
        Variant("bearer-grpc", ("GRPC",)),
        Variant("private"),
    ]
    for variant in table:
        variant.origin = variant.origin or f"http://127.0.0.1:{port}"
        if "GRPC" in variant.bindings:
            variant.grpc_address = f"127.0.0.1:{grpc_ports.pop(0)}"
    return table


class BearerCheck(grpc.aio.ServerInterceptor):
    async def intercept_service(self, continuation, details):
        if lab.journal.accepts(dict(details.invocation_metadata).get("authorization")):
            return await continuation(details)

        async def refuse(request, context):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "unknown token")

        return grpc.unary_unary_rpc_method_handler(refuse)


async def start_grpc(variant, add_servicer, servicer):
    server = grpc.aio.server(
        interceptors=[BearerCheck()] if variant.secured else [], options=[("grpc.max_receive_message_length", -1)]
    )
    add_servicer(servicer, server)
    server.add_insecure_port(variant.grpc_address)
    await server.start()
    return server


def headers_of(context):
    state = context.call_context.state
    return state["headers"] if "headers" in state else dict(state["grpc_context"].invocation_metadata())


class Player:
    """An agent executor, less what the SDK generations spell differently."""

    def __init__(self, variant):
        self.variant = variant

    async def steps(self, context):
        texts, metadata, request = self.read(context)
        turn = lab.Turn(
            texts,
            headers_of(context),
            task_id=context.task_id,
            context_id=context.context_id,
            message_id=context.message.message_id,
            skill=metadata.get("skillId") or context.metadata.get("skillId"),
            resumed=context.current_task is not None,
            metadata=metadata,
            request=request,
        )
        if len(self.variant.skills) > 1 and turn.skill not in self.variant.skills:
            lab.journal.turns.append(turn)
            yield lab.Reject("name a skill in metadata.skillId")
            return
        async for step in lab.perform(turn):
            yield step

    async def execute(self, context, event_queue):
        updater = self.updater(event_queue, context.task_id, context.context_id)
        announced = context.current_task is not None

        def message(text):
            return updater.new_agent_message([self.part(lab.Text(text))]) if text else None

        async for step in self.steps(context):
            if isinstance(step, lab.Bare):
                return await event_queue.enqueue_event(self.bare_message(step.text, context.context_id))
            if not announced:
                await event_queue.enqueue_event(self.new_task(context))
                announced = True
            match step:
                case lab.Working(text):
                    await updater.start_work(message(text))
                case lab.Echo():
                    await updater.add_artifact(list(context.message.parts), "output", last_chunk=True)
                case lab.Text(_, artifact, append, last):
                    await updater.add_artifact([self.part(step)], artifact, append=append, last_chunk=last)
                case lab.Data() | lab.File():
                    await updater.add_artifact([self.part(step)], "output", last_chunk=True)
                case lab.Ask(text):
                    return await self.pause(updater, message(text))
                case lab.Fail(text):
                    return await updater.failed(message(text))
                case lab.Reject(text):
                    return await updater.reject(message(text))
        return await updater.complete()

    async def cancel(self, context, event_queue):
        lab.journal.cancels.append(context.task_id)
        await self.updater(event_queue, context.task_id, context.context_id).cancel()
