"""Starting and closing a review."""

import random
import re
from collections.abc import Iterator, Sequence

from sqlalchemy import func, or_, select, update
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.challenge.test_sets import TestSet
from evaluator.errors import InputError, NotAllowed
from evaluator.items import Split
from evaluator.scoring.outputs import Output
from portal.accounts.actors import Actor
from portal.accounts.audit import differences, organizing
from portal.accounts.memberships import is_entrant
from portal.context import Portal
from portal.entrants import entrant_of
from portal.leaderboard.entries import Entry, best_of_each, entries_on
from portal.leaderboard.finals import final_entries
from portal.reviews.samples import sample_for
from portal.runs.outputs import stored_output
from portal.store.editions import find_edition
from portal.store.tables import Rating, Review, ReviewImage, Run, User
from portal.submissions.phases import is_scored_on
from portal.submissions.rounds import rounds_of


def start_review(portal: Portal, actor: Actor, *, task: int, reviewers: str, images_a_team: int) -> int:
    actor.require_organizer()
    chosen = portal.task(task)
    kind = chosen.task_kind
    with portal.database.reading() as session:
        names = _checked_names(session, reviewers)
        test_set, entries = _entries_to_rate(portal, session, chosen)
        rated = (entry for entry in entries if not entrant_of(entry.source).is_automatic)
        runs = [session.get_one(Run, entry.run) for entry in rated]
    if not runs:
        raise InputError(f"Task {task} has no scored submission yet.")
    images = sample_for(kind, portal, test_set, _outputs(portal, runs), images_a_team)
    random.SystemRandom().shuffle(images)
    scales = kind.scales_for(chosen.review_scales)
    with organizing(portal, actor, "review started", f"task {task}: {', '.join(names)}") as action:
        session = action.session
        session.execute(update(Review).where(Review.task == task).values(is_open=False))
        review = Review(task=task, created_at=portal.now(), reviewers=names, scales=scales, images=images)
        session.add(review)
    return review.id


def _outputs(portal: Portal, runs: Sequence[Run]) -> Iterator[tuple[int, Output]]:
    """One at a time, since a Space's disk may not hold them all."""
    for run in runs:
        with stored_output(portal, run) as output:
            yield run.submission_id, output


def change_review(
    portal: Portal, actor: Actor, review: int, *, reviewers: str | None = None, on_board: bool | None = None
) -> None:
    """Showing the ratings ends the review: a mean that moves would tell a reviewer whose image it was."""
    with organizing(portal, actor, "review changed") as action:
        session = action.session
        found = session.get(Review, review)
        if not found:
            raise NotAllowed("There is no such review.")
        before = _logged_facts(found)
        if reviewers is not None:
            found.reviewers = _checked_names(session, reviewers)
        if on_board:
            rated = select(Rating.image_id).join(ReviewImage).where(ReviewImage.review_id == review)
            if not session.scalar(rated.where(ReviewImage.submission_id.is_not(None)).limit(1)):
                raise InputError("No team has a rating in this review yet, so there is nothing to show.")
            session.execute(update(Review).where(Review.task == found.task).values(on_board=False))
            found.is_open = False
        if on_board is not None:
            found.on_board = on_board
        action.detail = "\n".join([f"review {review}", *differences(before, _logged_facts(found))])


def _logged_facts(review: Review) -> dict[str, object]:
    return {"reviewers": review.reviewers, "open": review.is_open, "on the board": review.on_board}


def _entries_to_rate(portal: Portal, session: Session, task: Task) -> tuple[TestSet, list[Entry]]:
    """From the latest board that has any. A final entry goes first, since a release shows its ratings."""
    challenge = portal.challenge
    finals = {
        e.submission
        for round_ in rounds_of(challenge, task)
        for e in final_entries(challenge, session, round_).entries
    }
    for phase in reversed(challenge.config.phases):
        split_id = challenge.split_in(task.number, Split.PUBLIC, phase.name)
        edition = find_edition(session, split_id)
        is_own, by_model = is_scored_on(challenge, split_id), challenge.config.ranks_models
        if edition and (entries := entries_on(session, edition, is_own, by_model=by_model)):
            return challenge.test_set(split_id), best_of_each(
                sorted(entries, key=lambda e: e.submission not in finals)
            )
    raise InputError(f"Task {task.number} has no scored submission yet.")


def _checked_names(session: Session, reviewers: str) -> list[str]:
    names = list(dict.fromkeys(re.findall(r"[^\s,;@]+", reviewers.lower())))
    if not names:
        raise InputError("Name the reviewers by their Hub user names.")
    for user in named_users(session, names):
        if is_entrant(session, user):
            raise InputError(
                f"{user.name} is in a team that has entered the challenge, or was, and so cannot review."
            )
    return names


def named_users(session: Session, names: Sequence[str]) -> Sequence[User]:
    """Those of a review's reviewers who have signed in."""
    is_named = or_(func.lower(User.name).in_(names), func.lower(User.sub).in_(names))
    return session.scalars(select(User).where(is_named)).all()
