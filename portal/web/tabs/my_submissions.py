"""The My submissions tab."""

from collections.abc import Sequence
from dataclasses import dataclass

import gradio as gr

from evaluator.challenge.config import Task
from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.api_types import SubmissionView
from portal.context import Portal
from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.finals import own_finals
from portal.leaderboard.model import LeaderboardRow
from portal.leaderboard.own_ranks import OwnRank, own_rank
from portal.leaderboard.snapshots import Snapshot
from portal.store.files import sample_review_key, trajectory_key
from portal.store.tables import State
from portal.submissions.choices import settled_phases
from portal.submissions.history import MOST_LISTED, own_submissions, run_log
from portal.submissions.rounds import round_with
from portal.web.api.calls import Caller, Leaderboards, ThisPortal
from portal.web.panes import pane, router
from portal.web.rendering import notice, render

_TAIL_LINES = 12
_TAIL_CHARACTERS = 3000
_MOST_TAILS = 5


@dataclass(frozen=True)
class SubmissionRow:
    """A submission with all that its row and its card show."""

    submission: SubmissionView
    task: Task
    # In the ranking metric, on the public split.
    score: float | None
    rank: OwnRank | None
    counts_as_final: bool
    # Whether the team can still withdraw or restore it, and whether it can choose it as final.
    may_change: bool
    may_choose: bool
    # The release that ranks it, and its row there.
    release: Snapshot | None
    released: LeaderboardRow | None
    log_tail: str
    has_mistakes: bool
    has_calls: bool


@router.get("/mine")
def show_my_submissions(portal: ThisPortal, actor: Caller, leaderboards: Leaderboards) -> str:
    submissions = own_submissions(portal, actor)
    if not submissions:
        return notice("info", "Nothing yet. Your team's submissions will appear here.")
    rows = submission_rows(portal, leaderboards, actor, submissions)
    return render(
        "submissions.html", rows=rows, config=portal.challenge.config, actor=actor, most=MOST_LISTED
    )


def my_submissions_tab() -> None:
    with gr.Tab("My submissions", id="mine", elem_id="mine"):
        pane("mine", every=2)


def submission_rows(
    portal: Portal, leaderboards: LeaderboardCache, actor: Actor, submissions: Sequence[SubmissionView]
) -> list[SubmissionRow]:
    challenge = portal.challenge
    results = {task.number: leaderboards.results(task.number) for task in challenge.ready_tasks}
    releases = [release for of_task in results.values() for release in of_task.standing_releases]
    released = {row.submission: (release, row) for release in releases for row in release.board.rows}
    finals, settled = own_finals(portal, actor), settled_phases(portal, actor)
    tails = _log_tails(portal, actor, submissions)
    rows = []
    for submission in submissions:
        task, run = challenge.config.task(submission.task), submission.runs[-1]
        of_task = results.get(task.number)
        may_change = bool(submission.scores or run.is_open) and (task.number, submission.phase) not in settled
        phase_counts = round_with(challenge, task, submission.phase) is not None
        release, released_row = released.get(submission.id, (None, None))
        rows.append(
            SubmissionRow(
                submission=submission,
                task=task,
                score=submission.scores.get(Split.PUBLIC, {}).get(task.rank_by),
                rank=own_rank(of_task, submission.phase, submission.id) if of_task else None,
                counts_as_final=submission.id in finals,
                may_change=may_change,
                may_choose=may_change and phase_counts and not submission.is_withdrawn,
                release=release,
                released=released_row,
                log_tail=tails.get(run.id, ""),
                has_mistakes=portal.files.has(sample_review_key(run.id)),
                has_calls=portal.files.has(trajectory_key(run.id, None)),
            )
        )
    return rows


def _log_tails(portal: Portal, actor: Actor, submissions: Sequence[SubmissionView]) -> dict[int, str]:
    """By run, for the latest few that are running or have failed."""
    runs = [submission.runs[-1] for submission in submissions]
    wanted = [run for run in runs if run.state in (State.RUNNING, State.FAILED)][:_MOST_TAILS]
    return {
        run.id: "\n".join(run_log(portal, actor, run.id)[-_TAIL_CHARACTERS:].splitlines()[-_TAIL_LINES:])
        for run in wanted
    }
