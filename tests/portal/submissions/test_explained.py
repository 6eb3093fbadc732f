"""Explained answers: from a script, from a file in a repo, and in front of experts."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from evaluator.errors import Failed, InputError
from evaluator.kinds import KINDS
from evaluator.kinds.untrusted import Decoder
from evaluator.limits import Limits
from evaluator.media.regions import pack, unpack
from portal.reviews.rating import image_to_rate
from portal.reviews.rounds import start_review
from portal.submissions.history import one_submission
from portal.submissions.uploads import submit_file
from tests.support.images import noise, png
from tests.support.pages import inspect, screenshot, signed_in_page
from tests.support.portals import leaderboard
from tests.support.repos import script, write_folder
from tests.support.servers import Served, submit, until
from tests.support.sources import from_preset, load

LEFT = Image.new("L", (40, 32))
LEFT.paste(255, (0, 0, 20, 32))
DRAWING = """
    from PIL import Image
    mask = Image.new("1", (8, 8))
    mask.paste(1, (0, 0, 4, 8))
    os.mkdir("out")
    mask.save("out/m.png")
    for one in predictions:
        one |= {"explanation": "<b>A</b> spot <img src=x>.", "confidence": 0.75}
        one["evidence"] = [{"type": "mask", "data": "out/m.png"}]
