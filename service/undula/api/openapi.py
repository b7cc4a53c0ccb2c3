"""The OpenAPI description, with examples that work on the models now loaded."""

import inspect
import re
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from undula.api.routes import Route
from undula.core.model import AnyModel
from undula.core.results import Failure


def schema(shape: Any, mode: JsonSchemaMode) -> dict[str, Any]:
    """The JSON schema of a type, in one piece."""
    whole = TypeAdapter(shape).json_schema(mode=mode)
    definitions = whole.pop("$defs", {})

    def inline(node: Any) -> Any:
        if isinstance(node, dict):
            if "$ref" in node:
                return inline(definitions[node["$ref"].rpartition("/")[2]])
            return {key: inline(value) for key, value in node.items() if (key, value) != ("default", None)}
        return list(map(inline, node)) if isinstance(node, list) else node

    return dict(inline(whole))


def content(shape: Any, mode: JsonSchemaMode = "serialization", **more: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema(shape, mode), **more}}}


def operation(request: Any, answer: Any, examples: dict[str, Any]) -> dict[str, Any]:
    shown = {name: {"value": value} for name, value in examples.items()}
    return {
        "requestBody": {"required": True, **content(request, "validation", examples=shown)},
        "responses": {"200": {"description": "The answer", **content(answer)}},
    }


def path_parameters(path: str, **examples: str) -> list[dict[str, Any]]:
    return [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        | ({"example": examples[name]} if name in examples else {})
        for name in re.findall(r"{(\w+)}", path)
    ]


def describe(routes: Iterable[Route], models: list[AnyModel], keyed: bool) -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
        entry: dict[str, Any] = {"summary": summary, "description": description}
        entry["parameters"] = path_parameters(route.path)
        entry |= {"responses": {"200": {"description": "The answer"}}} | (
            route.docs(models) if route.docs else {}
        )
        entry["responses"]["default"] = {"description": "What was wrong", **content(Failure)}
        if keyed and not route.public:
            entry["security"] = [{"key": []}]
        paths.setdefault(route.path, {})[route.method.lower()] = entry
    return {
        "openapi": "3.1.0",
        "info": {"title": "Undula", "version": version("undula")},
        "servers": [{"url": "."}],  # wherever this page is, behind any prefix
        "paths": paths,
        "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }
