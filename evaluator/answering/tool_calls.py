"""Finds the calls in a model's reply, where the model does not say how it writes them."""

import json
import re
from typing import Any

_MARKED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|$)", re.DOTALL)
_NAME = re.compile(r"""["']name["']\s*:\s*["'](\w+)""")


def reply_with_calls(text: str) -> dict[str, Any]:
    """Most models put each call's JSON between marks. Llama and Mistral write nothing but the JSON."""
    if marked := _MARKED.findall(text):
        return {"content": _MARKED.sub("", text).strip(), "tool_calls": list(map(_marked_call, marked))}
    value = _parsed(text)
    calls = value if isinstance(value, list) else [value]
    if calls and all(isinstance(call, dict) and "name" in call and len(call) > 1 for call in calls):
        return {"content": "", "tool_calls": list(map(_call, calls))}
    return {"content": text, "tool_calls": []}


def _marked_call(text: str) -> dict[str, Any]:
    """One that is not JSON is made all the same, so that the model is told what is wrong with it."""
    value = _parsed(text)
    if isinstance(value, dict):
        return _call(value)
    name = _NAME.search(text)
    return {"name": name[1] if name else "", "arguments": text.strip()}


def _call(value: dict[str, Any]) -> dict[str, Any]:
    return {"name": value.get("name"), "arguments": value.get("arguments", value.get("parameters"))}


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
