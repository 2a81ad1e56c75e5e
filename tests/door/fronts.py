"""One caller for each front. Each knows the same few operations, as far as its protocol has them."""

import json
from functools import partial
from typing import NamedTuple

import grpc
from a2a.compat.v0_3 import a2a_v0_3_pb2
from a2a.types import a2a_pb2
from google.protobuf import json_format
from google.protobuf.message_factory import GetMessageClass
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from dragoman.v1 import bridge_pb2
from tests.door.support import messages
from tests.harness.process import http

WEBHOOK = "hook"


class Reply(NamedTuple):
    ok: bool
    text: str


def read_json(status, text):
    match json.loads(text or "{}"):
        case {"error": dict()} | {"type": "error"} | {"result": {"isError": True}}:
            return Reply(False, text)
    return Reply(status < 400, text)


class Front:
    def __init__(self, gateway, agent, headers):
        self.gateway, self.agent, self.headers = gateway, agent, headers

    def request(self, method, path, body=None, headers=None):
        """Of a stream, only the first event is read."""
        headers = self.headers | (headers or {})
        with http.stream(method, self.gateway.url + path, json=body, headers=headers) as response:
            if response.headers.get("content-type", "").startswith("text/event-stream"):
                return read_json(200, next(line[5:] for line in response.iter_lines() if line.startswith("data:")))
            return read_json(response.status_code, response.read().decode())

    def call(self, service, name, fields):
        method = service.methods_by_name[name]
        request = json_format.ParseDict(fields, GetMessageClass(method.input_type)())
        metadata = [(name.lower(), value) for name, value in (self.headers | {"dragoman-agent": self.agent}).items()]
        with grpc.insecure_channel(self.gateway.grpc, [("grpc.enable_http_proxy", 0)]) as channel:
            invoke = channel.unary_stream(f"/{service.full_name}/{name}")
            try:
                data = next(invoke(request.SerializeToString(), metadata=metadata, timeout=30))
            except grpc.RpcError as error:
                return Reply(False, f"{error.details()} {error.trailing_metadata()}")
        return Reply(True, json_format.MessageToJson(GetMessageClass(method.output_type).FromString(data)))


class Acp(Front):
    def send(self, text, context=None, task=None, mode="sync"):
        if task:
            resume = {"type": "message", "message": messages(text)[0]}
            return self.request("POST", f"/runs/{task}", {"await_resume": resume, "mode": mode})
        body = {"agent_name": self.agent, "input": messages(text), "session_id": context, "mode": mode}
        return self.request("POST", "/runs", body)

    def stream(self, text, task):
        return self.send(text, task=task, mode="stream")

    def get(self, task):
        return self.request("GET", f"/runs/{task}")

    def events(self, task):
        return self.request("GET", f"/runs/{task}/events")

    def cancel(self, task):
        return self.request("POST", f"/runs/{task}/cancel")

    def session(self, context):
        return self.request("GET", f"/sessions/{context}")


class A2a(Front):
    """Each operation gives its JSON-RPC method of 0.3, its route, and its gRPC method."""

    def __init__(self, version, binding, *args):
        super().__init__(*args)
        self.old, self.binding = version == "0.3", binding
        self.headers = self.headers | {"A2A-Version": version}

    def message(self, text, context=None, task=None, reference=None):
        ids = {"contextId": context, "taskId": task, "referenceTaskIds": reference and [reference]}
        message = {"messageId": f"{text}-id", **{name: value for name, value in ids.items() if value}}
        if self.old and self.binding == "JSONRPC":
            return {"message": message | {"kind": "message", "role": "user", "parts": [{"kind": "text", "text": text}]}}
        message |= {"role": "ROLE_USER", "content" if self.old else "parts": [{"text": text}]}
        if self.old:
            return {"request" if self.binding == "GRPC" else "message": message, "configuration": {"blocking": True}}
        return {"message": message}

    def do(self, name, old_name, route, fields, old_json=None, old_proto=None, old_grpc=None):
        if self.binding == "JSONRPC":
            method, params = (old_name, old_json or fields) if self.old else (name, fields)
            body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return self.request("POST", f"/a2a/{self.agent}", body)
        fields = (old_proto or fields) if self.old else fields
        if self.binding == "GRPC":
            service = (a2a_v0_3_pb2 if self.old else a2a_pb2).DESCRIPTOR.services_by_name["A2AService"]
            return self.call(service, (old_grpc or name) if self.old else name, fields)
        verb, path = route.split()
        return self.request(verb, f"/a2a/{self.agent}{'/v1' * self.old}{path}", fields if verb == "POST" else None)

    def on_task(self, name, old_name, route, task, **options):
        return self.do(name, old_name, route.format(task), {"id": task}, old_proto={"name": f"tasks/{task}"}, **options)

    def on_webhook(self, name, old_name, verb, task):
        path = f"tasks/{task}/pushNotificationConfigs/{WEBHOOK}"
        old_json = {"id": task, "pushNotificationConfigId": WEBHOOK}
        return self.do(name, old_name, f"{verb} /{path}", {"taskId": task, "id": WEBHOOK}, old_json, {"name": path})

    def send(self, text, context=None, task=None):
        return self.do("SendMessage", "message/send", "POST /message:send", self.message(text, context, task))

    def stream(self, text, task):
        return self.do("SendStreamingMessage", "message/stream", "POST /message:stream", self.message(text, task=task))

    def get(self, task):
        return self.on_task("GetTask", "tasks/get", "GET /tasks/{}", task)

    def cancel(self, task):
        return self.on_task("CancelTask", "tasks/cancel", "POST /tasks/{}:cancel", task)

    def subscribe(self, task):
        route = "GET /tasks/{}:subscribe"
        return self.on_task("SubscribeToTask", "tasks/resubscribe", route, task, old_grpc="TaskSubscription")

    def create_webhook(self, task, url):
        config = {"id": WEBHOOK, "url": url}
        return self.do(
            "CreateTaskPushNotificationConfig",
            "tasks/pushNotificationConfig/set",
            f"POST /tasks/{task}/pushNotificationConfigs",
            {"taskId": task, **config},
            {"taskId": task, "pushNotificationConfig": config},
            {"parent": f"tasks/{task}", "configId": WEBHOOK, "config": {"pushNotificationConfig": config}},
        )

    def get_webhook(self, task):
        return self.on_webhook("GetTaskPushNotificationConfig", "tasks/pushNotificationConfig/get", "GET", task)

    def delete_webhook(self, task):
        old_name = "tasks/pushNotificationConfig/delete"
        return self.on_webhook("DeleteTaskPushNotificationConfig", old_name, "DELETE", task)

    def list_webhooks(self, task):
        return self.do(
            "ListTaskPushNotificationConfigs",
            "tasks/pushNotificationConfig/list",
            f"GET /tasks/{task}/pushNotificationConfigs",
            {"taskId": task},
            {"id": task},
            {"parent": f"tasks/{task}"},
            "ListTaskPushNotificationConfig",
        )


