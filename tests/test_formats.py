"""What earlier versions stored opens whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from sqlalchemy import func, select

from evaluator.challenge.folder import Challenge
from evaluator.challenge.rules import as_named
from evaluator.items import Answer, Split
from evaluator.kinds.base import as_output
from evaluator.running.job import Claim, Outcome, Progress, Stage
from portal.accounts.actors import find_actor
from portal.leaderboard.moves import rescoring
from portal.notices.destinations import destinations
from portal.opening import open_portal
from portal.queue.costs import add_costs
from portal.queue.leases import DatabaseQueue
from portal.scoring.loop import ScoringLoop
from portal.scoring.rescoring import discard_rescoring, start_rescoring
from portal.settings import Settings
from portal.store.files import asked_key
from portal.store.tables import Run, Score, Stored
from portal.submissions.history import own_submissions
from tests.support.freezing import replies
from tests.support.portals import Driver
from tests.support.servers import medvqa
from tests.support.sources import load
from tests.support.web import Site

pytestmark = pytest.mark.slow
FROZEN = sorted(Path(__file__).with_name("data").glob("format-*"))


def assert_holds(found, expected, where=""):
    """A later version may add keys, and may have mended a metric, which outdates the scores."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"is_outdated", "notice", "admin/tasks/1/rescoring"}:
            assert_holds(found[key], expected[key], f"{where}/{key}")
    elif isinstance(expected, list):
        for number, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{where}/{number}")
    elif where.endswith("/predictions"):
        # A later version may add columns after the others.
        for line, start in zip(found.splitlines(), expected.splitlines(), strict=True):
            assert f"{line},".startswith(f"{start},"), where
    elif where.endswith("/tasks/1/starter"):
        # No frozen file names one, and the default for generated images was once the starter for answers.
        assert found == "images", where
    elif where.endswith("/closes") and expected:
        # A deadline that was typed without seconds includes its minute.
        assert as_named(datetime.fromisoformat(found)) == as_named(datetime.fromisoformat(expected)), where
    else:
        assert found == expected, where


@pytest.mark.parametrize("source", ["challenge", "backup"])
@pytest.mark.parametrize("frozen", FROZEN, ids=lambda path: path.name)
def test_a_frozen_folder_opens_whole_and_goes_on_working(frozen, source, hub, clock, tmp_path):
    folder, expected = tmp_path / "challenge", json.loads((frozen / "expected.json").read_text())
    shutil.copytree(frozen / source, tmp_path / source)
    if source == "backup":
        assert medvqa("restore", folder, "--source", tmp_path / source).returncode == 0
    settings = Settings(organizers=("chair",), **hub.environment)
    with open_portal(Challenge(folder), folder / "state", settings=settings) as portal:
        clock.time = datetime.fromisoformat(expected.get("time", str(clock.time)))
        portal.now = clock
        site, chair = Site(portal), find_actor(portal, "sub-chair")
        before = expected["replies"]
        if frozen.name < "format-3":
            # The plain address gave the public board even after a release.
            before["tasks/1/leaderboard?release=0"] = before.pop("tasks/1/leaderboard")
        assert_holds(replies(site, f"mvq_{expected['key']}", before), before)
        assert site.client("rater").get("/api/v1/reviews/1/images/1").content.startswith(b"\x89PNG")
        with portal.database.reading() as session:
            rows = {
                name: session.scalar(select(func.count()).select_from(t))
                for name, t in Stored.metadata.tables.items()
            }
        # Edited rules have gone into the challenge file.
        assert rows.pop("rule_edits") == 0
        assert Challenge(folder).config.model_dump() == portal.challenge.config.model_dump()
        assert frozen != FROZEN[-1] or all(rows.values()), rows

        driver = Driver(portal, DatabaseQueue(portal, tmp_path / "inputs"), hub)
        driver.answer(driver.queue.lease("runner"), "no")
        discard_rescoring(portal, chair, 1)
        start_rescoring(portal, chair, 1, {})
        driver.scoring.score_waiting()
        again = rescoring(portal, chair, 1)
        assert (again.done, again.left_out) == (again.total, []) and again.done >= 4
        # An entry that has just been scored on mended metrics has no place on the outdated board.
        moves = [move for own in again.moves.values() for move in own if move.team == "team-a"]
        assert moves and all(move.before[1] == move.after[1] for move in moves)


