"""The steps from format 2 that need the challenge's own files. Migration 0004 has changed the tables."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.errors import Failed
from evaluator.scoring.assessment import count_blanks
from portal.context import Portal
from portal.runs.outputs import stored_output
from portal.store.tables import Edition, EditionState, PortalState, Run, Score, Submission

FORMAT = 5


def upgrade_format_2(portal: Portal) -> None:
    """Format 2 counted neither groups' cases nor blank answers. They are counted on today's rows."""
    with portal.database.transaction() as session:
        for edition in session.scalars(select(Edition)).all():
            if edition.split_id in portal.challenge.stored():
                edition.group_sizes = portal.challenge.test_set(edition.split_id).group_sizes
                if edition.state != EditionState.PAST:
                    _count_blanks(portal, session, edition)
        session.get_one(PortalState, 1).format = FORMAT


def _count_blanks(portal: Portal, session: Session, edition: Edition) -> None:
    test_set = portal.challenge.test_set(edition.split_id)
    of_files = select(Score, Run).join(Run).join(Submission).where(Submission.source == "file")
    for score, run in session.execute(of_files.where(Score.edition_id == edition.id)):
        with stored_output(portal, run) as output:
            positions = test_set.positions(output.asked)
            if positions is None:
                score.blanks = test_set.count_unasked(output.asked)
                continue
            try:
                answers = output.answers(test_set.task)
            except Failed:
                # The task's limits have been lowered since. Its score stands, with no blank counted.
                continue
        score.blanks = count_blanks(answers[at].parts or answers[at].text for at in positions)
