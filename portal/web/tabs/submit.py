"""The Submit tab."""

import gradio as gr

from evaluator.errors import Failed, InputError
from evaluator.items import Split
from evaluator.kinds import script_name
from portal.accounts.actors import Actor
from portal.accounts.keys import own_keys
from portal.queue.health import has_runner
from portal.submissions.admission import allowance
from portal.submissions.description import hidden_sizes
from portal.submissions.history import own_submissions
from portal.submissions.intake import Receipt, submit_repo
from portal.submissions.medvqa015 import own_drafts
from portal.web.handlers import Handlers, task_picker
from portal.web.rendering import notice, render
from portal.web.tabs.my_submissions import submission_cards


def submit_tab(handlers: Handlers) -> None:
    portal = handlers.portal
    if not portal.challenge.ready_tasks:
        return
    takes_repos = any("repo" in task.accepts for task in portal.challenge.ready_tasks)

    def show_terms(actor: Actor, task: int) -> str:
        return render(
            "terms.html",
            portal=portal,
            task=portal.challenge.config.task(task),
            sample_rows=len(portal.challenge.items(task, Split.SAMPLE)),
            sizes=hidden_sizes(portal, portal.challenge.config.task(task)),
            bundled=[
                repo_id
                for repo_id, folder in portal.hub.folders.items()
                if actor.may_write_to(repo_id) and (folder / script_name(task)).exists()
            ],
        )

    def show_allowance(actor: Actor, task: int) -> str:
        if actor.user_id is None:
            return notice("info", "Sign in, at the top of the page, to submit.")
        is_unattended = "repo" in portal.task(task).accepts and not has_runner(portal) and not portal.is_demo
        return render("allowance.html", left=allowance(portal, actor, task), is_unattended=is_unattended)

    def show_upload(actor: Actor, task: int) -> str:
        return render("upload.html", task=portal.task(task), has_example=portal.is_demo)

    def submit(actor: Actor, task: int, repo: str | None, revision: str | None) -> str:
        try:
            receipt = submit_repo(portal, actor, task=task, repo=repo or "", revision=revision or "")
        except Failed as error:
            raise InputError(f"{error} This did not use a run.") from None
        return _acknowledge(receipt)

    def show_latest(actor: Actor) -> str:
        if actor.user_id is None:
            return ""
        submissions = own_submissions(portal, actor)
        latest = sorted(submissions, key=lambda submission: submission.runs[-1].id)[-1:]
        return submission_cards(handlers, actor, latest)

    def show_drafts(actor: Actor) -> str:
        return render("drafts.html", drafts=own_drafts(portal, actor) if actor.user_id else [])

    def show_tools(actor: Actor, task: int, origin: str) -> str:
        keys = own_keys(portal, actor) if actor.user_id else []
        return render("tools.html", actor=actor, task=task, keys=keys, address=portal.settings.url or origin)

    with gr.Tab("Submit", elem_id="submit") as tab:
        task = task_picker(portal)
        with gr.Row():
            with gr.Column(scale=3):
                ticks = handlers.while_open(tab, 1)
                handlers.forms([*ticks, task.change], show_allowance, [task])
                if portal.settings.old_client:
                    handlers.forms([tab.select], show_drafts)
                with gr.Column(visible=takes_repos):
                    repo = gr.Textbox(
                        label="Repo", placeholder="owner/name, or a link to the repo", max_lines=1
                    )
                    revision = gr.Textbox(
                        label="Revision (optional)",
                        placeholder="A branch, tag or commit; main if empty",
                        max_lines=1,
                    )
                    button = gr.Button("Submit repo", variant="primary")
                handlers.live([tab.select, task.change], show_upload, [task], script=render("upload.js"))
                answer = gr.HTML(js_on_load=None, elem_id="receipt")
                handlers.on(
                    [button.click, repo.submit], submit, [task, repo, revision], [answer], changes_data=True
                )
                handlers.forms([*ticks, answer.change], show_latest)
            with gr.Column(scale=2):
                handlers.live([tab.select, task.change], show_terms, [task])
                handlers.forms([tab.select, task.change], show_tools, [task, handlers.origin])


def _acknowledge(receipt: Receipt) -> str:
    number, repo_id = receipt.submission, receipt.name
    if receipt.commit is None:
        return notice(
            "warning",
            f"Accepted as submission {number}. The Hub is not answering, so {repo_id} will be checked "
            "when it is back. You need not submit again.",
        )
    if not receipt.is_new_run:
        return notice(
            "info", f"Commit {receipt.commit[:7]} is already submission {number}. Nothing was added."
        )
    return notice("good", f"Accepted as submission {number}: {repo_id} at commit {receipt.commit[:7]}.")
