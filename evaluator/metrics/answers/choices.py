"""Accuracy on multiple choice, and a warning where a benchmark's own reader takes another letter."""

from collections import Counter
from collections.abc import Callable, Sequence

from evaluator.items import Answer, Item
from evaluator.metrics.base import MeanMetric
from evaluator.reading.chosen import chosen_letter


def misreading(answers: Sequence[Answer], official: Callable[[str], str]) -> str | None:
    """A warning where a benchmark's reader takes another letter than the reply states."""
    replies = Counter(answer.text for answer in answers)
    wrong = [reply for reply in replies if official(reply) != chosen_letter(reply, {})]
    if not wrong:
        return None
    return (
        f"The official reader takes {sum(map(replies.__getitem__, wrong))} of {len(answers)} replies "
        "for a letter not stated: "
        f"{wrong[0][:60]!r} counts as {official(wrong[0]) or 'no answer'}. Reply with the bare letter."
    )


class ChoiceAccuracy(MeanMetric):
    name, title, version = "choice_accuracy", "Choice accuracy", 2

    def item_score(self, item: Item, answer: Answer) -> float:
        letter, options = answer.text, item.inputs.get("options") or {}
        # Two options may have the same text.
        return letter in item.references or (
            letter in options and options[letter] in map(options.get, item.references)
        )
