import json

from evaluator.items import Split
from evaluator.scoring.blind import blind_output
from tests.support.challenges import item


def answers(challenge, train, public):
    for split, items in ((Split.TRAIN, train), (Split.PUBLIC, public)):
        challenge.write_split(1, split, [one._replace(key=f"{split}{n}") for n, one in enumerate(items)])
    return [one["answer"] for one in json.loads(blind_output(challenge, 1)[1])["predictions"]][: len(public)]


def test_each_question_gets_its_commonest_published_answer(challenge):
    train = [
        item(answer, inputs={"question": q})
        for q, answer in [("Size?", "5"), *[("Count?", "2")] * 3, ("Count?", "1")]
    ]
    public = [item("hidden", inputs={"question": question}) for question in ("size? ", "Count?", "New?")]
    assert answers(challenge, train, public) == ["5", "2", "2"]


def test_an_option_is_known_by_its_text_and_not_its_letter(challenge):
    train = [item("A", inputs={"question": "Which?", "options": {"A": "glioma", "B": "cyst"}})]
    public = [
        item("A", inputs={"question": q, "options": {"A": "cyst", "B": "glioma"}}) for q in ("Which?", "New?")
    ]
    assert answers(challenge, train, public) == ["B", "B"]
