"""Reading a model's reply with care, which the benchmarks' own readers do not.

The `any_model` starter ships this file, so it imports the standard library alone.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

_MARKED_LETTER = (
    re.compile(r"\W*+([A-Za-z])\W*+\Z"),
    re.compile(r"(?i:\b(?:answer|option|choice)(?: is)?)\W++([A-Z])\b(?! or [A-Z]\b)"),
    re.compile(r"\A\W*+([A-Z])[.):,]"),
)


def without_thinking(reply: str) -> str:
    kept = []
    while "<think>" in reply:
        before, _, rest = reply.partition("<think>")
        kept.append(before)
        reply = rest.partition("</think>")[2]
    return "".join([*kept, reply]).strip()


@lru_cache(maxsize=4096)
def stated_letter(reply: str) -> str:
    """The letter that a reply plainly gives, or nothing."""
    reply = without_thinking(reply)
    bare, named, leading = _MARKED_LETTER
    found = bare.match(reply) or named.search(reply) or leading.match(reply)
    return found[1].upper() if found else ""


def _plain(text: str) -> str:
    return " ".join(text.casefold().replace("_", " ").split()).rstrip(".")


def chosen_letter(reply: str, options: Mapping[str, str]) -> str:
    """The option that a reply gives by its letter or its text, or nothing."""
    if stated := stated_letter(reply):
        return stated if stated in options or not options else ""
    text = _plain(without_thinking(reply))
    return next((letter for letter, option in options.items() if text and _plain(option) == text), "")


def answer_in(reply: str, options: Mapping[str, str] | None) -> str:
    return chosen_letter(reply, options) if options else without_thinking(reply)
