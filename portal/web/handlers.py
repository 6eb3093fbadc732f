"""Binds functions to Gradio's events. Anyone can call any handler, whichever tab is showing."""

from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr
from fastapi import Request
from starlette.concurrency import run_in_threadpool

from evaluator.errors import MedVQAError, is_disk_full
from portal.context import Portal
from portal.web.refusals import DISK_FULL
from portal.web.rendering import notice
from portal.web.sign_in import who

Trigger = Callable[..., Any]
Block = gr.blocks.Block


class Handlers:
    def __init__(self, portal: Portal) -> None:
        self.portal = portal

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
            js=js,
        )
