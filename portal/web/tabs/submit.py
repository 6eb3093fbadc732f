"""The Submit tab."""

from functools import partial
from typing import Any

import gradio as gr

from evaluator.errors import Failed, FailedBefore, InputError
from evaluator.items import Split
from evaluator.kinds import script_name
from portal.accounts.actors import Actor
from portal.accounts.keys import own_keys
from portal.api_types import Receipt
from portal.entrants.hub_model import HubModel
from portal.queue.health import has_runner
from portal.submissions.admission import allowance
from portal.submissions.description import hidden_sizes
from portal.submissions.history import recent_submission
from portal.submissions.intake import submit_repo, submit_to_all_tasks
from portal.submissions.medvqa015 import own_drafts
from portal.submissions.questions import offers_questions
from portal.web.api.calls import Caller, Leaderboards, ThisPortal
from portal.web.handlers import Handlers
from portal.web.panes import Address, ChosenTask, pane, router
from portal.web.rendering import notice, render
from portal.web.tabs.my_submissions import submission_rows

_CLEAR_RECEIPT = "() => ['', {__type__: 'update', visible: false}]"
# Any other form, such as that for run files, outdates the receipt too.
_OUTDATE_RECEIPT = "document.body.addEventListener('saved', () => trigger('clear'))"
# Gradio undoes a click that comes while it draws the tab, so the address's task is handed to it as a value.
_TASK_OF_ADDRESS = (
    "(now) => %s.find((task) => task == new URLSearchParams(location.search).get('part')) ?? now"
)
_TELL_PANES = "() => { requestAnimationFrame(() => htmx.trigger(document.body, 'task')) }"
_CHOSEN_TASK = "task: document.querySelector('#submit [type=radio]:checked')?.value ?? 0"


@router.get("/terms")
def show_terms(portal: ThisPortal, actor: Caller, task: ChosenTask) -> str:
    return render(
        "terms.html",
        portal=portal,
        task=task,
        sample_rows=len(portal.challenge.items(task.number, Split.SAMPLE)),
        sizes=hidden_sizes(portal, task),
        bundled=[
            repo_id
            for repo_id, folder in portal.hub.folders.items()
            if actor.may_write_to(repo_id) and (folder / script_name(task.number)).exists()
        ],
    )


@router.get("/allowance")
def show_allowance(portal: ThisPortal, actor: Caller, task: ChosenTask) -> str:
    if actor.user_id is None:
        return notice("info", "Sign in, at the top of the page, to submit.")
    left = allowance(portal, actor, task.number)
    return render(
        "allowance.html",
        left=left,
        is_unattended=task.runs_jobs and not has_runner(portal) and not portal.mode.is_demo,
        drafts=own_drafts(portal, actor) if portal.settings.old_client else [],
    )


@router.get("/upload")
def show_upload(portal: ThisPortal, task: ChosenTask) -> str:
    return render(
        "upload.html",
        task=task,
        has_example=portal.mode.is_demo,
        has_questions=offers_questions(portal.challenge.config, task),
    )


@router.get("/latest")
def show_latest(portal: ThisPortal, leaderboards: Leaderboards, actor: Caller) -> str:
    submission = recent_submission(portal, actor) if actor.user_id else None
    if submission is None:
        return ""
    (row,) = submission_rows(portal, leaderboards, actor, [submission])
    return render("latest.html", row=row, config=portal.challenge.config, actor=actor)


@router.get("/tools")
def show_tools(portal: ThisPortal, actor: Caller, task: ChosenTask, address: Address) -> str:
    keys = own_keys(portal, actor) if actor.user_id else []
    return render("tools.html", actor=actor, task=task.number, keys=keys, address=address)


