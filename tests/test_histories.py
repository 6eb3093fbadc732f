"""Random histories of a challenge, against a plain model of what its boards must show and its splits hold."""

import errno
import io
import json
import os
import re
import tempfile
import zipfile
from collections import Counter
from contextlib import closing, contextmanager, suppress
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
from evaluator.errors import InputError, is_disk_full
from evaluator.scoring.process import ScoringProcess
from portal.exports.tables import export
from portal.leaderboard.final_runs import queue_final_runs
from portal.leaderboard.moves import rescoring
from portal.scoring.rescoring import apply_rescoring, discard_rescoring, rerun_unscorable, start_rescoring
from portal.submissions.history import own_submissions
from portal.submissions.uploads import submit_file
from tests.support.challenges import small_challenge
from tests.support.forks import fork_scorers
from tests.support.portals import CHAIR, Clock, kill_child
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
# Tasks 2 and 3 take their rows from these, and so share some with task 1.
OTHER_SCANS = [f"c{n}" for n in range(24)]
POOL = st.sets(st.sampled_from([*OTHER_SCANS, *SCANS["public"], *SCANS["private"]]), min_size=8)
PUBLIC_ROWS = st.dictionaries(st.sampled_from(SCANS["public"]), REFERENCES, min_size=2, max_size=5)
# How many writes go through before the disk is full, if it is to fill.
ROOM = st.none() | st.integers(0, 8)
OTHER_TASK = """
[[tasks]]
number = {}
title = "More"
kind = "answers"
metrics = ["accuracy"]
rank_by = "accuracy"
direction = "higher"
accepts = ["file"]
blind_baseline = false
"""
TRIAL = {"name": "trial", "closes": "2029-01-01 00:00 UTC", "counts": False}
MAIN = {"name": "main", "opens": "2029-01-01 00:00 UTC"}
SEEN = Counter()


