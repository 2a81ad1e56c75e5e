"""The OpenAPI document of /api/v1."""

from importlib.metadata import version
from typing import Any

import msgspec

from dragoman.admin import shapes
from dragoman.admin.operations import OPERATIONS, Nothing, Operation

Json = dict[str, Any]

_TASK_ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}


def document(url: str) -> Json:
    bodies = [operation.takes for operation in OPERATIONS if operation.method == "POST"]
    types = [shapes.Failure, *(operation.gives for operation in OPERATIONS), *bodies]
    references, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, references, strict=True))
    paths: dict[str, Json] = {}
    for operation in OPERATIONS:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(operation, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Dragoman admin API", "version": version("dragoman")},
        "servers": [{"url": url}],
        "security": [{"adminToken": []}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"adminToken": {"type": "http", "scheme": "bearer"}}},
    }


def _describe(operation: Operation, schemas: dict[Any, Json]) -> Json:
    def content(kind: Any, media_type: str = "application/json") -> Json:
        return {"content": {media_type: {"schema": schemas[kind]}}}

    answer = content(operation.gives, "application/x-ndjson") if operation.streams else content(operation.gives)
    described: Json = {
        "operationId": operation.handler.__name__,
        "summary": operation.handler.__doc__,
        "parameters": [_TASK_ID] if "{id}" in operation.path else [],
        "responses": {
            "200": {"description": "Done.", **answer},
            "default": {"description": "An error. It is also the last line of a stream that breaks off."}
            | content(shapes.Failure),
        },
    }
    if operation.method == "GET":
        members = msgspec.json.schema_components([operation.takes])[1][operation.takes.__name__]["properties"]
        described["parameters"] += [{"name": name, "in": "query", "schema": schema} for name, schema in members.items()]
    elif operation.takes is not Nothing:
        described["requestBody"] = {"required": True, **content(operation.takes)}
    return described
