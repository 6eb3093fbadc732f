"""What papers on VQA-RAD, SLAKE, PathVQA, PMC-VQA and OmniMedVQA report."""

from difflib import SequenceMatcher

from evaluator.items import Answer, Item
from evaluator.metrics.base import MeanMetric
from evaluator.metrics.benchmarks.vqa_med import normalise


class OpenRecall(MeanMetric):
    """LLaVA-Med's. A word of the reference counts each time that the reply has it."""

    name, title = "open_recall", "Open recall (LLaVA-Med)"
    takes_whole_reply = True

    def item_score(self, item: Item, answer: Answer) -> float | None:
        if item.first_group("answer_type").lower() != "open":
            return None
        given, wanted = normalise(answer.text).split(), normalise(item.references[0]).split()
        hits = sum(word in wanted for word in given)
        return hits and hits / (hits + sum(word not in given for word in wanted))


class ClosedAccuracy(MeanMetric):
    """LLaVA-Med's, but a wrong yes or no stays in the denominator."""

    name, title = "closed_accuracy", "Closed accuracy (LLaVA-Med)"
    takes_whole_reply = True

    def item_score(self, item: Item, answer: Answer) -> float | None:
        if item.first_group("answer_type").lower() != "closed":
            return None
        return normalise(item.references[0]) in normalise(answer.text)


class NearestOption(MeanMetric):
    """A reply is the option that it is most like, by difflib's ratio."""

    name, title, is_official = "accuracy", "Accuracy", True

    def __init__(self, spelling: str) -> None:
        self._spelling = spelling

    def item_score(self, item: Item, answer: Answer) -> float:
        likeness = {
            letter: SequenceMatcher(
                None, self._spelling.format(letter=letter, text=text), answer.text
            ).ratio()
            for letter, text in item.inputs["options"].items()
        }
        nearest = max(likeness, key=likeness.__getitem__, default="")
        return nearest in item.references and likeness[nearest] > 0
