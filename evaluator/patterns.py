"""Settings that must have a certain form. A refusal says that form in words, and not as its pattern."""

import re

from pydantic import AfterValidator


def matching(pattern: str, wanted: str) -> AfterValidator:
    """For an annotated text. `wanted` follows "must be"."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must be {wanted}, not {text[:100]!r}")
        return text

    return AfterValidator(check)
