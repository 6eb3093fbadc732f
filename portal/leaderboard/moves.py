"""What a rescoring would do to the ranks."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import SplitId
from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.leaderboard.entries import best_of_each, entries_on, ranks_of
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
Standing = tuple[int, float]


@dataclass(frozen=True)
class Move:
    team: str
    before: Standing | None
    after: Standing | None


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
        editions = pending_editions(portal, session, portal.task(number).number)
        if not editions:
            return None
        done, total = progress_of(portal, session, editions)
        names = {team: name for team, name in session.execute(select(Team.id, Team.name))}  # noqa: C416
        moves = {}
        for split_id in (test_set.id for test_set in challenge.test_sets(number)) if done == total else ():
            old, new = (_standings(challenge, session, split_id, states) for states in (SHOWN, NEXT))
            if teams := [*new, *(team for team in old if team not in new)]:
                title = ", ".join(filter(None, (split_id.split, split_id.phase)))
                moves[title] = [
                    Move(names[team] if isinstance(team, int) else team, old.get(team), new.get(team))
                    for team in teams
                ]
        return Rescoring(
            number,
            list(
                dict.fromkeys(
                    correction.key for correction in stored_corrections(session, number, is_applied=False)
                )
            ),
            has_changed_files(portal, session, number),
            *(done, total),
            [entry.submission for entry in unscorable_entries(portal, session, number)],
            moves,
            digest_of(editions),
            [
                reference_change
                for reference_change in reference_changes(portal, session, number)
                if reference_change.now != reference_change.proposed
            ],
        )


def _standings(
    challenge: Challenge, session: Session, split_id: SplitId, states: tuple[EditionState, ...]
) -> dict[int | str, Standing]:
    edition = find_edition(session, split_id, states)
    if not edition:
        return {}
    counted = is_scored_on(challenge, split_id)
    if split_id.split == Split.PRIVATE:
        rounds = [
            round_
            for round_ in rounds_of(challenge, challenge.config.task(split_id.task))
            if round_.split_id == split_id
        ]
        finals = (
            entry for round_ in rounds for entry in final_entries(challenge, session, round_, states).entries
        )
        counted = Submission.id.in_([entry.submission for entry in finals])
    entries = entries_on(session, edition, counted, by_model=challenge.config.ranks_models)
    best = [entry for entry in best_of_each(entries) if not entry.is_baseline]
    ranks = ranks_of((entry.value for entry in best), edition.direction)
    return {entry.contender: (ranks[entry.value], entry.value) for entry in best}