class A2aWithReferences(A2a):
    """All but the protobuf forms of 0.3."""

    def refer(self, text, task):
        return self.do("SendMessage", "message/send", "POST /message:send", self.message(text, reference=task))


class A2a10(A2aWithReferences):
    def tasks(self, context=""):
        return self.do("ListTasks", "", f"GET /tasks?contextId={context}", {"contextId": context})


class Bridge(Front):
    def do(self, name, **fields):
        return self.call(bridge_pb2.DESCRIPTOR.services_by_name["Bridge"], name, fields)

    def send(self, text, context=None, task=None):
        return self.do("Send", messages=[{"parts": [{"text": text}]}], contextId=context, taskId=task)

    def stream(self, text, task):
        return self.do("Stream", messages=[{"parts": [{"text": text}]}], taskId=task)

    def refer(self, text, task):
        return self.do("Send", messages=[{"parts": [{"text": text}], "referenceTaskIds": [task]}])

    def get(self, task):
        return self.do("GetTask", taskId=task)

    def cancel(self, task):
        return self.do("CancelTask", taskId=task)

    def subscribe(self, task):
        return self.do("Subscribe", taskId=task)

    def tasks(self, context=""):
        return self.do("ListTasks", contextId=context)

    def create_webhook(self, task, url):
        return self.do("CreateWebhook", webhook={"id": WEBHOOK, "taskId": task, "url": url})

    def get_webhook(self, task):
        return self.do("GetWebhook", taskId=task, id=WEBHOOK)

    def delete_webhook(self, task):
        return self.do("DeleteWebhook", taskId=task, id=WEBHOOK)

    def list_webhooks(self, task):
        return self.do("ListWebhooks", taskId=task)


class Mcp(Front):
    def do(self, arguments, **control):
        params = {"name": self.agent, "arguments": arguments, "_meta": {"dragoman": control} if control else {}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return self.request("POST", "/mcp", body, {"Accept": "application/json"})

    def send(self, text, context=None, task=None):
        return self.do({"message": text, "context_id": context, "task_id": task})

    def get(self, task):
        return self.do({}, action="get", task_id=task)

    def cancel(self, task):
        return self.do({}, action="cancel", task_id=task)


class Mpl(Front):
    def do(self, text, **carried):
        return self.deliver({"id": "1", "stype": "org.dragoman.Untyped.v1", "payload": text, "dragoman": carried})

    def deliver(self, envelope):
        return self.request("POST", f"/mpl/{self.agent}", envelope)

    def send(self, text, context=None, task=None):
        return self.do(text, context_id=context or "", task_id=task or "")

    def refer(self, text, task):
        return self.do(text, message={"reference_task_ids": [task]})


class MplSocket(Mpl):
    def deliver(self, envelope):
        url = f"ws://127.0.0.1:{self.gateway.port}/mpl/{self.agent}/ws"
        try:
            with connect(url, additional_headers=self.headers, proxy=None) as socket:
                socket.send(json.dumps(envelope))
                return read_json(200, socket.recv(30))
        except InvalidStatus as error:
            return Reply(False, error.response.body.decode())


FRONTS = {
    "acp": Acp,
    "a2a-1.0-jsonrpc": partial(A2a10, "1.0", "JSONRPC"),
    "a2a-1.0-rest": partial(A2a10, "1.0", "HTTP+JSON"),
    "a2a-1.0-grpc": partial(A2a10, "1.0", "GRPC"),
    "a2a-0.3-jsonrpc": partial(A2aWithReferences, "0.3", "JSONRPC"),
    "a2a-0.3-rest": partial(A2a, "0.3", "HTTP+JSON"),
    "a2a-0.3-grpc": partial(A2a, "0.3", "GRPC"),
    "bridge": Bridge,
    "mcp": Mcp,
    "mpl": Mpl,
    "mpl-websocket": MplSocket,
}
