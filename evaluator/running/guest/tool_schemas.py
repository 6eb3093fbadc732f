"""OpenAI's function schema of a tool, from its parameters, their types and its docstring."""

from __future__ import annotations

import collections.abc
import inspect
import re
import types
import typing
from collections.abc import Callable
from typing import Any

_TYPES: dict[object, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    collections.abc.Sequence: "array",
    dict: "object",
}
_UNIONS = (typing.Union, getattr(types, "UnionType", None))


class UnfitTool(Exception):
    """Its message is for the organizers."""


def tools_of(module: types.ModuleType) -> dict[str, Callable[..., Any]]:
    """Its public functions, but not those that it has imported."""
    return {
        name: function
        for name, function in vars(module).items()
        if not name.startswith("_")
        and inspect.isfunction(function)
        and function.__module__ == module.__name__
    }


def schema_of(name: str, function: Callable[..., Any]) -> dict[str, Any]:
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters:
        raise UnfitTool(f"{name} needs the row as its first parameter. A helper's name must start with _.")
    if inspect.iscoroutinefunction(function):
        raise UnfitTool(f"{name} must be a plain function, not an async one.")
    if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", name):
        raise UnfitTool(f"Models take only tools whose names have up to 64 ASCII letters, unlike {name}.")
    hints, text = typing.get_type_hints(function), inspect.getdoc(function) or ""
    properties, required = {}, []
    for parameter in parameters[1:]:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise UnfitTool(f"The parameter {parameter.name} of {name} must be an ordinary, named one.")
        has_default = parameter.default is not parameter.empty
        usual = type(parameter.default) if has_default and parameter.default is not None else str
        described = _described(hints.get(parameter.name, usual), f"{parameter.name} of {name}")
        if line := re.search(rf"(?m)^\s*(?::param )?{parameter.name}(?: \(.*\))?: (.+)$", text):
            described["description"] = line[1]
        properties[parameter.name] = described
        if not has_default:
            required.append(parameter.name)
    arguments = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": name, "description": text, "parameters": arguments}}


def _described(hint: Any, whose: str) -> dict[str, Any]:
    origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is typing.Literal and len({type(value) for value in inner}) == 1:
        return {**_described(type(inner[0]), whose), "enum": list(inner)}
    if origin in _UNIONS and len(inner) == 2 and type(None) in inner:
        return _described(next(part for part in inner if part is not type(None)), whose)
    if origin not in _TYPES:
        raise UnfitTool(f"The type of {whose} must be str, int, float, bool, a Literal, a list or a dict.")
    if _TYPES[origin] == "array":
        return {"type": "array", "items": _described(inner[0] if inner else str, whose)}
    return {"type": _TYPES[origin]}
