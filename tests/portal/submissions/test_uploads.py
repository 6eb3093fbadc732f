import pytest

from evaluator.errors import InputError
from evaluator.items import Split
from portal.submissions.history import own_submissions
from portal.submissions.intake import submit_repo
from portal.submissions.uploads import submit_file
from tests.support.portals import leaderboard, preview
from tests.support.sources import from_preset, load


@pytest.fixture
def challenge(tmp_path):
    challenge = from_preset(
        tmp_path / "challenge", "vqa-med-2021", 'accepts = ["repo", "model"]', 'accepts = ["file"]'
    )
    for split, text in (("public", "a|cyst\nb|solid mass|tumour\n"), ("private", "c|cyst\nd|stone\n")):
        (tmp_path / "answers.txt").write_text(text)
        load(challenge, tmp_path / "answers.txt", f"{split}=1")
    return challenge


def upload(driver, text, name="run.txt"):
    receipt = submit_file(driver.portal, driver.user("ada"), task=1, name=name, content=text.encode())
    driver.scoring.score_waiting()
    return receipt


def test_a_run_file_is_scored_and_marked_as_not_run_here(portal, driver):
    upload(driver, "b|Tumour\na|stone\nc|cyst\nd|stone\n")
    board = leaderboard(portal, 1)
    assert (board.rows[0].source, board.rows[0].scores["accuracy"], board.answers_published) == (
        "file",
        0.5,
        True,
    )
    assert preview(portal).board.rows[0].scores["accuracy"] == 1


@pytest.mark.parametrize(
    "saved", ["\ufeffb | x \r\n\r\na|cyst\r\n", "Run 1\nImage_ID;Answer\na;cyst\nb;x", "a,cyst\nb,x"]
)
def test_the_same_predictions_saved_another_way_are_one_submission(driver, saved):
    first = upload(driver, "a|cyst\nb|x\n")
    again = upload(driver, saved, name="../run.csv")
    assert (again.submission, again.is_new_run) == (first.submission, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a|x\n", "is missing ids: 'b'"),
        ("a|x\nb|x\nc|x\n", "is missing ids: 'd'"),
        ("a|x\nb|x\na|y\n", r"repeats ids: 'a' \(line 3\)"),
        ("a|x\nb|x\nz|y\n", r"has unknown ids: 'z' \(line 3\)"),
    ],
)
def test_a_run_that_skips_repeats_or_invents_is_refused_with_the_ids(portal, driver, text, message):
    with pytest.raises(InputError, match=message):
        upload(driver, text)
    assert own_submissions(portal, driver.user("ada")) == []


def test_a_task_takes_only_what_its_organizer_allows(portal, driver):
    with pytest.raises(InputError, match="takes only a file"):
        submit_repo(portal, driver.user("ada"), task=1, repo="ada/model")


def test_the_same_file_is_a_new_run_once_its_rows_have_been_replaced(challenge, start_driver):
    first = upload(driver := start_driver(challenge), "a|cyst\nb|x\n")
    items = [item._replace(image_key=f"other-{item.key}") for item in challenge.items(1, Split.PUBLIC)]
    challenge.write_split(1, Split.PUBLIC, items)
    portal = driver.restart()
    assert driver.apply().left_out == [first.submission]
    assert (upload(driver, "a|cyst\nb|x\n").is_new_run, len(leaderboard(portal).rows)) == (True, 1)


def test_a_file_of_empty_answers_is_refused_and_stores_nothing(portal, driver):
    with pytest.raises(InputError, match=r"Every answer in run\.csv is empty"):
        upload(driver, "id,answer\na,\nb,<think>cut off\n", name="run.csv")
    assert own_submissions(portal, driver.user("ada")) == []
