"""Random histories of a challenge, against a plain model of what its boards must show."""

import io
import json
import re
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from portal.exports.tables import export
from portal.leaderboard.final_runs import queue_final_runs
from portal.leaderboard.moves import rescoring
from portal.scoring.rescoring import apply_rescoring, discard_rescoring, rerun_unscorable, start_rescoring
from portal.submissions.history import own_submissions
from tests.support.challenges import small_challenge
from tests.support.portals import CHAIR, Clock
from tests.support.restarts import RestartingDriver
from tests.support.sources import load, stand_in
from tests.support.web import Site

pytestmark = pytest.mark.slow
TEAMS = ("ada", "bob", "eve")
SCANS = {"public": [f"a{n}" for n in range(6)], "private": [f"b{n}" for n in range(8)]}
# Only a private score can be in sevenths.
SEVENTHS = {f"{n / 7:.4f}" for n in range(1, 7)}
REFERENCES = st.sampled_from(["yes", "no"])
# "The yes" is right under one variant of the metric alone.
ANSWERS = st.fixed_dictionaries(
    {scan: st.sampled_from(["yes", "The yes", "no"]) for own in SCANS.values() for scan in own}
)
SEEN = Counter()


def accuracy(rows, metric, answers):
    given = {
        scan: text.removeprefix("The ") if metric != "accuracy" else text for scan, text in answers.items()
    }
    return round(sum(given[scan] == right for scan, right in rows.items()) / len(rows), 4)


def best_of_teams(scored):
    """`scored` has each entry's number, team and score."""
    best = {}
    for entry in sorted(scored, key=lambda entry: (-entry[2], entry[0])):
        best.setdefault(entry[1], entry)
    return [(1 + sum(other[2] > own[2] for other in best.values()), *own) for own in best.values()]


def as_listed(board):
    return [(row["rank"], row["submission"], row["team"], row["scores"]["accuracy"]) for row in board["rows"]]