@contextmanager
def filling_disk(room):
    """What fails for it is suppressed."""
    left = [room]

    def limited(write):
        def call(*arguments):
            if left[0] == 0:
                SEEN["failed writes"] += 1
                raise OSError(errno.ENOSPC, "No space left on device")
            left[0] -= 1
            return write(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("fsync", "replace", "rename") if room is not None else ():
            patch.setattr(os, name, limited(getattr(os, name)))
        try:
            yield
        except (InputError, OSError) as error:
            if "disk is full" not in str(error) and not is_disk_full(error):
                raise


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
        others = 'accepts = ["repo", "file"]\n' + OTHER_TASK.format(2) + OTHER_TASK.format(3)
        challenge = small_challenge(self.folder / "challenge", task=others)
        self.driver = RestartingDriver(challenge.folder, hub, Clock())
        self.metric, self.applied, self.proposed, self.about = "accuracy", {}, {}, ""
        # By number: the team, its answers, the sets of public scans that its runs were asked and, for a run
        # file, the private scans that it answers.
        self.entries, self.uploads = {}, set()
        self.shown, self.board, self.releases, self.is_closed = None, [], [], False
        # The split in which each scan was first seen.
        self.homes = {scan: split for split in SCANS for scan in SCANS[split]}
        for scan in (*self.homes, *OTHER_SCANS):
            stand_in(self.folder / f"{scan}.png")
        for split in SCANS:
            self.write(dict.fromkeys(SCANS[split], "yes"), f"{split}=1")
        self.files = {
            "public": dict.fromkeys(SCANS["public"][:4], "yes"),
            "private": dict.fromkeys(SCANS["private"][:7], "yes"),
        }
        for split in SCANS:
            self.write(self.files[split], f"{split}=1")
        # F1 could be in sevenths on the public split too.
        self.start(', "f1"', "")
        self.driver.edit("phases", [TRIAL, MAIN])

    def teardown(self):
        self.driver.stop()
        self.scratch.cleanup()

    def write(self, rows, cut, **how):
        lines = "".join(f"{scan},Is it?,{right}\n" for scan, right in rows.items())
        (source := self.folder / "rows.csv").write_text(f"image,question,answer\n{lines}")
        load(Challenge(self.driver.folder), source, cut, overwrite=True, data_root=self.folder, **how)

    def stored(self):
        """Each split's references, by scan."""
        challenge = Challenge(self.driver.folder)
        return {
            place: {item.image_key: item.references[0] for item in challenge.imported(place)}
            for place in challenge.stored()
        }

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
            self.scored = [
                (number, entry["team"], accuracy(rows, metric, entry["answers"]))
                for number, entry in self.entries.items()
                if any(asked >= rows.keys() for asked in entry["asked"])
            ]
            self.board = best_of_teams(self.scored)

    @initialize(answers=st.lists(ANSWERS, min_size=2, max_size=2))
    def begin(self, answers):
        for team, own in zip(TEAMS, answers, strict=False):
            self.submit(team, own)

    @rule(team=st.sampled_from(TEAMS), answers=ANSWERS)
    def submit(self, team, answers):
        self.reopen()
        number = self.driver.submit(user := self.driver.user(team))
        commit = own_submissions(self.portal, user)[0].commit
        self.entries[number] = {"team": team, "answers": answers, "asked": [], "commit": commit}
        self.settle()

    @rule(team=st.sampled_from(TEAMS), answers=ANSWERS, room=ROOM)
    def upload(self, team, answers, room):
        items = self.portal.challenge.hidden_items(1)
        rows = "".join(f"{item.key},{answers[item.image_key]}\n" for item in items)
        # The same file would be the same submission.
        if (team, rows) in self.uploads:
            return
        self.reopen()
        user, asked = self.driver.user(team), {split: set(scans) for split, scans in self.files.items()}
        with filling_disk(room):
            receipt = submit_file(
                self.portal, user, task=1, name="a.csv", content=f"id,answer\n{rows}".encode()
            )
            self.uploads.add((team, rows))
            entry = {
                "team": team,
                "answers": answers,
                "asked": [asked["public"]],
                "private": asked["private"],
            }
            self.entries[receipt.submission] = entry | {"commit": None}
            SEEN["uploads"] += 1
            self.driver.scoring.score_waiting()
        self.driver.clock.advance(minutes=1)
        self.settle()

    def reopen(self):
        self.driver.edit("phases", [TRIAL, MAIN])
        self.is_closed = False

    @rule(text=st.sampled_from(["One", "Another"]), room=ROOM)
    def edit(self, text, room):
        with filling_disk(room):
            self.driver.edit("about", text)
            self.about = text

    @rule(rows=PUBLIC_ROWS)
    def import_public(self, rows):
        self.files["public"] = rows
        self.write(rows, "public=1")
        self.start()
        SEEN["imports"] += 1

    @rule(public=PUBLIC_ROWS, gone=st.sampled_from(SCANS["private"]), right=REFERENCES, room=ROOM)
    def import_both_with_a_cut(self, public, gone, right, room):
        new = {"public": public, "private": {scan: right for scan in SCANS["private"] if scan != gone}}
        with filling_disk(room):
            self.write(new["private"] | new["public"], "public=1,private=1")
            self.files = new
        now = {split: self.stored()[1, split, ""] for split in SCANS}
        assert now in (self.files, new)
        self.files = now
        self.start()

    @rule(
        task=st.sampled_from([2, 3]),
        phase=st.sampled_from(["", "trial"]),
        scans=POOL,
        cut=st.sampled_from(["sample=1,public=2,private=2"] * 3 + ["public=1,private=1", "public=1"]),
        room=ROOM,
    )
    def import_for_another_task(self, task, phase, scans, cut, room):
        before = self.stored()
        with suppress(InputError), filling_disk(room):
            self.write(dict.fromkeys(sorted(scans), "yes"), cut, task=task, phase=phase)
        if changed := [rows for place, rows in self.stored().items() if rows != before.get(place)]:
            held = (rows for place, rows in self.stored().items() if place.task == task)
            assert {scan for rows in changed for scan in rows} <= scans <= {s for rows in held for s in rows}
            SEEN["imports for a phase" if phase else "imports for another task"] += 1
            self.start()

    @precondition(lambda self: self.uploads)
    @rule(split=st.sampled_from(list(SCANS)))
    def kill_the_scorer_and_correct(self, split):
        in_process = self.portal.scorer
        with closing(ScoringProcess(self.portal.challenge)) as self.portal.scorer:
            kill_child(self.portal.scorer)
            self.correct(split, 0, apply=True)
        self.portal.scorer = in_process
        SEEN["killed scorers"] += 1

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
        self.driver.edit("phases", [TRIAL, MAIN | {"closes": f"{self.portal.now():%F %T} UTC"}])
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
        # A run file that lacks private rows gives way to its team's next best.
        able = (one for one in self.scored if self.entries[one[0]].get("private", set(rows)) >= rows.keys())
        assert {(number, team) for _, number, team, _ in best_of_teams(able)} <= set(released)
        assert as_listed(self.releases[-1]["board"]) == best_of_teams(
            (number, team, accuracy(rows, metric, self.entries[number]["answers"]))
            for number, team in released
        )
        SEEN["releases"] += 1

    @invariant()
    def every_case_is_in_the_split_where_it_was_first_seen(self):
        for place, rows in self.stored().items():
            assert {self.homes.setdefault(scan, place.split) for scan in rows} == {place.split}, place

    @invariant()
    def all_that_was_acknowledged_is_there_and_has_cost_one_run(self):
        views = [view for team in TEAMS for view in own_submissions(self.portal, self.driver.user(team))]
        assert {view.id: view.team for view in views} == {n: one["team"] for n, one in self.entries.items()}
        for view in views:
            assert {run.state for run in view.runs} == {"scored"}
            assert sum(run.uses_quota for run in view.runs) == 1
        assert self.portal.challenge.config.about == self.about

    @invariant()
    def the_board_is_a_plain_recomputation(self):
        board = self.visitor.get("/api/v1/tasks/1/leaderboard?release=0").json()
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
            "/board/1?section=groups",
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


@pytest.mark.parametrize("histories", [12, pytest.param(60, marks=pytest.mark.heavy)])
def test_boards_releases_splits_and_seals_hold_through_any_history(hub, monkeypatch, histories):
    fork_scorers(monkeypatch.setattr)
    # Shrinking a history of restarts would take hours.
    limits = settings(
        max_examples=histories,
        stateful_step_count=30,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    run_state_machine_as_test(lambda: History(hub), settings=limits)
    print(SEEN)
    assert len(SEEN) == 10, SEEN
