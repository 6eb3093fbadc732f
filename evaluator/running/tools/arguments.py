"""What is wrong with a call, in words that an agent can act on."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

Schema = dict[str, Any]
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "a string"),
    "integer": ((int,), "an integer"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
    "array": ((list,), "a list"),
    "object": ((dict,), "an object"),
}


class WrongCall(Exception):
    """Its message goes to the agent."""


def checked_arguments(schemas: Sequence[Schema], name: object, arguments: object) -> dict[str, Any]:
    """Without the optional ones that are null, as models often write those."""
    functions = {schema["function"]["name"]: schema["function"] for schema in schemas}
    if not isinstance(name, str) or name not in functions:
        raise WrongCall(f"There is no tool {_quoted(name)}. The tools are: {', '.join(functions)}.")
    properties, required = (functions[name]["parameters"][key] for key in ("properties", "required"))
    takes = f"{name} takes: {', '.join(properties) or 'no arguments'}."
    if not isinstance(arguments, dict):
        raise WrongCall(f"The arguments must be a JSON object, not {_quoted(arguments)}. {takes}")
    given = {key: value for key, value in arguments.items() if value is not None}
    if unknown := given.keys() - properties.keys():
        raise WrongCall(f"There is no argument {_quoted(min(unknown))}. {takes}")
    if missing := [key for key in required if key not in given]:
        raise WrongCall(f"The argument {missing[0]} is missing. {takes}")
    for key, value in given.items():
        _check(value, properties[key], key)
    return given


def is_too_deep(value: object, levels: int = 8) -> bool:
    if not isinstance(value, list | dict):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(is_too_deep(part, levels - 1) for part in inner)


def _check(value: object, described: Mapping[str, Any], name: str) -> None:
    types, noun = _TYPES[described["type"]]
    if "enum" in described and (value not in described["enum"] or type(value) not in types):
        allowed = ", ".join(map(str, described["enum"]))
        raise WrongCall(f"{name} must be one of {allowed}, not {_quoted(value)}.")
    if type(value) not in types:
        raise WrongCall(f"{name} must be {noun}, not {_quoted(value)}.")
    if isinstance(value, list):
        for element in value:
            _check(element, described["items"], f"Each of {name}")


def _quoted(value: object) -> str:
    return json.dumps(value)[:80]