"""


@pytest.fixture
def challenge(tmp_path):
    changes = '"token_f1", "calibration",', '"token_f1", "calibration", "dice",'
    challenge = from_preset(tmp_path / "challenge", "medico-2026", *changes)
    write_folder(tmp_path, {f"s{n}.png": png(noise(n)) for n in range(4)} | {"left.png": png(LEFT)})
    rows = "".join(f'{n},s{n},Is there a polyp?,yes,left.png,"[0, 0, 10, 32]"\n' for n in range(4))
    (tmp_path / "rows.csv").write_text(f"val_id,img_id,question,answer,mask,box\n{rows}")
    load(challenge, tmp_path / "rows.csv", "sample=1,public=3", task=2)
    return challenge


def medico_file(*numbers, data="visuals/m.png"):
    evidence = [
        {"type": "segmentation_mask", "data": data},
        {"type": "heatmap", "data": data},
        {"type": "other", "data": 1},
    ]
    more = {
        "answer": "yes",
        "textual_explanation": "A spot.",
        "confidence_score": 1,
        "visual_explanation": evidence,
    }
    return "\n".join(
        json.dumps({"val_id": n, "img_id": f"s{n}", "question": "Is there a polyp?"} | more) for n in numbers
    )


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"confidence": 75}, "confidence that is not a number from 0 to 1"),
        ({"explanation": ["a"]}, "explanation that must be text"),
        ({"evidence": [{"type": "box", "data": [5, 5, 1, 1]}]}, "box that is not"),
        ({"evidence": [{"type": "circle", "data": []}]}, "of the type 'circle'"),
        ({"evidence": [{"type": "box", "data": [[0, 0, 1, 1]] * 21}]}, "more than 20"),
        ({"evidence": [{"type": "mask", "data": "../canary.png"}]}, "not a file in its folder"),
        ({"evidence": [{"type": "mask", "data": "link/canary.png"}]}, "not a file in its folder"),
        ({"evidence": [{"type": "mask", "data": "text.png"}]}, "not a PNG image"),
        ({"evidence": [{"type": "mask", "data": "wide.png"}]}, "the limit is 1,000"),
    ],
)
def test_what_is_wrong_with_a_prediction_is_named(tmp_path, more, cause):
    predictions = {"predictions": [{"index": 0, "answer": "yes", "explanation": "A spot."} | more]}
    files = {
        "predictions_1.json": json.dumps(predictions),
        "text.png": "text",
        "wide.png": png(LEFT),
        "../canary.png": png(LEFT),
    }
    (work := write_folder(tmp_path / "work", files)).joinpath("link").symlink_to(tmp_path)
    with pytest.raises(Failed, match=cause):
        KINDS["explained"].collect(work, task=1, rows=1, limits=Limits(image_pixels=1000), decoder=Decoder())


@pytest.mark.parametrize("mode", ["1", "L", "P", "I;16", "RGB", "RGBA", "LA"])
def test_a_mask_covers_the_same_in_every_mode_of_png(mode):
    saved = Image.open(io.BytesIO(png(LEFT.convert(mode))))
    assert (np.asarray(unpack(pack(saved, "mask"))[1])[..., 0] == (np.asarray(LEFT) > 0)).all()


def test_an_upload_cannot_name_a_file(portal, driver):
    with pytest.raises(InputError, match="only a repo can bring such files"):
        submit_file(
            portal, driver.user("ada"), task=2, name="a.jsonl", content=medico_file(0, 1, 2, 3).encode()
        )


def test_a_file_in_the_repo_is_scored_as_an_upload_and_a_faulty_one_costs_nothing(portal, driver, machine):
    ada, ended = driver.user("ada"), []
    for numbers in ([0], [3, 2, 1, 0]):
        files = {
            "submission_task2.py": "raise SystemExit(1)",
            "submission_task2.jsonl": medico_file(*numbers),
        }
        number = driver.submit(ada, files | {"visuals/m.png": png(LEFT)}, task=2)
        driver.run_next(machine)
        ended.append(one_submission(portal, ada, number).runs[-1])
    assert [(run.state, run.uses_quota) for run in ended] == [("failed", False), ("scored", True)]
    assert "is missing ids" in ended[0].message
    (row,) = leaderboard(portal, 2).rows
    assert (row.source, row.scores) == ("file", {"token_f1": 1, "calibration": 0, "dice": 0.8333})

    review = start_review(portal, driver.user("chair"), task=2, reviewers="rita", images_a_team=2)
    marked, plain = (
        Image.open(io.BytesIO(image_to_rate(portal, driver.user("rita"), review, 0, evidence=evidence)))
        for evidence in (True, False)
    )
    assert marked.size == (plain.width, 2 * plain.height), "The heatmap is below the image."


def test_experts_rate_explanations_blind_with_the_evidence_drawn(
    challenge, sandboxed, browser, hub, tmp_path
):
    hub.push("ada/model", script(DRAWING, task=2) | {"requirements.txt": "pillow"})
    with Served(
        ["serve", challenge.folder], tmp_path / "log", env=hub.environment | {"MEDVQA_ORGANIZERS": "chair"}
    ) as server:
        submit(server.client("ada"), "ada/model", task=2)
        assert until(lambda: server.board(2))[0]["scores"] == {
            "token_f1": 1,
            "calibration": 0.25,
            "dice": 0.8333,
        }
        chair = signed_in_page(browser, server, "chair", "Admin")
        chair.on("dialog", lambda dialog: dialog.accept())
        chair.get_by_role("tab", name="Reviews").click()
        chair.get_by_label("Reviewers' Hub user names").fill("rita")
        chair.get_by_label("Answers a team").fill("2")
        chair.get_by_role("button", name="Start a review").click()
        expect(chair.locator("#admin")).to_contain_text("rita has rated 0 of 2")
        rita = signed_in_page(browser, server, "rita", "Review")
        for position in "12":
            expect(rita.locator(".sheet")).to_contain_text(f"Image {position} of 2")
            rita.wait_for_function("document.querySelector('.sheet img').naturalWidth")
            expect(rita.locator(".sheet")).to_contain_text("A spot <img src=x>.")
            assert "ada" not in rita.inner_html("#review")
            shown = Image.open(
                io.BytesIO(rita.request.get(server.url + rita.get_attribute(".sheet img", "src")).body())
            )
            # The line runs just outside the mask, which is the left half.
            assert shown.getpixel((shown.width // 2 + 1, shown.height // 2)) == (0, 255, 120)
            expect(visible := rita.locator(".sheet img:visible")).not_to_have_class("plain")
            screenshot(rita, "review-explained")
            rita.keyboard.press("e")
            expect(visible).to_have_class("plain")
            plain = Image.open(io.BytesIO(rita.request.get(server.url + visible.get_attribute("src")).body()))
            inside = 4, 4, shown.width // 2, shown.height - 4
            assert plain.crop(inside) == shown.crop(inside) and plain != shown
            rita.keyboard.type("54321")
        expect(rita.locator("#review")).to_contain_text("All 2")

        rita.get_by_role("button", name="Back").click()
        expect(pressed := rita.locator(".sheet [aria-pressed=true]")).to_have_text(list("54321"))
        rita.wait_for_function("document.querySelector('.sheet img').naturalWidth")
        with rita.expect_response("**/reviews/saved"):
            rita.locator(".sheet fieldset").last.get_by_role("button", name="3").click()
        inspect(rita, "review-back")
        rita.keyboard.press("n")
        expect(rita.locator("#review")).to_contain_text("All 2")
        rita.keyboard.press("Backspace")
        expect(pressed).to_have_text(list("54323"))
        rita.keyboard.press("Backspace")
        expect(pressed).to_have_text(list("54321"))
        chair.get_by_role("button", name="Show on the board").click()
        expect(chair.locator("#admin")).to_contain_text("Clarity and relevance")
        screenshot(chair, "admin-reviews")
        assert until(lambda: server.board(2)[0]["scores"].get("expert_clarity_and_relevance")) == 4
