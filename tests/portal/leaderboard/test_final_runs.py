"""The private rows are run once submissions have closed, and for final entries alone."""

import shutil
from contextlib import ExitStack, suppress
from datetime import timedelta
from uuid import uuid4

import pytest
from PIL import Image

from evaluator.errors import InputError, NotAllowed, Reason
from evaluator.items import Split
from evaluator.media.images import store_image
from evaluator.running.job import Stage
from portal.backup.challenge import gather_for_runners
from portal.leaderboard.final_runs import mark_kept_commits, queue_final_runs, rerun_finals
from portal.leaderboard.finals import own_finals
from portal.submissions.changes import Change, cancel, change_entry
from portal.submissions.history import one_submission, run_log
from portal.submissions.team_decisions import extend_deadline
from tests.support.challenges import HIDDEN_ANSWER, small_challenge
from tests.support.portals import CHAIR, preview, release
from tests.support.repos import script
from tests.support.servers import Runner, Served, last_run, runner_key, submit, until
from tests.support.sources import stand_in
from tests.support.web import Site

pytestmark = pytest.mark.slow


def final(portal):
    return [(row.submission, row.scores["accuracy"]) for row in preview(portal).board.rows]


def next_lease(driver, runner="runner"):
    queue_final_runs(driver.portal)
    return driver.queue.lease(runner)


def test_only_the_final_entry_meets_the_private_rows_and_only_after_the_close(portal, driver):
    driver.scored(ada := driver.user("ada"), HIDDEN_ANSWER)
    best = driver.scored(ada, "yes")
    assert (next_lease(driver), final(portal)) == (None, [])
    with pytest.raises(InputError, match=r"once main has closed\. Give it a deadline"):
        release(portal)
    with pytest.raises(InputError, match="every team's deadline"):
        rerun_finals(portal, CHAIR, 1)
    driver.close()
    with pytest.raises(InputError, match="yet to be run on the private rows: 2"):
        release(portal)
    lease = next_lease(driver)
    assert lease.job.hidden.rows == 7
    driver.answer(lease)
    assert (next_lease(driver), final(portal), release(portal)) == (None, [(best, 0.2857)], 1)


def test_final_runs_and_the_release_wait_for_a_later_deadline_and_for_open_runs(portal, driver, clock):
    driver.scored(driver.user("ada"))
    bob = driver.user("bob")
    driver.close()
    extend_deadline(portal, CHAIR, bob.team_id, phase="main", until=clock() + timedelta(hours=1))
    assert next_lease(driver) is None
    with pytest.raises(InputError, match="can submit until 2030-01-01 13:00 UTC: bob"):
        release(portal)
    driver.scored(bob, "no")
    late, public = driver.submit(bob), driver.queue.lease("other")
    clock.advance(hours=1)
    driver.run_waiting()
    with pytest.raises(InputError, match="still being run"):
        release(portal)
    driver.answer(public)
    driver.run_waiting()
    assert [submission for submission, _ in final(portal)] == [1, late]
    assert "private" not in one_submission(portal, driver.user("chair"), 2).scores


def test_a_queued_final_run_is_held_back_when_the_phase_opens_again(portal, driver):
    driver.scored(ada := driver.user("ada"), "no")
    driver.close()
    queue_final_runs(portal)
    driver.edit("phases", [{"name": "main"}])
    assert next_lease(driver) is None
    better = driver.scored(ada, "yes")
    driver.close()
    driver.run_waiting()
    assert final(portal) == [(better, 0.2857)]
    assert len(one_submission(portal, driver.user("chair"), 1).runs) == 1


def test_after_a_failure_of_the_teams_its_next_best_runs_and_only_organizers_learn_why(portal, driver):
    spare, best = driver.scored(ada := driver.user("ada"), HIDDEN_ANSWER), driver.scored(ada, "yes")
    before = one_submission(portal, ada, best)
    driver.close()
    queue_final_runs(portal)
    with pytest.raises(InputError, match="has ended"):
        cancel(portal, ada, best)
    with pytest.raises(InputError, match="Submissions have closed"):
        change_entry(portal, ada, spare, Change(is_final=True))
    driver.fail(Reason.CRASHED, Stage.RUN)
    driver.run_waiting()
    assert final(portal) == [(spare, 0.7143)]
    site = Site(portal)
    shown = site.client("chair").get("/panes/results").text
    assert f"submission {best} gives way" in shown
    assert "The script ended with an error" in shown
    assert (one_submission(portal, ada, best), own_finals(portal, ada)) == (before, {best})
    with pytest.raises(NotAllowed):
        run_log(portal, ada, driver.latest_run(driver.user("chair"), best).id)


