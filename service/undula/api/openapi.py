"""The OpenAPI description, with examples that work on the models now loaded."""

import inspect
import re
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

import msgspec

from undula.api.endpoint import Route
from undula.api.service import Service


class Error(msgspec.Struct):
    error: str
    code: str


class Identified(msgspec.Struct):
    model: str
    version: str


class Results(Identified):
    results: list[dict[str, Any]]


def schema(shape: Any) -> dict[str, Any]:
    """The JSON schema of a type, in one piece."""
    whole = msgspec.json.schema(shape)
    definitions = whole.pop("$defs", {})

    def inline(node: Any) -> Any:
        if isinstance(node, dict):
            if "$ref" in node:
                return inline(definitions[node["$ref"].rpartition("/")[2]])
            return {key: inline(value) for key, value in node.items()}
        return list(map(inline, node)) if isinstance(node, list) else node

    return dict(inline(whole))


def content(*shapes: Any, **more: Any) -> dict[str, Any]:
    either = schema(shapes[0]) if len(shapes) == 1 else {"anyOf": list(map(schema, shapes))}
    return {"content": {"application/json": {"schema": either, **more}}}


def operation(
    request: Any, answers: Iterable[Any], examples: dict[str, Any], **fields: Any
) -> dict[str, Any]:
    """`fields` gives the types of the request's fields that are decoded later than the rest."""
    described: list[Any] = [
        (field.name, fields[field.name], msgspec.UNSET)
        if field.name in fields
        else (field.name, field.type) + (() if field.required else (msgspec.UNSET,))
        for field in msgspec.structs.fields(request)
    ]
    shape = msgspec.defstruct(request.__name__, described, kw_only=True, forbid_unknown_fields=True)
    shown = {name: {"value": value} for name, value in examples.items()}
    return {
        "requestBody": {"required": True, **content(shape, examples=shown)},
        "responses": {"200": {"description": "The answer", **content(*answers)}},
    }


def describe(routes: Iterable[Route], service: Service) -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
        entry: dict[str, Any] = {"summary": summary, "description": description}
        entry["parameters"] = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"{(\w+)}", route.path)
        ]
        entry |= {"responses": {"200": {"description": "The answer"}}} | (
            route.docs(service) if route.docs else {}
        )
        entry["responses"]["default"] = {"description": "What was wrong", **content(Error)}
        if service.settings.api_key and not route.public:
            entry["security"] = [{"key": []}]
        paths.setdefault(route.path, {})[route.method.lower()] = entry
    return {
        "openapi": "3.1.0",
        "info": {"title": "Undula", "version": version("undula")},
        "paths": paths,
        "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }
