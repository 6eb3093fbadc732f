"""What a change of the rules must keep."""

from collections import Counter

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.folder import Challenge
from evaluator.challenge.split_files import split_path
from evaluator.errors import InputError
from portal.accounts.registration import require_signed_text
from portal.store.tables import Submission
from portal.submissions.phases import NO_PHASE

_IN_FORM = "so it cannot be removed. It can be renamed, or closed."
_IN_FILE = "so it must keep its name, or list that among its earlier_names."


def require_kept_rules(challenge: Challenge, session: Session, *, is_form: bool = False) -> None:
    """For the file and for Admin. A phase under a new name would lose its entries and bring a new quota."""
    require_signed_text(session, challenge.config.registration)
    names, renamed = {NO_PHASE, *(p.name for p in challenge.config.phases)}, challenge.config.renamed_phases
    entered = [renamed.get(name, name) for name in session.scalars(select(Submission.phase).distinct())]
    if lost := set(entered) - names:
        raise InputError(f"The phase {min(lost)} has submissions, {_IN_FORM if is_form else _IN_FILE}")
    for split_id in challenge.stored():
        if split_id.phase not in names:
            cause = f"The phase {split_id.phase} has a split of its own,"
            if is_form:
                raise InputError(f"{cause} {_IN_FORM}")
            raise InputError(f"{cause} {_IN_FILE} Or remove ", split_path(challenge.folder, split_id), ".")
    joined = [name for name, count in Counter(entered).items() if count > 1]
    joined += [split_id.phase for split_id, count in Counter(challenge.stored()).items() if count > 1]
    if joined:
        raise InputError(f"{joined[0]} would join two phases that each have submissions or splits.")
