"""MM-NeuroOnco's accuracy, with letters read as its unified evaluator reads them."""

import re
from collections.abc import Sequence

from evaluator.arrays import np
from evaluator.items import Answer, Item
from evaluator.metrics.answers.choices import misreading
from evaluator.metrics.base import MeanMetric, Rows


def official_letter(reply: str) -> str:
    reply = reply.strip().upper()
    if alone := re.search(r"(?<![^\s(\[:])[A-E](?![^\s.):])", reply):
        return alone[0]
    return next((letter for letter in reversed(reply) if letter in "ABCDE"), "")


class NeuroOncoAccuracy(MeanMetric):
    name, title = "accuracy", "Accuracy"
    is_official = True

    def item_score(self, item: Item, answer: Answer) -> float:
        return official_letter(answer.text) in item.references

    def caution(self, answers: Sequence[Answer]) -> str | None:
        return misreading(answers, official_letter)


class TrapAccuracy(NeuroOncoAccuracy):
    """On the questions whose true option was taken away, which the official scripts fail to find."""

    name, title = "trap_accuracy", "Trap accuracy"
    is_official, takes_whole_reply = False, True

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        is_trap = np.array([[item.first_group("trap") == "yes"] for item in items])
        return super().statistics(items, answers) * is_trap
