"""Driving a portal that lives in the test's own process."""

import json
from datetime import UTC, datetime, timedelta

from evaluator.errors import Failure
from evaluator.items import Split
from evaluator.running.execution import Execution
from evaluator.running.job import Outcome, Progress, Stage
from portal.accounts.actors import sign_in
from portal.leaderboard.model import board_of, scored_entries
from portal.scoring.step import ScoringStep
from portal.store.files import index_key
from portal.submissions.history import one_submission
from portal.submissions.intake import submit_repo
from portal.submissions.rules import edit_rules
from tests.support.repos import script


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
        self.scoring = ScoringStep(portal)
        self.pushed = 0

    def user(self, name, *orgs):
        return sign_in(self.portal, sub=f"sub-{name}", name=name, writable_orgs=orgs)

    def submit(self, actor, files=None, task=1):
        self.pushed += 1
        self.hub.push(repo := f"{actor.name}/model", files or script(f"# {self.pushed}", task=task))
        return submit_repo(self.portal, actor, task=task, repo=repo).submission

    def answer(self, lease, answer="yes"):
        """Complete a lease as a script that gives one answer, or one for each key, would."""
        keys = json.loads(self.portal.files.get(index_key(lease.job.hidden.checksum)))
        predictions = [
            {"index": n, "answer": answer(key) if callable(answer) else answer} for n, key in enumerate(keys)
        ]
        outcome = Outcome(progress=Progress(stage=Stage.RUN, log="open log", hidden_log="CANARY-HIDDEN-LOG"))
        self.queue.complete(lease, outcome, json.dumps({"predictions": predictions}).encode())
        self.scoring.score_waiting()

    def scored(self, actor, answer="yes"):
        submission = self.submit(actor)
        self.answer(self.queue.lease("runner"), answer)
        return submission

    def fail(self, reason, stage=Stage.REHEARSE):
        """End the next run as a runner would."""
        outcome = Outcome(progress=Progress(stage=stage), failure=Failure(reason=reason))
        self.queue.complete(self.queue.lease("runner"), outcome, None)

    def edit(self, part, value):
        edit_rules(self.portal, self.user("chair"), part, value)

    def run_next(self, machine):
        lease = self.queue.lease("runner")
        execution = Execution(
            machine, lease.job, inputs=self.queue.inputs, on_stage=lambda now: self.queue.progress(lease, now)
        )
        self.queue.complete(lease, *execution.run())
        self.scoring.score_waiting()

    def latest_run(self, actor, submission):
        return one_submission(self.portal, actor, submission).runs[-1]


def leaderboard(portal, actor, number, split=Split.PUBLIC):
    """As it is now, without statistics."""
    task = portal.challenge.config.task(number)
    with portal.database.reading() as session:
        return board_of(portal, task, split, scored_entries(portal, session, actor, task, split))
