"""What a rescoring would do to the ranks."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import SplitId
from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.leaderboard.entries import best_of_each_team, entries_on, ranks_of
from portal.leaderboard.finals import final_entries
from portal.scoring.corrections import ReferenceChange, reference_changes, stored_corrections
from portal.scoring.rescoring import (
    digest_of,
    has_changed_files,
    pending_editions,
    progress_of,
    unscorable_entries,
)
from portal.store.editions import NEXT, SHOWN, find_edition
from portal.store.tables import EditionState, Submission, Team
from portal.submissions.phases import is_scored_on
from portal.submissions.rounds import rounds_of

# Rank and score.
Place = tuple[int, float]


@dataclass(frozen=True)
class Move:
    team: str
    before: Place | None
    after: Place | None


@dataclass(frozen=True)
class Rescoring:
    task: int
    # The keys of the references that it corrects.
    corrected: list[str]
    # Whether an import or `challenge.toml` has changed something. Discarding does not undo that.
    has_changed_files: bool
    done: int
    total: int
    # Submissions that were not asked the rows as they are now.
    left_out: list[int]
    # By split, as in "public", or "public, Test" for one phase's own.
    moves: dict[str, list[Move]]
    # Applying names it, so that no correction is applied unseen.
    digest: str
    changes: list[ReferenceChange]


def rescoring(portal: Portal, actor: Actor, number: int) -> Rescoring | None:
    actor.require_organizer()
    challenge = portal.challenge
    with portal.database.reading() as session:
        if not (editions := pending_editions(portal, session, portal.task(number).number)):
            return None
        done, total = progress_of(portal, session, editions)
        names = {team: name for team, name in session.execute(select(Team.id, Team.name))}  # noqa: C416
        moves = {}
        for place in (one.id for one in challenge.test_sets(number)) if done == total else ():
            old, new = (_places(challenge, session, place, states) for states in (SHOWN, NEXT))
            if teams := [*new, *(team for team in old if team not in new)]:
                title = ", ".join(filter(None, (place.split, place.phase)))
                moves[title] = [Move(names[team], old.get(team), new.get(team)) for team in teams]
        return Rescoring(
            number,
            list(dict.fromkeys(one.key for one in stored_corrections(session, number, is_applied=False))),
            has_changed_files(portal, session, number),
            *(done, total),
            [entry.submission for entry in unscorable_entries(portal, session, number)],
            moves,
            digest_of(editions),
            [one for one in reference_changes(portal, session, number) if one.now != one.proposed],
        )


def _places(
    challenge: Challenge, session: Session, place: SplitId, states: tuple[EditionState, ...]
) -> dict[int, Place]:
    if not (edition := find_edition(session, place, states)):
        return {}
    counted = is_scored_on(challenge, place)
    if place.split == Split.PRIVATE:
        rounds = [
            one for one in rounds_of(challenge, challenge.config.task(place.task)) if one.place == place
        ]
        finals = (entry for one in rounds for entry in final_entries(challenge, session, one, states).entries)
        counted = Submission.id.in_([entry.submission for entry in finals])
    ranks = ranks_of(best := best_of_each_team(entries_on(session, edition, counted)))
    return {entry.team: (ranks[entry.submission], entry.value) for entry in best if entry.submission in ranks}