class History(RuleBasedStateMachine):
    def __init__(self, hub):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        self.driver = RestartingDriver(small_challenge(self.folder / "challenge").folder, hub, Clock())
        self.files = {
            "public": dict.fromkeys(SCANS["public"][:4], "yes"),
            "private": dict.fromkeys(SCANS["private"][:7], "yes"),
        }
        self.metric, self.applied, self.proposed = "accuracy", {}, {}
        # By number: the team, its answers, and the sets of public scans that its runs were asked.
        self.entries = {}
        self.shown, self.board, self.releases, self.is_closed = None, [], [], False
        for split in SCANS:
            for scan in SCANS[split]:
                stand_in(self.folder / f"{scan}.png")
            self.write(split)
        # F1 could be in sevenths on the public split too.
        self.start(', "f1"', "")

    def teardown(self):
        self.driver.stop()
        self.scratch.cleanup()

    def write(self, split):
        lines = "".join(f"{scan},Is it?,{right}\n" for scan, right in self.files[split].items())
        (self.folder / "rows.csv").write_text(f"image,question,answer\n{lines}")
        load(Challenge(self.driver.folder), self.folder / "rows.csv", f"{split}=1", overwrite=True)

    def start(self, *changes):
        self.portal = self.driver.restart(*changes)
        self.site = Site(self.portal)
        self.visitor = self.site.client()
        if not self.board:
            self.shown = self.live("public")
        self.settle()

    def live(self, split):
        rows = {scan: self.applied.get((scan, right), right) for scan, right in self.files[split].items()}
        keys = {item.picture: item.key for item in self.portal.challenge.items(1, split)}
        return rows, self.metric, keys

    def settle(self):
        """All background work ends."""
        self.driver.scoring.score_waiting()
        while lease := queue_final_runs(self.portal) or self.driver.queue.lease("runner"):
            number = next(n for n, entry in self.entries.items() if entry["commit"] == lease.job.commit)
            scans = {item.key: item.image_key for item in self.portal.challenge.hidden_items(1)}
            self.driver.answer(
                lease, lambda key, n=number, scans=scans: self.entries[n]["answers"][scans[key]]
            )
            if lease.job.hidden.rows == 7:
                assert self.is_closed
                SEEN["final runs"] += 1
            else:
                self.entries[number]["asked"].append(set(self.files["public"]))
        self.site.leaderboards.refresh()
        if self.shown == self.live("public"):
            rows, metric, _ = self.shown
            self.board = best_of_teams(
                (number, entry["team"], accuracy(rows, metric, entry["answers"]))
                for number, entry in self.entries.items()
                if any(asked >= rows.keys() for asked in entry["asked"])
            )

    @initialize(answers=st.lists(ANSWERS, min_size=2, max_size=2))
    def begin(self, answers):
        for team, own in zip(TEAMS, answers, strict=False):
            self.submit(team, own)

    @rule(team=st.sampled_from(TEAMS), answers=ANSWERS)
    def submit(self, team, answers):
        self.driver.edit("phases", [{"name": "main"}])
        self.is_closed = False
        number = self.driver.submit(user := self.driver.user(team))
        commit = own_submissions(self.portal, user)[0].commit
        self.entries[number] = {"team": team, "answers": answers, "asked": [], "commit": commit}
        self.settle()

    @rule(rows=st.dictionaries(st.sampled_from(SCANS["public"]), REFERENCES, min_size=2, max_size=5))
    def import_public(self, rows):
        self.files["public"] = rows
        self.write("public")
        self.start()
        SEEN["imports"] += 1

    @rule(gone=st.sampled_from(SCANS["private"]), right=REFERENCES)
    def import_private(self, gone, right):
        self.files["private"] = {scan: right for scan in SCANS["private"] if scan != gone}
        self.write("private")
        self.start()

    @rule()
    def change_metric(self):
        old, self.metric = self.metric, "accuracy" if self.metric != "accuracy" else "vqa-med/accuracy"
        self.start(f'["{old}"', f'["{self.metric}"')
        SEEN["changes of metric"] += 1

    @rule()
    def restart(self):
        self.start()

    @rule(split=st.sampled_from(list(SCANS)), position=st.integers(0, 1), apply=st.booleans())
    def correct(self, split, position, apply):
        item = self.portal.challenge.items(1, split)[position]
        right = "no" if item.references == ("yes",) else "yes"
        start_rescoring(self.portal, CHAIR, 1, {item.key: [right]})
        self.proposed[item.image_key, self.files[split][item.image_key]] = right
        self.settle()
        if apply:
            self.apply()
            SEEN["corrections"] += 1

    @precondition(lambda self: self.proposed)
    @rule()
    def discard(self):
        discard_rescoring(self.portal, CHAIR, 1)
        self.proposed = {}
        self.settle()

    @rule()
    def apply(self):
        if seen := rescoring(self.portal, CHAIR, 1):
            apply_rescoring(self.portal, CHAIR, 1, seen=seen.digest)
            self.applied, self.proposed = self.applied | self.proposed, {}
            self.shown = self.live("public")
            self.settle()
            moves = [
                (move.after[0], move.team, move.after[1])
                for move in seen.moves.get("public", [])
                if move.after
            ]
            assert moves == [(rank, team, score) for rank, _, team, score in self.board]

    @rule()
    def rerun_outdated(self):
        rerun_unscorable(self.portal, CHAIR, 1)
        self.settle()

    @rule()
    def close(self):
        self.driver.close()
        self.is_closed = True
        self.settle()

    @rule(is_prepared=st.booleans())
    def release(self, is_prepared):
        if is_prepared:
            for step in (self.apply, self.rerun_outdated, self.close):
                step()
        cache = self.site.leaderboards
        try:
            cache.release(CHAIR, 1, seen=cache.preview(CHAIR, 1).digest, reason="Again")
        except InputError:
            assert not is_prepared
            return
        self.releases.append(self.visitor.get("/api/v1/tasks/1/releases").json()[-1])
        rows, metric, _ = self.live("private")
        released = [(number, team) for _, number, team, _ in as_listed(self.releases[-1]["board"])]
        assert {(number, team) for _, number, team, _ in self.board} <= set(released)
        assert as_listed(self.releases[-1]["board"]) == best_of_teams(
            (number, team, accuracy(rows, metric, self.entries[number]["answers"]))
            for number, team in released
        )
        SEEN["releases"] += 1

    @invariant()
    def the_board_is_a_plain_recomputation(self):
        board = self.visitor.get("/api/v1/tasks/1/leaderboard").json()
        assert as_listed(board) == self.board
        assert {row["is_outdated"] for row in board["rows"]} <= {self.shown != self.live("public")}

    @invariant()
    def no_release_has_changed(self):
        assert self.visitor.get("/api/v1/tasks/1/releases").json() == self.releases

    @invariant()
    def no_unreleased_private_score_is_served(self):
        released = {
            (number, f"{score:.4f}")
            for one in self.releases
            for _, number, _, score in as_listed(one["board"])
        }
        pages = [
            "/board/1",
            "/board/1?release=0&show=all",
            "/api/v1/tasks/1/leaderboard.csv",
            "/api/v1/tasks/1/entries",
        ]
        pages += [f"/entries/{number}" for number in self.entries]
        text = "".join(self.visitor.get(page).text for page in pages)
        figures = {score for _, score in released}
        assert SEVENTHS.intersection(re.findall(r"0\.\d{4}", text)) <= figures
        for team in TEAMS:
            for entry in own_submissions(self.portal, self.driver.user(team)):
                assert "private" not in {*entry.scores, *(run.purpose for run in entry.runs)}
        scores = zipfile.ZipFile(io.BytesIO(export(self.portal, self.site.leaderboards, CHAIR))).read(
            "scores.json"
        )
        private = [row for row in json.loads(scores) if row["split"] == "private"]
        assert {(row["submission_id"], f"{row['value']:.4f}") for row in private} <= released


@pytest.mark.parametrize("histories", [4, pytest.param(10, marks=pytest.mark.heavy)])
def test_boards_releases_and_seals_hold_through_any_history(hub, histories):
    # Shrinking a history of restarts would take hours.
    limits = settings(
        max_examples=histories,
        stateful_step_count=20,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    run_state_machine_as_test(lambda: History(hub), settings=limits)
    assert len(SEEN) >= min(histories, 5)
