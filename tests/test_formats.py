"""What earlier versions stored opens whole."""

import json
import shutil
from datetime import datetime
from pathlib import Path

import pytest
from sqlalchemy import func, select

from evaluator.challenge.folder import Challenge
from evaluator.challenge.rules import as_named
from portal.accounts.actors import find_actor
from portal.leaderboard.moves import rescoring
from portal.opening import open_portal
from portal.queue.leases import DatabaseQueue
from portal.scoring.rescoring import discard_rescoring, start_rescoring
from portal.settings import Settings
from portal.store.tables import Stored
from tests.support.freezing import replies
from tests.support.portals import Driver
from tests.support.servers import medvqa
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
        assert_holds(replies(site, f"mvq_{expected['key']}", expected["replies"]), expected["replies"])
        assert site.client("rater").get("/api/v1/reviews/1/images/1").content.startswith(b"\x89PNG")
        with portal.database.reading() as session:
            rows = {
                name: session.scalar(select(func.count()).select_from(t))
                for name, t in Stored.metadata.tables.items()
            }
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
