"""What a team is told of predictions that are not valid."""

import io
import json
import zipfile

import pytest

from evaluator.errors import Failure, Reason
from evaluator.kinds.faults import Fault, fault_of
from evaluator.running.job import Outcome, Progress, Stage
from portal.leaderboard.final_runs import queue_final_runs
from portal.runs.summary import failure_of
from portal.scoring.loop import ScoringLoop
from portal.store.tables import Run
from portal.submissions.history import own_submissions
from tests.support.challenges import HIDDEN_QUESTION, small_challenge
from tests.support.images import add_image_task, noise, png

INVALID = "The predictions are not valid."


@pytest.fixture
def challenge(tmp_path):
    return add_image_task(small_challenge(tmp_path / "challenge"))


@pytest.fixture
def ada(driver):
    return driver.user("ada")


def report(driver, failure=None, output=None):
    """As JSON, which is how a remote runner and a rented machine report."""
    sent = Outcome(progress=Progress(stage=Stage.RUN), failure=failure).model_dump_json()
    driver.queue.complete(lease := driver.queue.lease("runner"), Outcome.model_validate_json(sent), output)
    driver.scoring.score_waiting()
    ScoringLoop(driver.portal, slow=driver.portal.scorer).score_waiting()
    with driver.portal.database.reading() as session:
        return session.get_one(Run, lease.run)


def images(last):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in ("1_img0001", "1_img0002", "2_img0001"):
            archive.writestr(f"prompt000{name}.png", png(noise(0)))
        if last:
            archive.writestr("prompt0002_img0002.png", last)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("reason", "detail", "told"),
    [
        (Reason.OUTPUT_INVALID, f"{Fault.NO_LIST} {HIDDEN_QUESTION} {Fault.TOO_LONG}", f" {Fault.TOO_LONG}"),
        (Reason.OUTPUT_INVALID, f"{Fault.TOO_LONG} {HIDDEN_QUESTION}", ""),
        (Reason.CRASHED, f"{HIDDEN_QUESTION} {Fault.TOO_LONG}", ""),
    ],
)
def test_of_a_runners_words_only_one_fixed_sentence_reaches_the_team(driver, ada, reason, detail, told):
    submission = driver.submit(ada)
    assert failure_of(report(driver, Failure(reason=reason, detail=detail))).detail == detail
    assert driver.latest_run(ada, submission).message == Failure(reason=reason).message + told


@pytest.mark.parametrize(
    ("task", "output", "fault"),
    [
        (1, json.dumps({"predictions": [{"index": 0, "answer": "a"}]}).encode(), Fault.ROWS_MISSING),
        (2, images(None), Fault.IMAGES_MISSING),
        (2, images(png(noise(0))[:200]), Fault.IMAGE_DAMAGED),
    ],
    ids=["rows", "no image", "half an image"],
)
def test_a_fault_that_is_found_at_scoring_is_told_alike(driver, ada, task, output, fault):
    submission = driver.submit(ada, task=task)
    report(driver, output=output)
    assert driver.latest_run(ada, submission).message == f"{INVALID} {fault}"


def test_nothing_is_told_of_a_final_run(portal, driver, ada):
    driver.scored(ada)
    driver.close()
    before = [entry.runs for entry in own_submissions(portal, ada)]
    queue_final_runs(portal)
    run = report(driver, Fault.ROWS_MISSING.failed("Index 3.").failure)
    assert (run.purpose, run.reason, run.detail) == ("private", "output_invalid", "")
    assert [entry.runs for entry in own_submissions(portal, ada)] == before


def test_each_fault_is_known_again_and_holds_no_other():
    assert [fault_of(fault.failed("Row 3.").failure) for fault in Fault] == list(Fault)
