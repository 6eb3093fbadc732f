"""Multiple choice: the answer is an option's letter, or a reply that the metric reads one from."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from evaluator.kinds.answers import Answers
from evaluator.reading.replies import final_answer


class Choices(Answers):
    name = "choices"
    title = "Multiple choice"
    light_starter = "choices"
    columns = ("question", "options")

    def references(self, given: Sequence[str], inputs: Mapping[str, Any]) -> tuple[str, ...]:
        """The letter of each right option."""
        options = inputs.get("options") or {}
        return tuple([_letter(answer, options) for answer in given])


def _letter(answer: str, options: Mapping[str, str]) -> str:
    if answer in options:
        return answer
    # Some data sets keep a reference as their models reply, such as between answer tags.
    if answer not in options.values():
        answer = final_answer(answer) or answer
    letter = answer.upper()
    if letter in options or (not options and re.fullmatch(r"[A-J]", letter)):
        return letter
    letters = [letter for letter, text in options.items() if text.casefold() == answer.casefold()]
    if not letters and (marked := re.fullmatch(r"\(?([A-Za-z])\s?[.:)]\s*(.*?)\.?", answer)):
        letter = marked[1].upper()
        text = options.get(letter, "").casefold().rstrip(".")
        letters = [letter] if text and marked[2].casefold() in ("", text) else []
    if not letters:
        raise ValueError(
            f"the answer {answer[:40]!r} is not one of the options ({', '.join(options) or 'none given'})"
        )
    return letters[0]