@pytest.mark.parametrize("frozen", FROZEN, ids=lambda path: path.name)
def test_a_frozen_folders_cases_keep_their_splits_in_the_next_import(frozen, tmp_path):
    challenge = Challenge(shutil.copytree(frozen / "challenge", tmp_path / "challenge"))
    splits = (Split.SAMPLE, Split.PUBLIC, Split.PRIVATE)
    before = {item.media[0]: split for split in splits for item in challenge.items(1, split)}
    rows = "".join(f"{name},Is it new?,yes\n" for name in list(before)[1:])
    (tmp_path / "rows.csv").write_text(f"image,question,answer\n{rows}")
    done = load(
        challenge,
        tmp_path / "rows.csv",
        "sample=1,public=1,private=1",
        data_root=challenge.media,
        overwrite=True,
    )
    after = {item.media[0]: split for split, items in done.splits.items() for item in items}
    assert after.items() < before.items()


def test_format_2_gets_its_blanks_costs_and_confirmations_and_loses_a_false_reason(hub, tmp_path):
    folder = shutil.copytree(FROZEN[1] / "challenge", tmp_path / "challenge")
    with closing(sqlite3.connect(folder / "state/portal.sqlite")) as database, database:
        (run,) = database.execute(
            "SELECT runs.id FROM runs JOIN submissions s ON s.id = submission_id WHERE source = 'file'"
        ).fetchone()
        database.execute("UPDATE runs SET record = ? WHERE id < 3", ['{"cost_usd": 1.5}'])
        database.execute("UPDATE destinations SET kind = 'mail', address = 'a@example.org' WHERE user_id")
        database.execute("UPDATE scores SET problem = 'Scoring it failed.' WHERE run_id = 1")
    output = folder / f"state/files/runs/{run}/output"
    output.write_text(output.read_text().replace('"yes"', '""', 3))
    with open_portal(Challenge(folder), folder / "state", settings=Settings(**hub.environment)) as portal:
        ScoringLoop(portal).score_waiting()
        assert add_costs(portal, {}) == 3
        assert not destinations(portal, find_actor(portal, "sub-team-a")).own[0].is_confirmed
        warnings = own_submissions(portal, find_actor(portal, "sub-team-b"))[-1].runs[0].warnings
        assert "no answer for 3 of the 50 public rows" in warnings[0]
        with portal.database.reading() as session:
            assert set(session.scalars(select(Score.problem).filter_by(run_id=1))) == {""}


@pytest.mark.parametrize("frozen", FROZEN[:3], ids=lambda path: path.name)
@pytest.mark.parametrize("ending", ["its runner reports", "its runner is lost"])
def test_a_run_that_is_in_flight_at_the_upgrade_ends_scored(frozen, ending, hub, clock, tmp_path):
    folder = shutil.copytree(frozen / "challenge", tmp_path / "challenge")
    with closing(sqlite3.connect(folder / "state/portal.sqlite")) as database, database:
        (run,) = database.execute("SELECT id FROM runs WHERE state = 'queued'").fetchone()
        # The rows of a run of the same task and phase, which it would have been given too.
        same = "SELECT r.inputs_checksum FROM runs r JOIN submissions s ON s.id = r.submission_id"
        same += " WHERE r.state = 'scored' AND s.source = 'repo' AND s.task = 1"
        database.execute(
            f"UPDATE runs SET inputs_checksum = ({same} ORDER BY r.id DESC), state = 'running', "
            "stage = 'run', attempt = 1, runner = 'old', lease_token = 'secret', "
            "lease_ends_at = '2030-01-01 00:00:00' WHERE id = ?",
            [run],
        )
    with open_portal(Challenge(folder), folder / "state", settings=Settings(**hub.environment)) as portal:
        clock.advance(days=1)
        portal.now = clock
        driver, claim = (
            Driver(portal, DatabaseQueue(portal, tmp_path / "inputs"), hub),
            Claim(run=run, token="secret"),
        )
        driver.queue.resume(dead_runner="old" if ending == "its runner is lost" else "embedded")
        if ending == "its runner reports":
            assert driver.queue.renew(claim)
            with portal.database.reading() as session:
                asked = json.loads(portal.files.get(asked_key(session.get_one(Run, run).inputs_checksum)))
            output = as_output([Answer("yes")] * len(asked))
            driver.queue.complete(claim, Outcome(progress=Progress(stage=Stage.RUN)), output)
            driver.scoring.score_waiting()
        driver.run_waiting()
        with portal.database.reading() as session:
            assert session.get_one(Run, run).state == "scored"
