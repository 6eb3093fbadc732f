import csv
import io
import re
from itertools import permutations

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy import stats

from evaluator.paths import TEMPLATES
from tests.support.images import add_image_task
from tests.support.pages import inspect, signed_in_page
from tests.support.servers import Served, until

pytestmark = pytest.mark.slow
STARTER = (TEMPLATES / "images/submission_task2.py").read_text()
IS_LOADED = "document.querySelector('.sheet img').naturalWidth"
COLOURS = {"ada": (255, 0, 0), "bob": (0, 0, 255)}


def overhear(page, pattern):
    told = []

    def note(route):
        reply = route.fetch()
        told.append(f"{reply.url} {reply.headers} {'' if b'PNG' in reply.body() else reply.text()}")
        route.fulfill(response=reply)

    page.route(pattern, note)
    return told


def test_two_reviewers_rate_a_sample_and_the_figures_are_those_of_their_ratings(
    browser, sandboxed, challenge, hub, tmp_path
):
    add_image_task(challenge)
    env = hub.environment | {"MEDVQA_ORGANIZERS": "chair"}
    with Served(["serve", challenge.folder], tmp_path / "log", env=env) as server:
        for team, colour in COLOURS.items():
            # The green channel tells the test which image it is.
            draw = f"Image.new('RGB', (64, 64), ({colour[0]}, 10 * number + row['index'], {colour[2]}))"
            hub.push(f"{team}/m", {"submission_task2.py": STARTER.replace('generate(row["prompt"])', draw)})
            server.client(team).post("/api/v1/submissions", json={"task": 2, "repo": f"{team}/m"})
        until(lambda: len(server.board(2)) == 2)
        admin = signed_in_page(browser, server, "chair", "Admin")
        admin.get_by_role("tab", name="Images").click()
        form = admin.locator("form", has_text="Images a team")
        form.get_by_label("Reviewers' Hub user names").fill("rita, sam")
        form.get_by_label("Images a team").fill("4")
        form.get_by_role("button", name="Start a review").click()
        expect(admin.locator("#admin")).to_contain_text("sam has rated 0 of 12")

        given, random = {}, np.random.default_rng(0)
        for reviewer in ("rita", "sam"):
            page = signed_in_page(browser, server, reviewer, "Review")
            told = overhear(page, re.compile("/review"))
            keys = ""
            for position in range(12):
                if position == 5:
                    expect(page.locator(".sheet")).to_contain_text("Image 6 of 12")
                    page.reload()
                    page.get_by_role("tab", name="Review").click()
                expect(page.locator(".sheet")).to_contain_text(f"Image {position + 1} of 12")
                if position == 2:
                    page.keyboard.press("Backspace")
                    expect(page.locator(".sheet")).to_contain_text("Image 2 of 12")
                    page.wait_for_function(IS_LOADED)
                    for key in ("5", "Backspace", *keys):
                        page.keyboard.press(key)
                    expect(page.locator(".sheet")).to_contain_text("Image 3 of 12")
                page.wait_for_function(IS_LOADED)
                content = page.request.get(
                    server.url + page.locator(".sheet img").get_attribute("src")
                ).body()
                red, _, blue = Image.open(io.BytesIO(content)).getpixel((0, 0))
                team = next((name for name, colour in COLOURS.items() if colour == (red, 0, blue)), None)
                verdict = [*random.integers(1, 6, 2), random.integers(2)]
                given.setdefault(team, {}).setdefault(content, []).append(verdict)
                for field, key in enumerate(keys := f"{verdict[0]}{verdict[1]}{'gr'[verdict[2]]}"):
                    if position == 6 and field == 2:
                        inspect(page, "review")
                    if reviewer == "rita":
                        page.keyboard.press(key)
                    else:
                        page.locator(".sheet fieldset").nth(field).locator(f"[data-letter='{key}']").click()
            expect(page.locator("#review")).to_contain_text("All 12 images are rated")
            expect(page.locator("#review")).to_contain_text("Saved.")
            assert len(told) > 6
            assert not any(
                word in " ".join(told) + page.inner_html("#review")
                for word in ("ada", "bob", "CANARY", "_img")
            )

        findings = admin.request.get(f"{server.url}/api/v1/tasks/2/reviews").json()[0]
        for column, scale in enumerate(("realism", "utility", "judged_real")):
            for entry in findings["entries"]:
                means = np.array(list(given[entry["team"]].values()))[:, :, column].mean(axis=1)
                half = stats.t.ppf(0.975, 3) * means.std(ddof=1) / 2
                interval = np.clip(
                    [means.mean() - half, means.mean() + half], *((0, 1) if column == 2 else (1, 5))
                )
                assert entry["estimates"][scale]["mean"] == pytest.approx(means.mean())
                assert entry["estimates"][scale]["interval"] == (pytest.approx(interval) if half else None)
            pairs = np.array([both for images in given.values() for both in images.values()])[:, :, column]
            by_chance = np.mean([(one - other) ** 2 for one, other in permutations(pairs.ravel(), 2)])
            assert findings["agreement"][scale] == pytest.approx(1 - np.mean(np.diff(pairs) ** 2) / by_chance)
        table = admin.request.get(f"{server.url}/api/v1/reviews/1/ratings.csv").body().decode("utf-8-sig")
        assert len(list(csv.DictReader(io.StringIO(table)))) == 24

        admin.on("dialog", lambda dialog: dialog.accept())
        admin.get_by_role("button", name="Show on the board").click()
        realism = np.array(list(given["ada"].values()))[:, :, 0].mean()
        expect(admin.locator("#admin tr:visible", has_text="ada")).to_contain_text(f"{realism:.2f}")
        inspect(admin, "admin-images")
        admin.get_by_role("tab", name="Leaderboard").click()
        admin.locator("#leaderboard").get_by_role("link", name="Task 2").click()
        expect(admin.locator("#leaderboard")).to_contain_text("Realism (experts)")
