"""Made-up test sets, and entries whose use of the image is known."""

import numpy as np

from evaluator.challenge.config import Task
from evaluator.challenge.test_sets import SplitId, TestSet
from evaluator.items import Answer, Item, Split
from evaluator.reliance.estimate import with_reliance
from evaluator.scoring.scores import measure


def task_with(**changes):
    usual = {"kind": "answers", "metrics": ["accuracy"], "rank_by": "accuracy", "direction": "higher"}
    return Task.model_validate({"number": 1, "title": "Made up"} | usual | changes)


def row(case, number, question, answer, *, split=Split.PUBLIC, kind="any", **inputs):
    media = (f"{int(split == Split.PRIVATE)}{case:031x}.png",)
    inputs["question"] = question
    return Item(
        f"{split}-{case}-{number}",
        f"{split}-{case}",
        split,
        inputs,
        (answer,),
        {"question_type": (kind,)},
        media,
    )


def set_of(items, **changes):
    return TestSet(SplitId(1, Split.PUBLIC), task_with(**changes), tuple(items), "")


def reliance_of(test_set, script, *, with_controls=True):
    """`script` gets a run's rows as (image, question), in an order that tells nothing, and answers them."""
    items = [*test_set.items, *(test_set.reliance.control_items if with_controls else ())]
    shown = sorted({(item.media[0], item.inputs["question"]) for item in items})
    said = dict(zip(shown, script(shown), strict=True))
    answers = [Answer(said[item.media[0], item.inputs["question"]]) for item in items]
    own, added = answers[: len(test_set.items)], answers[len(test_set.items) :]
    controls = dict(
        zip((control for pair in test_set.reliance.controls for control in pair), added, strict=False)
    )
    measured = measure(test_set.task, test_set.items, {"text": own})
    return with_reliance(test_set, measured, own, controls).result.image_reliance


def trial(seed, *, cases, asked, repeating, looks, **changes):
    """The estimate and the truth. Of a case's questions, the first `repeating` are from a common stock.

    Each image has its own answer to every question, "yes" in 70%. The entry reads it on a share `looks` of
    the rows, more on some images than on others, and otherwise guesses.
    """
    random, truths = np.random.default_rng(seed), {}

    def truth(case, question):
        return truths.setdefault((case, question), "yes" if random.random() < 0.7 else "no")

    items = []
    for case in range(cases):
        stock = [
            f"Is there sign {n}?"
            for n in random.choice(repeating + 2 * (asked > 3), repeating, replace=False)
        ]
        questions = [*stock, *(f"Is there mark {case}-{n}?" for n in range(asked - repeating))]
        items += [row(case, n, question, truth(case, question)) for n, question in enumerate(questions)]
    ease = looks + min(looks, 1 - looks) * random.choice([-0.8, 0.8], cases)

    def script(rows):
        for image, question in rows:
            case = int(image[:32], 16)
            yield (
                truth(case, question) if random.random() < ease[case] else random.choice(["yes", "yes", "no"])
            )

    return reliance_of(set_of(items, **changes), script), looks * (1 - 0.7**2 - 0.3**2)


DESIGNS = {
    "repeated questions": {"cases": 120, "asked": 3, "repeating": 3},
    "repeated questions, other ones for each image": {"cases": 150, "asked": 4, "repeating": 4},
    "control rows": {"cases": 600, "asked": 2, "repeating": 0},
    "both": {"cases": 600, "asked": 2, "repeating": 1},
}


def coverage(trials, **design):
    results = [trial(seed, **design) for seed in range(trials)]
    return np.mean([found.interval[0] <= truth <= found.interval[1] for found, truth in results])


def choice_items(seed, cases=300, plant=lambda random, texts, right, case: (texts, right, {})):
    """Two questions a case. `plant` changes the options' texts, the right one and the further columns."""
    random, items = np.random.default_rng(seed), []
    names = "glioma", "cyst", "meningioma", "old infarct", "abscess", "lymphoma", "contusion", "normal brain"
    for case in range(cases):
        for number in range(2):
            texts, right, more = plant(
                random, random.choice(names, 4, replace=False).tolist(), random.integers(4), case
            )
            question = (
                f"What is in the {random.choice(['left', 'right'])} {random.choice(['front', 'back'])}?"
            )
            inputs = {"question": question, "site": random.choice(["north", "south"])} | more
            items.append(
                row(
                    case,
                    number,
                    answer="ABCD"[right],
                    options=dict(zip("ABCD", texts, strict=True)),
                    **inputs,
                )
            )
    return items


def open_items(seed, cases=300, plant=lambda random, answer, case: (answer, {})):
    """A closed question, which `plant` changes, and one or two open ones."""
    random, items = np.random.default_rng(seed), []
    for case in range(cases):
        answer, more = plant(random, str(random.choice(["yes", "no"])), case)
        inputs = {"site": random.choice(["north", "south"]), "age": int(random.integers(20, 90))}
        closed = f"Is there {random.choice(['a polyp', 'an ulcer', 'blood'])} in scan {case}?"
        items.append(row(case, 0, answer=answer, **{"question": closed} | inputs | more))
        items.append(
            row(case, 1, "What colour is it?", random.choice(["red", "pink", "white", "none"]), **inputs)
        )
        if random.random() < 0.5:
            items.append(row(case, 2, "How many are there?", random.choice(["none", "1", "2"]), **inputs))
    return items
