from portal.exports.leaderboard_csv import board_csv
from portal.reviews.rating import next_sheet, rate
from portal.reviews.rounds import change_review, start_review
from tests.support.images import add_image_task, enter_images, noise
from tests.support.portals import leaderboard
from tests.support.web import Site


def test_a_teams_row_has_the_ratings_of_its_submission_that_was_rated(challenge, start_driver):
    driver = start_driver(add_image_task(challenge))
    portal, ada, chair, rita = driver.portal, *map(driver.user, ("ada", "chair", "rita"))
    enter_images(driver, ada, lambda number: noise(number + 10))
    review = start_review(portal, chair, task=2, reviewers="rita", images_a_team=2)
    while (sheet := next_sheet(portal, rita)).position is not None:
        rate(portal, rita, review, sheet.position, {"realism": 4, "utility": 2, "judged_real": True})
    change_review(portal, chair, review, on_board=True)
    (rated,) = leaderboard(portal, 2).rows
    enter_images(driver, ada, noise)
    (best,) = (board := leaderboard(portal, 2)).rows
    assert best.submission != rated.submission == best.rated_submission
    assert best.figures["expert_realism"] == 4 and "expert_realism" not in best.scores
    assert f"of no. {rated.submission}" in Site(portal).client().get("/board/2").text
    assert board_csv(board).decode().strip().endswith(f",{rated.submission}")
