"""Driving a portal that lives in the test's own process."""

import json
import os
import signal
from datetime import UTC, datetime, timedelta

from evaluator.errors import Failure
from evaluator.running.job import Outcome, Progress, Stage
from evaluator.running.local import LocalExecutor
from evaluator.running.report import Report
from evaluator.running.stages import run_job
from portal.accounts.actors import Actor, sign_in
from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.final_runs import queue_final_runs
from portal.leaderboard.moves import rescoring
from portal.scoring.loop import ScoringLoop
from portal.scoring.rescoring import apply_rescoring, start_rescoring
from portal.setting_up.rule_edits import edit_rules
from portal.store.files import asked_key
from portal.submissions.history import one_submission
from portal.submissions.intake import submit_repo
from tests.support.repos import script

CHAIR = Actor(name="chair", is_organizer=True)


class Clock:
    def __init__(self):
        self.time = datetime(2030, 1, 1, 12, tzinfo=UTC)

    def __call__(self):
        return self.time

    def advance(self, **span):
        self.time += timedelta(**span)


class Driver:
    def __init__(self, portal, queue, hub):
        self.portal, self.queue, self.hub = portal, queue, hub
        self.scoring = ScoringLoop(portal)
        self.pushed = 0
        # What each commit answers.
        self.answers = {}

    def user(self, name, *orgs):
        return sign_in(self.portal, sub=f"sub-{name}", name=name, writable_orgs=orgs)

    def submit(self, actor, files=None, task=1):
        self.pushed += 1
        self.hub.push(repo := f"{actor.name}/model", files or script(f"# {self.pushed}", task=task))
        return submit_repo(self.portal, actor, task=task, repo=repo).submission

    def answer(self, lease, answer="yes"):
        """Complete a lease as a script that gives one answer, or one for each key, would."""
        keys = [key for key, _ in json.loads(self.portal.files.get(asked_key(lease.job.hidden.checksum)))]
        predictions = [
            {"index": n, "answer": answer(key) if callable(answer) else answer} for n, key in enumerate(keys)
        ]
        outcome = Outcome(progress=Progress(stage=Stage.RUN, log="open log", hidden_log="CANARY-HIDDEN-LOG"))
        self.queue.complete(lease, outcome, json.dumps({"predictions": predictions}).encode())
        self.scoring.score_waiting()

    def scored(self, actor, answer="yes"):
        submission = self.submit(actor)
        self.answer(lease := self.queue.lease("runner"), answer)
        self.answers[lease.job.commit] = answer
        return submission

    def run_waiting(self):
        """All that is queued or due for a final run. Each commit answers as it did at first."""
        while lease := queue_final_runs(self.portal) or self.queue.lease("runner"):
            self.answer(lease, self.answers.get(lease.job.commit, "yes"))

    def close(self):
        self.edit("phases", [{"name": "main", "closes": f"{self.portal.now():%F %T} UTC"}])

    def apply(self, references=None, task=1):
        """Returns what the organizer saw."""
        if references is not None:
            start_rescoring(self.portal, CHAIR, task, references)
        self.scoring.score_waiting()
        seen = rescoring(self.portal, CHAIR, task)
        apply_rescoring(self.portal, CHAIR, task, seen=seen.digest)
        return seen

    def fail(self, reason, stage=Stage.REHEARSE, lease=None):
        """End a run, by default the next, as a runner would."""
        outcome = Outcome(progress=Progress(stage=stage), failure=Failure(reason=reason))
        self.queue.complete(lease or self.queue.lease("runner"), outcome, None)

    def edit(self, part, value):
        edit_rules(self.portal, self.user("chair"), part, value, after_release=True)

    def run_next(self, machine):
        lease = self.queue.lease("runner")
        report = Report(lease.job, lambda progress: self.queue.progress(lease, progress))
        self.queue.complete(lease, *run_job(LocalExecutor(lease.job, machine, self.queue.inputs, report)))
        self.scoring.score_waiting()

    def latest_run(self, actor, submission):
        return one_submission(self.portal, actor, submission).runs[-1]


def leaderboard(portal, number=1, phase=""):
    return LeaderboardCache(portal).results(number).live(phase).board


def preview(portal, number=1, phase=""):
    return LeaderboardCache(portal).preview(CHAIR, number, phase)


def release(portal, reason="", number=1, phase=""):
    cache = LeaderboardCache(portal)
    seen = cache.preview(CHAIR, number, phase).digest
    return cache.release(CHAIR, number, seen=seen, reason=reason, phase=phase)


def process_id(_):
    return os.getpid()


def kill_child(scorer):
    """As the kernel does when memory runs out."""
    os.kill(scorer.call(process_id), signal.SIGKILL)
