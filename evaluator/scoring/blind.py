"""A baseline that never looks at the image. It learns from the published splits alone."""

from collections import Counter, defaultdict

from evaluator.challenge.folder import Challenge
from evaluator.items import Answer, Item, Split
from evaluator.kinds.base import as_output
from evaluator.scoring.outputs import Output


def blind_output(challenge: Challenge, number: int, phase: str = "") -> Output | None:
    """For the phase's hidden rows, or None where there is nothing to learn from."""
    known = [
        i for split in (Split.SAMPLE, Split.TRAIN) for i in challenge.items(number, split) if i.references
    ]
    if not known:
        return None
    by_question: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for item in known:
        by_question[_question(item)][_truth(item)] += 1
    overall = Counter(map(_truth, known))
    commonest = {question: answers.most_common(1)[0][0] for question, answers in by_question.items()}
    otherwise = overall.most_common(1)[0][0]
    offered = Counter(text for item in known for text in _options(item).values())

    def answer(item: Item) -> str:
        if options := _options(item):
            own = by_question.get(_question(item), Counter())
            # Letters are shuffled, so an option is known by its text: how often it was right when offered.
            return max(
                options,
                key=lambda k: (own[options[k]], (overall[options[k]] + 0.25) / (offered[options[k]] + 1)),
            )
        return commonest.get(_question(item), otherwise)

    answers = [Answer(answer(item)) for item in challenge.hidden_items(number, phase)]
    return Output(
        [row for one in challenge.test_sets(number, phase) for row in one.asked], as_output(answers)
    )


def _question(item: Item) -> str:
    return " ".join(str(item.inputs.get("question", "")).casefold().split())


def _options(item: Item) -> dict[str, str]:
    return dict(item.inputs.get("options") or {})


def _truth(item: Item) -> str:
    return _options(item).get(item.references[0], item.references[0])
