"""A run's mistakes on the sample, which is published. Its team may read them."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from sqlalchemy import select

from evaluator.answering.scans import load_scans
from evaluator.card.mistakes import Mistakes
from evaluator.card.model import ReviewedRow
from evaluator.card.report import thumbnail
from evaluator.errors import NotAllowed
from evaluator.items import Split
from evaluator.scoring.outputs import review_sample
from evaluator.scoring.process import Scorer
from portal.accounts.actors import Actor
from portal.accounts.registration import require_registered
from portal.context import Portal
from portal.scoring.folders import folders_of
from portal.store.files import sample_replies_key, sample_review_key
from portal.store.tables import Purpose, Run, State, Submission
from portal.submissions.checks import task_for_repos
from portal.submissions.history import visible_run


@dataclass(frozen=True)
class RunMistakes:
    submission: int
    task: int
    # The team's submission that it is compared with.
    earlier: int | None
    mistakes: Mistakes
    # By key, the position in the sample of each row that has an image.
    positions: Mapping[str, int]


def store_review(portal: Portal, scorer: Scorer, run: int, task: int) -> None:
    if portal.files.has(sample_replies_key(run)):
        replies = json.loads(portal.files.get(sample_replies_key(run)))
        if rows := scorer.call(review_sample, task, replies, folders_of(portal, task)):
            portal.files.put(sample_review_key(run), json.dumps(list(map(asdict, rows))).encode())


def mistakes_of(portal: Portal, actor: Actor, run_id: int) -> RunMistakes:
    with portal.database.reading() as session:
        submission = visible_run(session, actor, run_id).submission
        before = (
            select(Run.id, Run.submission_id)
            .join(Submission)
            .filter_by(team_id=submission.team_id, task=submission.task)
        )
        before = before.where(
            Submission.id < submission.id, Run.state == State.SCORED, Run.purpose != Purpose.PRIVATE
        )
        earlier_runs = session.execute(before.order_by(Submission.id.desc(), Run.id.desc())).all()
    if not portal.files.has(sample_review_key(run_id)):
        raise NotAllowed("This run has no replies to the sample. They are shown once it has been scored.")
    task, sample = portal.task(submission.task), portal.challenge.items(submission.task, Split.SAMPLE)
    positions = {item.key: position for position, item in enumerate(sample) if task.given(item).media}
    earlier = next((own for own in earlier_runs if portal.files.has(sample_review_key(own.id))), None)
    verdicts = {row.key: row.is_right for row in _review(portal, earlier.id)} if earlier else {}
    rows = _review(portal, run_id)
    # A later import may have given a key to another question.
    asked = {item.key: str(item.inputs.get("question") or "") for item in sample}
    rows = [row for row in rows if asked.get(row.key) == row.question]
    return RunMistakes(
        submission=submission.id,
        task=task.number,
        earlier=earlier.submission_id if earlier else None,
        mistakes=Mistakes(rows, verdicts),
        positions=positions,
    )


def sample_picture(portal: Portal, actor: Actor, number: int, position: int) -> bytes:
    """A JPEG of what a run is given."""
    if not actor.is_organizer:
        with portal.database.reading() as session:
            require_registered(portal, session, actor)
    task, sample = task_for_repos(portal, number), portal.challenge.items(number, Split.SAMPLE)
    images = task.given(sample[position]).images if position < len(sample) else []
    if not images:
        raise NotAllowed("The sample has no such image.")
    return thumbnail(load_scans([portal.challenge.media / name for name in images], task.asking.window))


def _review(portal: Portal, run: int) -> list[ReviewedRow]:
    return [ReviewedRow(**row) for row in json.loads(portal.files.get(sample_review_key(run)))]
