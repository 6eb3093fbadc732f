"""The My submissions tab."""

from collections.abc import Sequence

import gradio as gr

from portal.accounts.actors import Actor
from portal.api_types import SubmissionView
from portal.context import Portal
from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.finals import own_finals
from portal.store.files import sample_review_key, trajectory_key
from portal.store.tables import State
from portal.submissions.choices import settled_phases
from portal.submissions.history import own_submissions, run_log
from portal.web.api.calls import Caller, Leaderboards, ThisPortal
from portal.web.panes import pane, router
from portal.web.rendering import notice, render

_TAIL_LINES = 12
_TAIL_CHARACTERS = 3000
_MOST_TAILS = 5


@router.get("/mine")
def show_my_submissions(portal: ThisPortal, actor: Caller, leaderboards: Leaderboards) -> str:
    if submissions := own_submissions(portal, actor):
        return submission_cards(portal, leaderboards, actor, submissions, "mine")
    return notice("info", "Nothing yet. Your team's submissions will appear here.")


def my_submissions_tab() -> None:
    with gr.Tab("My submissions", id="mine", elem_id="mine"):
        pane("mine", every=2)


def submission_cards(
    portal: Portal,
    leaderboards: LeaderboardCache,
    actor: Actor,
    submissions: Sequence[SubmissionView],
    pane_name: str,
) -> str:
    runs = [submission.runs[-1] for submission in submissions]
    tails = {
        run.id: "\n".join(run_log(portal, actor, run.id)[-_TAIL_CHARACTERS:].splitlines()[-_TAIL_LINES:])
        for run in [run for run in runs if run.state in (State.RUNNING, State.FAILED)][:_MOST_TAILS]
    }
    results = (leaderboards.results(task.number) for task in portal.challenge.ready_tasks)
    releases = [release for result in results for release in result.standing_releases]
    return render(
        "submissions.html",
        portal=portal,
        actor=actor,
        submissions=submissions,
        pane_name=pane_name,
        tails=tails,
        with_review={run.id for run in runs if portal.files.has(sample_review_key(run.id))},
        with_calls={run.id for run in runs if portal.files.has(trajectory_key(run.id, None))},
        finals=own_finals(portal, actor),
        released={row.submission: (release, row) for release in releases for row in release.board.rows},
        settled=settled_phases(portal, actor),
    )
