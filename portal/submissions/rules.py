"""What a change of the rules must keep."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.folder import Challenge
from evaluator.challenge.split_files import split_path
from evaluator.errors import InputError
from portal.accounts.registration import require_signed_text
from portal.store.tables import Submission
from portal.submissions.phases import NO_PHASE


def require_kept_rules(challenge: Challenge, session: Session) -> None:
    """For the file and for Admin. A phase under a new name would lose its entries and bring a new quota."""
    require_signed_text(session, challenge.config.registration)
    names = {NO_PHASE, *(phase.name for phase in challenge.config.phases)}
    if lost := set(session.scalars(select(Submission.phase).distinct())) - names:
        raise InputError(
            f"The phase {min(lost)} has submissions, so it must keep its name. Keep it among the phases; "
            "others can follow it."
        )
    for split_id in (split_id for split_id in challenge.stored() if split_id.phase not in names):
        raise InputError(
            f"The phase {split_id.phase} has a split of its own, so it must keep its name. Keep it among the "
            f"phases, or remove {split_path(challenge.folder, split_id)}."
        )
