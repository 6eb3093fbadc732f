"""The My submissions tab."""

from collections.abc import Sequence

import gradio as gr

from portal.accounts.actors import Actor
from portal.leaderboard.finals import own_finals
from portal.store.tables import State
from portal.submissions.history import SubmissionView, own_submissions, run_log
from portal.submissions.rounds import rounds_of
from portal.web.handlers import Handlers
from portal.web.rendering import notice, render

_TAIL_LINES = 12
_TAIL_CHARACTERS = 3000
_MOST_TAILS = 5


def my_submissions_tab(handlers: Handlers) -> None:
    portal = handlers.portal

    def show_my_submissions(actor: Actor) -> str:
        if submissions := own_submissions(portal, actor):
            return submission_cards(handlers, actor, submissions)
        return notice("info", "Nothing yet. Your team's submissions will appear here.")

    with gr.Tab("My submissions", elem_id="mine") as tab:
        handlers.forms(handlers.while_open(tab, 2), show_my_submissions)


def submission_cards(handlers: Handlers, actor: Actor, submissions: Sequence[SubmissionView]) -> str:
    portal = handlers.portal
    runs = [submission.runs[-1] for submission in submissions]
    tails = {
        run.id: "\n".join(run_log(portal, actor, run.id)[-_TAIL_CHARACTERS:].splitlines()[-_TAIL_LINES:])
        for run in [run for run in runs if run.state in (State.RUNNING, State.FAILED)][:_MOST_TAILS]
    }
    results = (handlers.leaderboards.results(task.number) for task in portal.challenge.ready_tasks)
    releases = [release for one in results for release in one.standing_releases]
    ranked = {(release.board.task, release.board.phase) for release in releases}
    rounds = (one for task in portal.challenge.ready_tasks for one in rounds_of(portal.challenge, task))
    return render(
        "submissions.html",
        portal=portal,
        actor=actor,
        submissions=submissions,
        tails=tails,
        finals=own_finals(portal, actor),
        released={row.submission: (release, row) for release in releases for row in release.board.rows},
        settled={
            (one.task.number, name)
            for one in rounds
            if (one.task.number, one.place.phase) in ranked
            for name in one.names
        },
    )
