"""Handing out the questions that a run file must answer."""

import io
import json
import re
import zipfile

import pytest

from evaluator.challenge.handout import handed_id
from evaluator.errors import InputError, NotAllowed
from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.submissions.questions import questions_file
from portal.submissions.uploads import submit_file
from tests.support.challenges import HIDDEN_ANSWER, HIDDEN_QUESTION, small_challenge
from tests.support.portals import leaderboard, preview
from tests.support.web import Site

HANDS_OUT, TAKES_FILES = "hands_out_questions = true", 'accepts = ["repo", "file"]\n'
SECOND_TASK = """
[[tasks]]
number = 2
title = "Scripts only"
kind = "answers"
metrics = ["f1"]
rank_by = "f1"
direction = "higher"
"""


@pytest.fixture
def challenge(tmp_path, request):
    top, task = getattr(request, "param", (HANDS_OUT, TAKES_FILES))
    return small_challenge(tmp_path / "challenge", top=top, task=task)


def rows_of(file):
    with zipfile.ZipFile(file) as archive:
        return list(map(json.loads, archive.read("metadata.jsonl").splitlines()))


def splits_in(file):
    return {4: {"public"}, 11: {"public", "private"}}[len(rows_of(file))]


def test_a_run_file_made_from_the_questions_is_scored_on_both_splits(portal, driver):
    ada = driver.user("ada")
    client = Site(portal).client("ada")
    link = re.search(r'href="([^"]*\.zip)"', client.get("/panes/upload").text)[1]
    file = io.BytesIO(client.get(link).content)
    rows, items = rows_of(file), {handed_id(item, 0): item for item in portal.challenge.hidden_items(1)}
    assert not any(word in file.getvalue() for word in (b"public", b"private"))
    assert [row["id"] for row in rows] != list(items)
    with zipfile.ZipFile(file) as archive:
        for row in rows:
            assert row.keys() == {"index", "id", "img_id", "file_name", "question"}
            stored = portal.challenge.media / items[row["id"]].media[0]
            assert (row["question"], archive.read(row["file_name"])) == (HIDDEN_QUESTION, stored.read_bytes())
    assert HIDDEN_ANSWER.encode() not in file.getvalue() and b"-image-" not in file.getvalue()

    run = "".join(json.dumps(row | {"answer": "yes"}) + "\n" for row in rows)
    submit_file(portal, ada, task=1, name="run.jsonl", content=run.encode())
    driver.scoring.score_waiting()
    boards = leaderboard(portal), preview(portal).board
    assert [board.rows[0].scores["accuracy"] for board in boards] == [0.75, 0.2857]


@pytest.mark.parametrize("challenge", [("", TAKES_FILES), (HANDS_OUT, "")], indirect=True)
def test_only_a_task_that_takes_files_hands_out_and_only_if_the_organizers_say_so(portal, driver):
    with pytest.raises(NotAllowed, match="does not hand out"):
        questions_file(portal, driver.user("ada"), 1)


def test_the_questions_are_for_those_who_may_submit_now(portal, driver):
    ada = driver.user("ada")
    with pytest.raises(NotAllowed, match="Sign in"):
        questions_file(portal, Actor(), 1)
    driver.edit("phases", [{"name": "main", "opens": "2030-01-02 00:00 UTC"}])
    with pytest.raises(InputError, match="No phase is open"):
        questions_file(portal, ada, 1)
    assert splits_in(questions_file(portal, driver.user("chair"), 1)) == {"public", "private"}
    driver.edit("phases", [{"name": "main"}])
    driver.edit("registration", {"mode": "approval"})
    with pytest.raises(NotAllowed, match="Register first"):
        questions_file(portal, ada, 1)


def test_a_phase_that_does_not_count_keeps_the_private_rows_back(portal, driver, clock):
    driver.edit("phases", [{"name": "a", "closes": "2030-01-02 00:00 UTC", "counts": False}, {"name": "b"}])
    assert splits_in(questions_file(portal, ada := driver.user("ada"), 1)) == {"public"}
    clock.advance(days=1)
    assert splits_in(questions_file(portal, ada, 1)) == {"public", "private"}


@pytest.mark.parametrize("challenge", [(HANDS_OUT, TAKES_FILES + SECOND_TASK)], indirect=True)
def test_images_that_another_task_keeps_hidden_are_not_handed_out(portal, driver):
    portal.challenge.write_split(2, Split.PUBLIC, portal.challenge.items(1, Split.PUBLIC))
    with pytest.raises(NotAllowed, match="task 2 keeps the same images hidden"):
        questions_file(portal, driver.user("ada"), 1)


def refusal_of(portal, actor, text):
    with pytest.raises(InputError) as refused:
        submit_file(portal, actor, task=1, name="run.csv", content=text.encode())
    return str(refused.value)


def test_a_refusal_ties_no_handed_out_id_to_the_sources(portal, driver):
    ada = driver.user("ada")
    ids = [row["id"] for row in rows_of(questions_file(portal, ada, 1))]
    refusal = refusal_of(portal, ada, "id,answer\n" + "".join(f"{own},yes\n" for own in ids[1:]))
    assert ids[0] in refusal and "public-" not in refusal and "private-" not in refusal


def test_a_refusal_does_not_tell_whether_an_answer_is_right(portal, driver):
    files = (f"id,answer,remark\npublic-0,{answer},unsure\n" for answer in ("yes", "no"))
    right, wrong = (refusal_of(portal, driver.user("ada"), text) for text in files)
    assert right == wrong
