"""Binds functions to Gradio's events. Anyone can call any handler, whichever tab is showing."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr
from fastapi import Request
from starlette.concurrency import run_in_threadpool

from evaluator.errors import MedVQAError, is_disk_full
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.leaderboard.cache import LeaderboardCache
from portal.web.refusals import DISK_FULL
from portal.web.rendering import notice, render
from portal.web.sign_in import who

Trigger = Callable[..., Any]
Block = gr.blocks.Block
_HELD = "held"


class Handlers:
    def __init__(self, portal: Portal, leaderboards: LeaderboardCache, page: gr.Blocks) -> None:
        self.portal, self.leaderboards, self.page = portal, leaderboards, page
        # The address that the browser uses.
        self.origin = gr.Textbox(visible="hidden")
        page.load(None, outputs=self.origin, js="() => location.origin")

    def on(
        self,
        triggers: Sequence[Trigger],
        handler: Callable[..., Any],
        inputs: Sequence[Block] = (),
        outputs: Sequence[Block] = (),
        *,
        js: str | None = None,
        changes_data: bool = False,
    ) -> Any:
        """`handler` takes the actor, then the inputs. A refusal is shown in the first output."""

        def act(request: Request, values: Sequence[Any]) -> Any:
            return handler(who(self.portal, request), *values)

        async def call(request: gr.Request, *values: Any) -> Any:
            assert isinstance(request.request, Request)
            try:
                result = await run_in_threadpool(act, request.request, values)
                if changes_data and self.portal.backups:
                    await self.portal.backups.arrival()
            except MedVQAError as error:
                return {outputs[0]: notice("bad", error)}
            except Exception as error:
                if not is_disk_full(error):
                    raise
                return {outputs[0]: notice("bad", DISK_FULL)}
            return result

        # Gradio's queue costs more than these handlers do, and would run them one at a time.
        return gr.on(
            triggers,
            call,
            list(inputs),
            list(outputs),
            api_name=handler.__name__,
            api_visibility="private",
            queue=False,
            show_progress="hidden",
            trigger_mode="always_last",
            js=js,
        )

    def live(
        self,
        triggers: Sequence[Trigger],
        view: Callable[..., str],
        inputs: Sequence[Block] = (),
        *,
        script: str | None = None,
    ) -> gr.HTML:
        """A piece of HTML that is sent again only when it has changed, so a selection in it survives."""
        html, shown = gr.HTML(js_on_load=script, elem_id=view.__name__), gr.Textbox(visible="hidden")

        def refresh(actor: Actor, digest: str, *values: Any) -> Any:
            if digest == _HELD:
                return gr.skip()
            try:
                content = view(actor, *values)
            except MedVQAError as error:
                content = notice("info", error)
            latest = hashlib.sha256(content.encode()).hexdigest()
            return gr.skip() if latest == digest else (content, latest)

        refresh.__name__ = view.__name__
        hold = render("hold.js", element=view.__name__, held=_HELD, inputs=len(inputs)) if script else None
        self.on(
            [*triggers, *([html.submit] if script else [])], refresh, [shown, *inputs], [html, shown], js=hold
        )
        return html

    def forms(
        self, triggers: Sequence[Trigger], view: Callable[..., str], inputs: Sequence[Block] = ()
    ) -> gr.HTML:
        """HTML whose forms post to the API, so that the page and the API cannot differ in their rules."""
        return self.live(triggers, view, inputs, script=render("forms.js"))

    def while_open(self, tab: gr.Tab, seconds: float, *, within: gr.Tab | None = None) -> list[Trigger]:
        """Triggers for when a tab is opened, and every so often until another is."""
        timer = gr.Timer(seconds, active=False)
        is_shown = f"!!document.getElementById('{tab.elem_id}')?.offsetParent"
        is_open = f"() => ({{__type__: 'update', active: {is_shown}}})"
        opened = [tab.select, *([within.select] if within else [])]
        gr.on(opened, None, outputs=timer, js="() => ({__type__: 'update', active: true})")
        timer.tick(None, outputs=timer, js=is_open)
        return [*opened, timer.tick]


def task_picker(portal: Portal) -> gr.Radio:
    tasks = portal.challenge.ready_tasks
    choices = [(f"Task {task.number}: {task.title}", task.number) for task in tasks]
    return gr.Radio(
        choices, value=tasks[0].number, label="Task", container=False, visible=len(tasks) > 1 or "hidden"
    )
