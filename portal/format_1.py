"""The steps from format 1 that need the challenge's own files. Migration 0002 has changed the tables.

Format 1 kept a checksum of the references with each score, and only the keys of the rows with each output.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import select, text, update
from sqlalchemy.orm import Session

from evaluator.challenge.corrections import Correction
from evaluator.challenge.test_sets import SplitId, TestSet
from evaluator.items import Item, Split
from evaluator.metrics import METRICS
from portal.context import Portal
from portal.leaderboard.building import Contenders, columns_of
from portal.leaderboard.entries import entries_on
from portal.leaderboard.intervals import Intervals
from portal.leaderboard.model import Leaderboard, ScoreColumn
from portal.leaderboard.snapshots import BOARD, BestScores, Details, best_scores, terms_of, with_statistics
from portal.runs.outputs import store_asked
from portal.scoring.corrections import proposed_challenge, with_applied_corrections
from portal.scoring.editions import add_edition, draft
from portal.setting_up.rule_edits import edited_config
from portal.store.editions import find_edition
from portal.store.files import cases_key
from portal.store.tables import (
    CorrectedReference,
    Edition,
    EditionState,
    PortalState,
    Release,
    Run,
    Score,
    Submission,
)
from portal.submissions.phases import NO_PHASE, current_or_next


def upgrade_format_1(stored: Portal) -> None:
    with stored.database.transaction() as session:
        _name_corrected_rows(stored, session)
        challenge = with_applied_corrections(stored.challenge, session).with_config(
            edited_config(stored, session)
        )
        portal = replace(stored, challenge=challenge)
        _find_lost_phases(portal, session)
        editions = session.scalars(select(Edition)).all()
        test_sets = [
            test_set
            for task in challenge.ready_tasks
            for test_set in challenge.test_sets(task.number, NO_PHASE)
        ]
        checksums = {test_set.id: _checksum(test_set) for test_set in test_sets}
        current = [edition for edition in editions if checksums.get(edition.split_id) == edition.fingerprint]
        known = _add_digests(portal, session, test_sets, current)
        for edition in editions:
            _describe(portal, session, edition)
        for edition in current:
            _adopt(portal, session, edition, known)
        for edition in reversed(editions):
            if not find_edition(session, edition.split_id):
                edition.state = EditionState.SHOWN
        _complete_releases(portal, session)
        # Format 1 did not note the metrics' variants, so the organizers get to see whether any score differs.
        for edition in (
            edition for edition in current if not _has_later_metrics(challenge.test_set(edition.split_id))
        ):
            draft(
                portal,
                session,
                proposed_challenge(portal, session, edition.task).test_set(edition.split_id),
                afresh=True,
            )
        session.get_one(PortalState, 1).format = 2


def _checksum(test_set: TestSet) -> str:
    digest = hashlib.sha256(test_set.task.encoder.encode())
    for item in test_set.by_key:
        groups = {dimension: item.first_group(dimension) for dimension in item.groups}
        facts = [
            item.key,
            "".join(item.media),
            item.inputs,
            item.references,
            groups,
            item.keywords,
            item.reference_media,
        ]
        digest.update(json.dumps(facts, sort_keys=True).encode())
    return digest.hexdigest()


def _name_corrected_rows(portal: Portal, session: Session) -> None:
    for row in session.scalars(select(CorrectedReference)).all():
        split_ids = (SplitId(row.task, split) for split in (Split.PUBLIC, Split.PRIVATE))
        for item in (
            item
            for split_id in split_ids
            for item in portal.challenge.imported(split_id)
            if item.key == row.key
        ):
            row.picture, row.asked = item.picture, Correction.of(item, ()).asked


def _find_lost_phases(portal: Portal, session: Session) -> None:
    """Format 1 let the file rename a phase. Its submissions go to the one that was open when they arrived."""
    phases = portal.challenge.config.phases
    lost = select(Submission).where(Submission.phase.not_in([NO_PHASE, *(phase.name for phase in phases)]))
    for entry in session.scalars(lost).all():
        phase = (current_or_next(phases, entry.accepted_at) or phases[-1]).name
        twin = select(Submission.id).filter_by(
            team_id=entry.team_id, task=entry.task, commit=entry.commit, phase=phase
        )
        entry.phase = NO_PHASE if session.scalar(twin) else phase


def _add_digests(
    portal: Portal, session: Session, test_sets: Sequence[TestSet], current: Sequence[Edition]
) -> set[tuple[int, SplitId]]:
    """Returns the runs that are known to have been asked each split's rows as they are now."""
    scored = {
        (run, edition.split_id)
        for edition in current
        for run in session.scalars(select(Score.run_id).where(Score.edition_id == edition.id))
    }
    has_scores = set(session.scalars(select(Score.run_id)))
    known: set[tuple[int, SplitId]] = set()
    converted: dict[object, tuple[str, list[SplitId]]] = {}
    for run in session.scalars(select(Run).where(Run.inputs_checksum.is_not(None))).all():
        is_script, own = (
            run.submission.source == "repo",
            [t for t in test_sets if t.id.task == run.submission.task],
        )
        # A script's rows show by their order whether they are the same. A file's show it only by its score.
        own = [
            edition
            for edition in own
            if is_script or run.id not in has_scores or (run.id, edition.id) in scored
        ]
        same = (run.inputs_checksum, is_script, tuple(edition.id for edition in own))
        if same not in converted:
            keys = json.loads(portal.files.text(f"indexes/{run.inputs_checksum}.json") or "[]")
            own = [edition for edition in own if not is_script or _is_in_order(portal, edition, keys)]
            digests = dict(row for edition in own for row in edition.asked)
            converted[same] = (
                store_asked(portal, [(key, digests.get(key, "")) for key in keys]),
                [edition.id for edition in own],
            )
        run.inputs_checksum, split_ids = converted[same]
        known.update((run.id, split_id) for split_id in split_ids)
    return known


