import io
from collections import Counter

import pytest
from PIL import Image

from evaluator.errors import InputError, NotAllowed
from evaluator.ranking.ratings import krippendorff_alpha
from portal.reviews.copy_check import copy_reports
from portal.reviews.findings import ratings, task_findings
from portal.reviews.rating import image_to_rate, next_sheet, rate
from portal.reviews.rounds import change_review, start_review
from tests.support.images import add_image_task, enter_images, noise
from tests.support.portals import leaderboard


@pytest.fixture
def challenge(challenge):
    return add_image_task(challenge)


@pytest.fixture
def chair(driver):
    enter_images(driver, driver.user("ada"), lambda number: noise(number + 10, (64, 64)))
    enter_images(driver, driver.user("bob"), lambda number: noise(number if number == 3 else number + 20))
    return driver.user("chair")


def rate_all(portal, actor, realism=4):
    while (sheet := next_sheet(portal, actor)).position is not None:
        rate(
            portal,
            actor,
            sheet.review,
            sheet.position,
            {"realism": realism, "utility": 2, "judged_real": True},
        )


def test_the_sample_is_balanced_alike_in_form_and_in_another_order_for_each_reviewer(portal, driver, chair):
    review = start_review(portal, chair, task=2, reviewers="Rita, sam", images_a_team=4)
    seen = [
        [image_to_rate(portal, driver.user(name), review, n) for n in range(12)] for name in ("rita", "sam")
    ]
    assert seen[0] != seen[1]
    assert set(seen[0]) == set(seen[1])
    images = [Image.open(io.BytesIO(content)) for content in seen[0]]
    assert {(image.size, image.mode, len(image.info)) for image in images} == {((32, 32), "RGB", 0)}
    rate_all(portal, driver.user("rita"))
    counts = Counter((row.team, row.prompt) for row in ratings(portal, chair, review))
    assert counts == {(team, f"Prompt {n}"): 2 for team in (None, "ada", "bob") for n in range(2)}


def test_an_entrant_cannot_review_and_too_large_a_sample_names_the_most(portal, chair):
    with pytest.raises(InputError, match="ada is in a team"):
        start_review(portal, chair, task=2, reviewers="rita ADA", images_a_team=2)
    with pytest.raises(InputError, match="from 2 to 4"):
        start_review(portal, chair, task=2, reviewers="rita", images_a_team=5)


def test_an_organizer_who_reviews_sees_no_result_until_done(portal, driver, chair):
    review = start_review(portal, chair, task=2, reviewers="chair rita", images_a_team=2)
    rate_all(portal, driver.user("rita"))
    assert task_findings(portal, chair, 2)[0].entries == []
    with pytest.raises(NotAllowed, match="Finish your own"):
        ratings(portal, chair, review)
    rate_all(portal, chair)
    assert len(task_findings(portal, chair, 2)[0].entries) == 3


def test_ratings_become_a_column_only_when_shown_which_ends_the_review(portal, driver, chair):
    review = start_review(portal, chair, task=2, reviewers="rita", images_a_team=2)
    rate_all(portal, rita := driver.user("rita"))
    assert list(leaderboard(portal, 2).rows[0].scores) == ["ssim"]
    change_review(portal, chair, review, on_board=True)
    assert leaderboard(portal, 2).rows[0].scores["expert_realism"] == 4
    with pytest.raises(NotAllowed, match="has ended"):
        rate(portal, rita, review, 0, {"realism": 1, "utility": 1, "judged_real": False})


def test_the_team_that_copied_is_flagged_with_its_source(portal, chair):
    bob, ada = copy_reports(portal, chair, 2)
    assert (bob.team, bob.copies, bob.shown[0].source_name, ada.copies) == ("bob", 1, "CANARY-REAL-3", 0)


def test_the_text_step_leaves_images_to_their_own(portal, driver):
    entry = driver.submit(ada := driver.user("ada"), task=2)
    driver.answer(driver.queue.lease("runner"))
    assert (driver.latest_run(ada, entry).state, driver.latest_run(ada, entry).reason) == ("scoring", None)


def test_alpha_is_that_of_krippendorffs_worked_example():
    units = ["111", "2232", "3333", "3333", "2222", "1234", "4444", "1121", "2222", "555", "11", "3"]
    assert krippendorff_alpha([list(map(int, unit)) for unit in units]) == pytest.approx(0.849, abs=5e-4)
