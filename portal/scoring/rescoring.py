"""Scoring everything again. Nothing changes until an organizer has seen the new ranks and applies them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Corrections
from evaluator.errors import InputError
from evaluator.items import HIDDEN_SPLITS, Split
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.leaderboard.entries import DECIMALS, Entry, choose_finals, public_entries
from portal.scoring.scores import store_results
from portal.store.edits import edited, set_edit
from portal.store.tables import Rescore, Run, Score, Submission, Team

Place = tuple[int, float]


@dataclass(frozen=True)
class Move:
    team: str
    # Rank and score.
    before: Place | None
    after: Place | None


@dataclass(frozen=True)
class Rescoring:
    task: int
    # The keys of the references that it corrects.
    corrected: list[str]
    done: int
    total: int
    # Submissions that keep their old scores, having never seen some of the rows.
    left_out: list[int]
    moves: dict[Split, list[Move]]
    # Applying names it, so that no correction is applied unseen.
    digest: str


def start_rescoring(
    portal: Portal, actor: Actor, number: int, references: Mapping[str, Sequence[str]]
) -> None:
    """`references` holds the right ones by key, and is empty after an import has corrected them."""
    with organizing(portal, actor, "rescoring started", f"task {number}: {', '.join(references)}") as action:
        session, task = action.session, portal.task(number)
        # A proposal can be built up one correction at a time.
        corrections = dict(
            proposed_corrections(session, number) or portal.challenge.corrections.get(number, {})
        )
        items = {i.key: i for split in HIDDEN_SPLITS for i in portal.challenge.imported(number, split)}
        for key, given in references.items():
            if key not in items or task.is_generation:
                raise InputError(
                    f"No hidden question has the key {key[:80]!r}. A predictions file lists the keys."
                )
            right = [text.strip() for text in given if text.strip()]
            options = items[key].inputs.get("options")
            if not right or (task.kind == "choices" and options and not set(right) <= set(options)):
                raise InputError(
                    f"{key} needs " + (f"one of {', '.join(options)}." if options else "a reference.")
                )
            corrections[key] = [items[key].references, right]
        set_edit(session, f"rescoring/{number}", corrections)
        session.execute(delete(Rescore).where(Rescore.task == number))
        _add_lacking(session, number)
    portal.output_stored.send()


def proposed_corrections(session: Session, task: int) -> Corrections:
    return dict(edited(session, f"rescoring/{task}", {}))


def rescoring(portal: Portal, actor: Actor, number: int) -> Rescoring | None:
    actor.require_organizer()
    task = portal.task(number)
    with portal.database.reading() as session:
        if (proposed := edited(session, f"rescoring/{number}")) is None:
            return None
        applied = portal.challenge.corrections.get(number, {})
        corrected = [key for key in proposed if proposed[key] != applied.get(key)]
        values = (Rescore.results[split]["scores"][task.rank_by].as_float() for split in HIDDEN_SPLITS)
        query = select(Run.submission_id, Rescore.is_done, *values).select_from(Rescore).join(Run)
        rows = session.execute(query.where(Rescore.task == number)).all()
        done = [row for row in rows if row.is_done]
        new = {
            split: {r[0]: r[at] for r in done if r[at] is not None}
            for at, split in enumerate(HIDDEN_SPLITS, 2)
        }
        moves = _moves(portal, session, task, new) if len(done) == len(rows) else {}
    left_out = [row[0] for row in done if row[0] not in new[Split.PUBLIC]]
    return Rescoring(number, corrected, len(done), len(rows), left_out, moves, _digest(proposed))


def include_new_scores(session: Session, task: int) -> None:
    if edited(session, f"rescoring/{task}") is not None:
        _add_lacking(session, task)


def apply_rescoring(portal: Portal, actor: Actor, number: int, *, seen: str) -> None:
    with organizing(portal, actor, "rescoring applied") as action:
        session = action.session
        rows = session.scalars(select(Rescore).where(Rescore.task == number)).all()
        if (proposed := edited(session, f"rescoring/{number}")) is None or _digest(proposed) != seen:
            raise InputError("The corrections have changed since your preview. Look at them again.")
        if not all(row.is_done for row in rows):
            raise InputError("Some entries are still being scored again. Look at the rank changes once more.")
        scored = _scored_runs(session, number)
        for row in rows:
            if row.results and row.run_id in scored:
                store_results(session, session.get_one(Run, row.run_id), row.results)
        set_edit(session, f"corrections/{number}", proposed)
        _drop(session, number)
        action.detail = f"task {number}, {len(rows)} entries; corrected: {json.dumps(list(proposed))}"
        session.flush()
        portal.challenge = portal.challenge.corrected(number, proposed)


def discard_rescoring(portal: Portal, actor: Actor, number: int) -> None:
    with organizing(portal, actor, "rescoring discarded", f"task {number}") as action:
        _drop(action.session, number)


def restart_rescorings(portal: Portal) -> None:
    """At start-up, since an import may have changed what they were computed on."""
    with portal.database.transaction() as session:
        session.execute(update(Rescore).values(is_done=False))


def _digest(corrections: Corrections) -> str:
    return hashlib.sha256(json.dumps(corrections).encode()).hexdigest()[:16]


def _drop(session: Session, task: int) -> None:
    session.execute(delete(Rescore).where(Rescore.task == task))
    set_edit(session, f"rescoring/{task}", None)


def _scored_runs(session: Session, task: int) -> set[int | None]:
    return set(
        session.scalars(select(Score.run_id).join(Submission).where(Submission.task == task).distinct())
    )


def _add_lacking(session: Session, task: int) -> None:
    known = set(session.scalars(select(Rescore.run_id)))
    session.add_all(Rescore(run_id=run, task=task) for run in _scored_runs(session, task) - known)


def _moves(
    portal: Portal, session: Session, task: Task, new: Mapping[Split, Mapping[int, float]]
) -> dict[Split, list[Move]]:
    names = {team.id: team.name for team in session.scalars(select(Team).where(~Team.is_baseline))}
    before = [e._replace(is_current=True) for e in public_entries(portal, session, task) if e.team in names]
    after = [
        e._replace(value=new[Split.PUBLIC][e.submission]) for e in before if e.submission in new[Split.PUBLIC]
    ]

    def places(split: Split, entries: list[Entry], values: Mapping[int, float]) -> dict[int, Place]:
        counted = values.keys() & choose_finals(portal, task, entries) if split == Split.PRIVATE else values
        losses = sorted(
            (task.sign * round(values[e.submission], DECIMALS), e.team)
            for e in entries
            if e.submission in counted
        )
        best = {team: loss for loss, team in reversed(losses)}
        order = sorted(best.values())
        return {team: (order.index(loss) + 1, task.sign * loss + 0) for team, loss in best.items()}

    moves = {}
    for split in HIDDEN_SPLITS:
        stored = session.execute(
            select(Score.submission_id, Score.value).filter_by(split=split, metric=task.rank_by)
        )
        old, now = places(split, before, {row[0]: row[1] for row in stored}), places(split, after, new[split])
        if teams := sorted(old.keys() | now.keys(), key=lambda team: now.get(team, (len(now) + 1,))[0]):
            moves[split] = [Move(names[team], old.get(team), now.get(team)) for team in teams]
    return moves
