"""What is missing before a challenge can be launched."""

import tomllib
from collections.abc import Iterator

from sqlalchemy import select

from evaluator.benchmarks import PRESETS
from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.entrants import whose_entrant
from portal.queue.health import has_runner
from portal.store.tables import Run, State, Submission
from portal.submissions.rounds import rounds_of

_PLACEHOLDERS = tomllib.loads(PRESETS["custom"].read_text("utf-8"))


def missing(portal: Portal, actor: Actor) -> list[str]:
    actor.require_organizer()
    return list(dict.fromkeys(_in_the_challenge(portal)))


def missing_on_server(portal: Portal, actor: Actor) -> list[str]:
    """What no form can set. It is worded for whoever runs the server."""
    actor.require_organizer()
    return list(_on_the_machine(portal))


def _in_the_challenge(portal: Portal) -> Iterator[str]:
    challenge, config = portal.challenge, portal.challenge.config
    tried = (
        select(Submission.task)
        .join(Run)
        .where(Run.state == State.SCORED, ~whose_entrant(lambda entrant: entrant.is_automatic))
    )
    with portal.database.reading() as session:
        scored = set(session.scalars(tried.distinct()))
    if config.name == _PLACEHOLDERS["name"]:
        yield "Give the challenge its name."
    if config.about.strip() in ("", _PLACEHOLDERS["about"]):
        appears = "" if challenge.ready_tasks else ", which appears after the first import"
        yield f"Say what the challenge is about, under Rules{appears}."
    if not config.pages:
        yield "Write its pages, such as the task, the rules and how to cite it."
    for task in config.tasks:
        if problem := challenge.lacks(task.number):
            # A track whose files were not imported is no part of the challenge.
            if not (task.track_of or challenge.stored(task.number)):
                yield f"Task {task.number} has no questions yet. Import them below."
            elif not task.track_of:
                first = problem.partition(". ")[0]
                yield first if first.endswith(".") else f"{first}. Import one below."
            continue
        for round_ in rounds_of(challenge, task):
            if not challenge.imported(round_.split_id):
                if config.ranks_models:
                    continue
                yield f"Task {task.number} has no {round_.split_id} for its final ranking. Import one below."
            if (
                not (round_.closes or any(phase.cut_offs for phase in round_.phases))
                and round_.split_id.split == Split.PRIVATE
                and task.private_run == "after_close"
            ):
                yield f"Set a deadline for the phase {round_.phases[-1].name}, under Rules."
        if task.number not in scored:
            yield f"Try task {task.number}: submit its starter or a run file, and see it scored."
    if not config.seed:
        yield (
            "The seed is 0, so anyone who has your source can repeat its cut. Before you import, change it "
            "in the challenge file, below."
        )


def _on_the_machine(portal: Portal) -> Iterator[str]:
    settings = portal.settings
    takes_repos = any(task.runs_jobs for task in portal.challenge.config.tasks)
    if not (settings.oauth_client_id and settings.organizers):
        yield "For real sign-in, deploy it, or set OAUTH_CLIENT_ID, its secret and MEDVQA_ORGANIZERS."
    if takes_repos and not settings.token:
        yield "Set HF_TOKEN to a token of the challenge's Hub account, so that gated repos can be read."
    if takes_repos and portal.runners.why_no_worker and not has_runner(portal):
        yield "No runner is online. Queue says how to start one."
    if not settings.storage and not portal.mode.is_practice:
        yield "Nothing is copied off this disk. Set MEDVQA_STORAGE."
