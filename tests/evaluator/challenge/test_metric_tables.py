import numpy as np
import pytest

from evaluator.challenge.folder import Challenge
from evaluator.errors import Failed, InputError
from evaluator.items import Answer
from evaluator.scoring.readiness import check_metrics
from evaluator.scoring.scores import score
from tests.support.challenges import item, with_metrics

ITEMS = [
    item("12 mm", key="a", groups={"question_type": "Size"}),
    item("yes", key="b", groups={"question_type": "closed"}, inputs={"site": 3}),
]


def scores(challenge, *answers):
    return score(challenge.config.task(1), ITEMS, dict(zip("ab", map(Answer, answers), strict=True)))


def test_a_metric_may_be_limited_renamed_and_averaged(challenge):
    tables = """
        { name = "overall", mean = ["accuracy", "size", "site"], weights = [3, 1, 1] }, "accuracy",
        { id = "numeric", name = "size", only = { Question_Type = "size" }, tolerance = 0.2 },
        { id = "f1", name = "site", only = { site = [3, 4] } }, { id = "bleu", only = { site = 9 } }
    """
    found = scores(with_metrics(challenge, tables, "overall"), "1.4 cm", "yes")
    assert found.scores == pytest.approx({"overall": 0.7, "accuracy": 0.5, "size": 1, "site": 1})
    assert found.by_group["question_type"]["Size"]["overall"] == 0.25


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ('"acuracy"', r"metrics\[0\]: 'acuracy' is not FILE.py:FUNCTION"),
        ('{ id = "accuracy", tolerance = 0.5 }', "tolerance is not an option of accuracy"),
        ('{ id = "numeric", tolerence = 1 }', r"metrics\[0\].tolerence: .*did you mean tolerance"),
        ('"accuracy", { id = "numeric", name = "accuracy" }', "two metrics would be called"),
        ('"accuracy", { name = "m", mean = ["accuracy", "f1"] }', "'f1' is not among"),
        ('"accuracy", "brier", { name = "m", mean = ["accuracy", "brier"] }', "mixes metrics"),
        ('"accuracy", "own/gone.py:score"', "gone.py is not a file"),
        ('"accuracy", "../outside.py:score"', "not a file in the challenge's folder"),
        ('"accuracy", { id = "judge", url = "http://127.0.0.1" }', "needs the model's name"),
        ('"accuracy", { id = "judge", model = "m" }', "There is no default"),
        ('{ id = "accuracy", only = { question_type = "eevn" } }', "No hidden row"),
    ],
)
def test_a_mistake_is_named(challenge, tables, cause):
    (challenge.folder.parent / "outside.py").touch()
    with pytest.raises(InputError, match=cause):
        check_metrics(changed := with_metrics(challenge, tables), changed.config.task(1))


def own(challenge, body, options=""):
    source = f"import helper\ndef score(answer, references, row):\n    print('noise')\n    {body}\n"
    files = {"own/safety.py": source, "own/helper.py": "HALF = 0.5"}
    return with_metrics(challenge, f'"accuracy", {{ id = "own/safety.py:score"{options} }}', files=files)


def test_an_own_function_gets_the_final_answer_and_the_row(challenge):
    body = "return None if row['key'] == 'a' else helper.HALF * row['site'] * (answer in references)"
    assert scores(own(challenge, body), "", "**yes**").scores["safety"] == 1.5


@pytest.mark.parametrize(
    ("body", "options", "cause"),
    [
        ("return 1 / 0", "", "ZeroDivisionError in line 4"),
        ("return 'good'", "", "neither a number nor None"),
        ("return float('nan')", "", "neither a number nor None"),
        ("return 7", ", range = [0, 1]", "returned 7, outside"),
        ("while True: pass", ", timeout = 0.2", "more than 0.2 s"),
        ("raise SystemExit", "", "failed at the row"),
    ],
)
def test_an_own_function_that_misbehaves_is_caught_at_start_up_and_later(challenge, body, options, cause):
    challenge = own(challenge, body, options)
    with pytest.raises(InputError, match=f"Tried on the references.*{cause}"):
        check_metrics(challenge, challenge.config.task(1))
    with pytest.raises(Failed, match=cause):
        scores(challenge, "", "")


def test_editing_an_own_function_or_its_helper_changes_the_fingerprint(challenge):
    running = own(challenge, "return helper.HALF")
    (challenge.folder / "own/helper.py").write_text("HALF = 0.25")
    restarted = Challenge(challenge.folder)
    assert running.test_sets(1)[0].fingerprint != restarted.test_sets(1)[0].fingerprint
    assert np.isclose(scores(restarted, "", "").scores["safety"], 0.25)
    with pytest.raises(Failed, match="Restart the portal"):
        scores(running, "", "")