def test_a_fault_of_the_platforms_holds_the_release_until_the_run_is_tried_again(portal, driver, clock):
    driver.scored(ada := driver.user("ada"), HIDDEN_ANSWER)
    best = driver.scored(ada, "yes")
    driver.close()
    queue_final_runs(portal)
    for _ in range(4):
        driver.fail(Reason.PLATFORM_ERROR)
        clock.advance(hours=1)
    assert (next_lease(driver), [one.submission for one in preview(portal).held]) == (None, [best])
    assert preview(portal).waiting
    rerun_finals(portal, CHAIR, 1)
    driver.run_waiting()
    assert (final(portal), release(portal)) == ([(best, 0.2857)], 1)


def test_runners_keep_a_teams_best_commits_and_the_one_that_has_them_gets_the_final_run(portal, driver):
    ada = driver.user("ada")
    for answer in ("no", "yes", HIDDEN_ANSWER, "no", "no"):
        driver.scored(ada, answer)
    change_entry(portal, ada, 5, Change(is_final=True))
    mark_kept_commits(portal)
    commits = list(driver.answers)
    driver.close()
    assert next_lease(driver, "another") is None
    assert set(next_lease(driver).job.keep) == set(commits) - {commits[3]}


def test_a_final_run_needs_nothing_of_a_repo_that_was_deleted(portal, driver, machine, hub):
    ada = driver.user("ada")
    for code in ("", 'predictions = [one | {"answer": "no"} for one in predictions]'):
        driver.submit(ada, script(code))
        driver.run_next(machine)
    del hub.repos["ada/model"]
    driver.close()
    queue_final_runs(portal)
    driver.run_next(machine)
    assert final(portal) == [(1, 0.2857)]


CANARY = "CANARY-PRIVATE-QUESTION"
# It lists the files beside each of its images, and those that their links lead to.
SNOOP = """
import glob, pathlib
print(open(os.environ["MEDVQA_INPUT"] + "/metadata.jsonl").read())
for image in glob.glob(os.environ["MEDVQA_INPUT"] + "/images/*"):
    print(*pathlib.Path(image).resolve().parent.parent.rglob("*.png"))
"""


@pytest.mark.parametrize(
    "place",
    ["embedded", "downloading", "own media"],
)
def test_a_canary_in_the_private_inputs_is_nowhere_before_the_close(
    sandboxed, hub, tmp_path, medvqa_home, place
):
    started = tmp_path.stat().st_ctime
    challenge = small_challenge(tmp_path / "challenge", task="shard_rows = 2")
    stand_in(tmp_path / "secret.png", seed=tmp_path)
    image = store_image(Image.open(tmp_path / "secret.png"), challenge.media)
    question = f"{CANARY}-{uuid4().hex}"
    private = [
        i._replace(inputs={"question": question}, media=(image,)) for i in challenge.items(1, Split.PRIVATE)
    ]
    challenge.write_split(1, Split.PRIVATE, private)
    gather_for_runners(challenge)
    own = ["--media", shutil.copytree(challenge.folder / "data/for-runners", tmp_path / "media")] * (
        place == "own media"
    )
    hub.push("ada/model", script(SNOOP))
    env = hub.environment | {"MEDVQA_ORGANIZERS": "chair", "MEDVQA_WORKER": str(place == "embedded")}
    pixels = (challenge.media / image).read_bytes()

    def traces():
        """In what runners hold, apart from the packages, and in the logs."""
        folders = ("inputs", "portals", "*/teams/*/repo", "*/teams/*/kept", "*/teams/*/models")
        paths = [path for folder in folders for path in medvqa_home.glob(f"runner/{folder}/**/*")]
        paths += challenge.folder.glob("state/files/runs/*/*.log")
        found = []
        for path in paths:
            # Other tests share the folder, and have left gigabytes there before the canary was made.
            with suppress(OSError):
                if path.stat().st_ctime < started:
                    continue
                if any(mark in path.read_bytes() for mark in (question.encode(), image.encode(), pixels)):
                    found.append(path)
        return found

    with Served(["serve", challenge.folder], tmp_path / "log", env=env) as server, ExitStack() as stack:
        ada, chair = server.client("ada"), server.client("chair")
        key = runner_key(chair)
        if place != "embedded":
            stack.enter_context(Runner(server.url, key, tmp_path / "runner", *own, env=hub.environment))
        number = submit(ada, "ada/model")
        until(lambda: last_run(ada, number)["state"] == "scored")
        assert (
            "images/img000000.png" in chair.get(f"/api/v1/runs/{last_run(ada, number)['id']}/hidden-log").text
        )
        assert traces() == []
        asked = server.client().get(
            f"/api/v1/runner/media/{image}", headers={"Authorization": f"Bearer {key}"}
        )
        assert asked.status_code == 403

        chair.post(
            "/api/v1/admin/rules/phases", json={"value": [{"name": "main", "closes": "2020-01-01 00:00 UTC"}]}
        )
        until(lambda: "private" in chair.get(f"/api/v1/submissions/{number}").json()["scores"])
        assert any(path.name == "metadata.jsonl" for path in traces())
