"""Finding the editions of a test set."""

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from evaluator.challenge.test_sets import SplitId
from portal.store.tables import Edition, EditionState, Run, Score

SHOWN = (EditionState.SHOWN,)
# What new runs are scored on.
LIVE = (EditionState.COMING, *SHOWN)
# What the board will rank once a rescoring is applied.
NEXT = (EditionState.DRAFT, *LIVE)


def find_edition(
    session: Session, split_id: SplitId, states: tuple[EditionState, ...] = SHOWN
) -> Edition | None:
    """In the first of the states that one is in."""
    own = select(Edition).filter_by(**split_id._asdict()).where(Edition.state.in_(states))
    return min(
        session.scalars(own), key=lambda edition: states.index(EditionState(edition.state)), default=None
    )


def submissions_scored_on(edition: Edition) -> Select[int]:
    own = Score.edition_id == edition.id, Score.problem == ""
    return select(Run.submission_id).join(Score).where(*own).correlate(None)