def _is_in_order(portal: Portal, test_set: TestSet, keys: Sequence[str]) -> bool:
    """Format 1 sorted a script's rows by digests of what they asked."""
    task, items = test_set.task, {item.key: item for item in test_set.items}

    def digest(value: object) -> str:
        return hashlib.sha256(json.dumps(value).encode()).hexdigest()

    def split_id(item: Item) -> tuple[str, str]:
        image = digest([portal.challenge.config.seed, "".join(item.media)])
        return image, digest([image, task.task_kind.visible(item, task.extra_columns, task.limits)])

    split_ids = [split_id(items[key]) for key in keys if key in items]
    return split_ids == sorted(split_ids)


def _column(name: str) -> ScoreColumn:
    metric = next((metric for metric in METRICS.values() if metric.name == name), None)
    return ScoreColumn(metric.title, metric.direction) if metric else ScoreColumn(name, "higher")


def _describe(portal: Portal, session: Session, edition: Edition) -> None:
    """As far as its scores tell."""
    scores = session.scalars(select(Score.by_metric).where(Score.edition_id == edition.id))
    names = dict.fromkeys(name for own in scores for name in own)
    wanted = {task.number: task.rank_by for task in portal.challenge.config.tasks}.get(edition.task, "")
    edition.metrics = {name: {"id": "", "version": 0, **vars(_column(name))} for name in names}
    edition.rank_by = wanted if wanted in names else next(iter(names))


def _adopt(portal: Portal, session: Session, old: Edition, known: set[tuple[int, SplitId]]) -> None:
    """The scores that were measured on the test set as it is now move to an edition that says so."""
    test_set = portal.challenge.test_set(old.split_id)
    names = {metric.name for metric in test_set.task.scorers}
    scores = session.execute(select(Score.run_id, Score.by_metric).where(Score.edition_id == old.id))
    if runs := [
        run for run, by_metric in scores if (run, old.split_id) in known and by_metric.keys() == names
    ]:
        new = add_edition(portal, session, test_set, EditionState.SHOWN)
        new.tag = old.tag
        if _has_later_metrics(test_set):
            cases = portal.files.get(cases_key(new.fingerprint))
            new.fingerprint = hashlib.sha256(f"version 1 {new.fingerprint}".encode()).hexdigest()
            new.metrics = {name: facts | {"version": 1} for name, facts in new.metrics.items()}
            portal.files.put(cases_key(new.fingerprint), cases)
        session.execute(
            update(Score).where(Score.edition_id == old.id, Score.run_id.in_(runs)).values(edition_id=new.id)
        )


def _has_later_metrics(test_set: TestSet) -> bool:
    """Format 1 was written with the first version of each."""
    return any(metric.version > 1 for metric in test_set.task.scorers)


def _complete_releases(portal: Portal, session: Session) -> None:
    """Each gets the statistics of its entries, unless they have been scored differently since."""
    trigger = session.execute(
        text("SELECT sql FROM sqlite_master WHERE name = 'no_update_of_releases'")
    ).scalar_one()
    session.execute(text("DROP TRIGGER no_update_of_releases"))
    tasks = {task.number: task for task in portal.challenge.config.tasks}
    for release in session.scalars(select(Release)).all():
        board, task = (
            BOARD.validate_python(release.board),
            tasks.get(release.task, portal.challenge.config.tasks[0]),
        )
        names = dict.fromkeys([board.rank_by, *(name for row in board.all_rows for name in row.scores)])
        board = replace(board, columns={name: _column(name) for name in names})
        details = Details(terms=terms_of(task), public=BestScores(titles={}, rows=[]))
        if public := find_edition(session, SplitId(release.task, Split.PUBLIC)):
            earlier = entries_on(session, public, Submission.accepted_at <= release.created_at)
            details.public = best_scores(
                Contenders.read(session, task, public, earlier).with_reported(session)
            )
        edition = find_edition(session, SplitId(release.task, board.split))
        if edition and _has_scores_of(session, edition, board):
            details = with_statistics(details, session, portal.files, board, Intervals(portal.files, edition))
            board = replace(board, size=edition.size, columns=board.columns | columns_of(edition))
        release.board, release.details = (
            BOARD.dump_python(board, mode="json"),
            details.model_dump(mode="json"),
        )
    session.flush()
    session.execute(text(trigger))


def _has_scores_of(session: Session, edition: Edition, board: Leaderboard) -> bool:
    stored = {row.run: session.get(Score, (edition.id, row.run)) for row in board.all_rows if row.run}
    return bool(edition.size) and all(
        (score := stored[row.run])
        and round(score.by_metric.get(board.rank_by, -1), 4) == row.scores[board.rank_by]
        for row in board.all_rows
        if row.run
    )