def submit_tab(handlers: Handlers) -> None:
    portal = handlers.portal
    tasks = portal.challenge.ready_tasks
    if not tasks:
        return

    def submit(actor: Actor, task: int, repo: str | None, revision: str | None, again: bool = False) -> Any:
        try:
            receipt = submit_repo(
                portal, actor, task=task, repo=repo or "", revision=revision or "", again=again
            )
        except FailedBefore as error:
            return notice("warning", error), gr.Button(visible=True)
        except Failed as error:
            raise InputError(f"{error} This did not use a run.") from None
        return _acknowledge(receipt), gr.Button(visible=False)

    def submit_again(actor: Actor, task: int, repo: str | None, revision: str | None) -> Any:
        return submit(actor, task, repo, revision, again=True)

    def submit_to_all(actor: Actor, task: int, repo: str | None, revision: str | None) -> Any:
        outcomes = submit_to_all_tasks(portal, actor, model=repo or "", revision=revision or "")
        notices = [
            _acknowledge(outcome, f"Task {number}: ")
            if isinstance(outcome, Receipt)
            else notice("bad", f"Task {number}: {outcome}")
            for number, outcome in outcomes.items()
        ]
        return "".join(notices), gr.Button(visible=False)

    of_models = [task for task in tasks if HubModel.source in task.accepts]
    hint = (
        "owner/name of a model, or of a repo with a script"
        if of_models
        else "owner/name, or a link to the repo"
    )

    pane_of_task = partial(pane, on="task from:body", values=_CHOSEN_TASK)
    with gr.Tab("Submit", id="submit", elem_id="submit") as tab:
        choices = [(f"Task {task.number}: {task.title}", task.number) for task in tasks]
        task = gr.Radio(choices, value=tasks[0].number, label="Task", container=False, visible=len(tasks) > 1)
        tab.select(None, task, task, js=_TASK_OF_ADDRESS % [number for _, number in choices])
        task.change(None, js=_TELL_PANES)
        with gr.Row():
            with gr.Column(scale=3):
                pane_of_task("allowance", every=1)
                with gr.Column(visible=any(task.runs_jobs for task in tasks)):
                    repo = gr.Textbox(
                        label="Repo",
                        placeholder=hint,
                        max_lines=1,
                    )
                    revision = gr.Textbox(
                        label="Revision (optional)",
                        placeholder="A branch, tag or commit; main if empty",
                        max_lines=1,
                    )
                    button = gr.Button("Submit repo", variant="primary", elem_classes="submits")
                    to_all = gr.Button(
                        "Enter this model in every task", visible=len(of_models) > 1, elem_classes="submits"
                    )
                answer = gr.HTML(js_on_load=_OUTDATE_RECEIPT, elem_id="receipt")
                again = gr.Button("Submit it again, and use a run", visible=False, elem_classes="submits")
                fields, shown = [task, repo, revision], [answer, again]
                handlers.on([button.click, repo.submit], submit, fields, shown, changes_data=True)
                handlers.on([again.click], submit_again, fields, shown, changes_data=True)
                handlers.on([to_all.click], submit_to_all, fields, shown, changes_data=True)
                # A receipt is about what stood in the form then.
                outdating = [task.change, repo.change, revision.change, tab.select, answer.clear]
                gr.on(outdating, None, None, shown, js=_CLEAR_RECEIPT)
                pane_of_task("upload")
                pane("latest", every=1)
            with gr.Column(scale=2):
                pane_of_task("terms")
                pane_of_task("tools")


def _acknowledge(receipt: Receipt, lead: str = "") -> str:
    number, repo_id = receipt.submission, receipt.name
    if receipt.commit is None:
        return notice(
            "warning",
            f"{lead}Accepted as submission {number}. The Hub is not answering, so {repo_id} will be checked "
            "when it is back. You need not submit again.",
        )
    if not receipt.is_new_run:
        return notice(
            "info", f"{lead}Commit {receipt.commit[:7]} is already submission {number}. Nothing was added."
        )
    return notice("good", f"{lead}Accepted as submission {number}: {repo_id} at commit {receipt.commit[:7]}.")
