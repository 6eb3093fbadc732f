"""What the entries say of the references. For organizers alone."""

from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace

from PIL import ImageOps
from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.answering.scans import load_scans, tiled
from evaluator.answering.settings import Asking
from evaluator.audit.suspects import Verdicts, judge_references
from evaluator.challenge.test_sets import SplitId
from evaluator.errors import NotAllowed
from evaluator.items import Split
from evaluator.media.pixels import bare_png
from evaluator.metrics.base import sign_of
from evaluator.tables.sheets import as_csv
from portal.accounts.actors import Actor
from portal.accounts.audit import note_reading
from portal.context import Portal
from portal.leaderboard.entries import Entry, best_of_each, entries_on
from portal.runs.outputs import stored_output
from portal.scoring.folders import folders_of
from portal.store.editions import find_edition
from portal.store.tables import Edition, Run, Score, Team

_MOST_TEAMS = 30
_SHOWN_SIZE = 512, 512


def hidden_place(portal: Portal, actor: Actor, number: int, split: Split, phase: str) -> SplitId:
    actor.require_organizer()
    challenge, task = portal.challenge, portal.task(number)
    phase = challenge.config.require_phase(phase or challenge.config.final_phase)
    task.task_kind.require_replies(number, "it has no answers to check")
    split_id = challenge.split_in(number, split, phase)
    if split_id not in (t.id for t in challenge.test_sets(number)):
        raise NotAllowed(f"Task {number} has no hidden {split_id}.")
    return split_id


def verdicts_on(portal: Portal, actor: Actor, split_id: SplitId) -> Future[Verdicts]:
    """From the best entry of each leading team or model."""
    actor.require_organizer()
    challenge = portal.challenge
    with portal.database.reading() as session:
        edition = find_edition(session, split_id)
        by_model = challenge.config.ranks_models
        best = _leaders(session, edition, by_model=by_model) if edition else []
        teams = select(Team.id, Team.name).where(Team.id.in_([entry.team for entry in best]))
        names = {team.id: team.name for team in session.execute(teams)}
    run_ids = {str(entry.contender) if by_model else names[entry.team]: entry.run for entry in best}

    def work() -> Verdicts:
        corrections = challenge.corrections.get(split_id.task, ())
        if len(run_ids) < 2:
            return Verdicts(len(run_ids), [], len(challenge.imported(split_id)), [], [], [])
        with portal.database.reading() as session:
            runs = {team: session.get_one(Run, run) for team, run in run_ids.items()}
        note_reading(portal, actor, "suspect references read", f"task {split_id.task}, {split_id}")
        with ExitStack() as stack, portal.scorer.apart() as scorer:
            outputs = {team: stack.enter_context(stored_output(portal, run)) for team, run in runs.items()}
            folders = replace(folders_of(portal, split_id.task), progress=None, turn_seconds=None)
            return scorer.call(judge_references, split_id, corrections, outputs, folders)

    whose = tuple(run_ids.items())
    return portal.computations.of(
        (actor.user_id, split_id, challenge.test_set(split_id).fingerprint, whose), work
    )


def _leaders(session: Session, edition: Edition, *, by_model: bool) -> list[Entry]:
    """Looks among the highest scores first, since reading 10,000 entries would take most of a request."""
    value = Score.by_metric[edition.rank_by].as_float()
    scored = select(Score.run_id).where(Score.edition_id == edition.id)
    best_first = scored.order_by((sign_of(edition.direction) * value).nulls_last(), Score.run_id)
    for count in (500, 3000, None):
        submissions = select(Run.submission_id).where(Run.id.in_(best_first.limit(count).correlate(None)))
        # All their runs, since a submission's latest is the one that counts.
        runs = select(Run.id).where(Run.submission_id.in_(submissions.correlate(None))).correlate(None)
        entries = entries_on(session, edition, Score.run_id.in_(runs), by_model=by_model)
        best = best_of_each(entry for entry in entries if not entry.is_baseline)
        if len(best) >= _MOST_TEAMS:
            break
    return best[:_MOST_TEAMS]


def extremes_file(found: Verdicts) -> bytes:
    rows = (
        (who, row.key, row.image, row.question, "; ".join(row.references))
        for who, own in (("nobody", found.nobody_right), ("everyone", found.everyone_right))
        for row in own
    )
    return as_csv(["right", "key", "image", "question", "references"], rows)


def picture_of(portal: Portal, actor: Actor, split_id: SplitId, key: str) -> bytes:
    actor.require_organizer()
    names = next((item.images for item in portal.challenge.imported(split_id) if item.key == key), [])
    if not names:
        raise NotAllowed("No row with that key has an image.")
    return picture_from(portal, names)


def picture_from(portal: Portal, names: list[str]) -> bytes:
    portal.challenge.require_media(names)
    scans = load_scans([portal.challenge.media / name for name in names], Asking.window)
    return bare_png(ImageOps.contain(tiled(scans), _SHOWN_SIZE))
