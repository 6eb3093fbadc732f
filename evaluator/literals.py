"""A list or a mapping that was written into one cell, as JSON, Python or NumPy spell it."""

import ast
import json
import re
from contextlib import suppress
from typing import Any


class Number(str):
    """A JSON number as it was written, so that 2.50 is not scored as 2.5."""

    __slots__ = ()


DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# NumPy leaves the commas out, and Python would then join two texts into one.
_ELEMENT = re.compile(rf"({_QUOTED}|\}}|[\d.]++)(\s++(?=['\"{{\d-]))?")
_ARRAY = re.compile(r"\A(?:np\.)?array\((\[.*\])(?:,\s*dtype=[^()]*)?\)\Z", re.DOTALL)
_SCALAR = re.compile(rf"np\.\w+\(({_QUOTED}|[-\d.]+)\)")


def unpacked(value: Any) -> Any:
    """The list or the dict that a text spells out. Any other value stays as it is."""
    if not isinstance(value, str) or not (text := value.strip()).startswith(
        ("[", "{", "('", "array(", "np.")
    ):
        return value
    with suppress(json.JSONDecodeError, RecursionError):
        return DECODER.decode(text)
    text = _ELEMENT.sub(
        lambda found: found[1] + ("," if found[2] else ""), _SCALAR.sub(r"\1", _ARRAY.sub(r"\1", text))
    )
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        found = ast.literal_eval(text)
        if isinstance(found, list | tuple | dict):
            return found if isinstance(found, dict) else list(found)
        return sorted(found, key=str) if isinstance(found, set) else value
    return value
